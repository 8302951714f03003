"""Measure how complex the data is, and settle the backbone and the maximum length."""

import logging
from pathlib import Path

import numpy as np

from sacin.config import Settings
from sacin.data.dataset import Dataset
from sacin.data.floor import difficulty_by_row
from sacin.data.profile import choose_backbone, choose_max_length, count_tokens, sample_of
from sacin.errors import SacinError
from sacin.files import write_json
from sacin.nn.pretrained import load_config, load_tokenizer

log = logging.getLogger(__name__)

_TOO_MANY_UNKNOWN = 0.05


def run(splits: Path, validation: Path, profile: Path, settings: Settings) -> None:
    """`validation` is an input only so that no work is spent on data that failed it."""
    dataset, model = Dataset.load(splits), settings.model
    sample = sample_of(dataset.texts("train"))
    backbone = choose_backbone(sample) if model.backbone == "auto" else model.backbone
    limit = load_config(backbone).max_position_embeddings
    lengths, unknown_share = count_tokens(*load_tokenizer(backbone), sample)
    max_length = (
        choose_max_length(lengths, limit) if model.max_length == "auto" else model.max_length
    )
    if max_length > limit:
        raise SacinError(f"model.max_length is {max_length}, and {backbone} reads at most {limit}")
    if unknown_share > _TOO_MANY_UNKNOWN:
        log.warning("%s does not know %.0f%% of the tokens", backbone, 100 * unknown_share)

    rows = difficulty_by_row(dataset)
    accuracy = rows.groupby("split")["correct"].mean()
    class_rows = np.bincount(dataset.classes("train"))
    log.info(
        "%s at up to %d tokens; the floor is %.1f%%", backbone, max_length, 100 * accuracy["test"]
    )
    profile.mkdir()
    rows.to_parquet(profile / "difficulty.parquet", index=False)
    write_json(
        profile / "profile.json",
        {
            "backbone": backbone,
            "max_length": max_length,
            "tokens": {"mean": lengths.mean()}
            | {f"p{rank}": int(np.percentile(lengths, rank)) for rank in (50, 90, 99, 100)},
            "truncated_share": np.mean(lengths > max_length),
            "unknown_token_share": unknown_share,
            "class_rows": dict(zip(dataset.labels, class_rows.tolist(), strict=True)),
            "largest_class_share": class_rows.max() / class_rows.sum(),
            "hard_share": 1 - accuracy["train"],
            "floor_accuracy": accuracy["test"],
        },
    )
