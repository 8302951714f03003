"""Measure how complex the data is, and settle each submodel's encoder and maximum length."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from sacin.config import Settings
from sacin.data.baseline import difficulty_by_row
from sacin.data.dataset import Dataset
from sacin.data.labels import check_known
from sacin.data.profile import (
    ENGLISH_BACKBONE,
    SMALL_ENGLISH_COST,
    SMALL_ENGLISH_ENCODER,
    Sample,
    choose_backbone,
    choose_max_length,
    count_tokens,
    sample_of,
)
from sacin.errors import SacinError
from sacin.files import write_json
from sacin.methods import Design, design_of
from sacin.nn.families import family_of
from sacin.nn.pretrained import (
    is_multi_label,
    labels_of,
    load_auto_tokenizer,
    load_classifier,
    load_config,
    load_tokenizer,
)
from sacin.routing.correctness import memberships
from sacin.runtime.hashing import words_of

log = logging.getLogger(__name__)

_TOO_MANY_UNKNOWN = 0.05
_MAX_WORDS = 4096

Facts = dict[str, Any]


def run(splits: Path, validation: Path, profile: Path, settings: Settings) -> None:
    """Write the profile. `validation` is an input so that data that failed it costs no work."""
    dataset = Dataset.load(splits)
    keeps_checkpoint = design_of(settings).keeps_checkpoint
    if not (keeps_checkpoint or dataset.label_columns):
        raise SacinError(f"method {settings.method} needs labels: set data.labels to required")
    submodels = _submodels(dataset, settings)
    profile.mkdir()
    if keeps_checkpoint:
        write_json(profile / "profile.json", {"chains": submodels})
        return
    rows = difficulty_by_row(dataset)
    accuracy = rows.groupby("split")["correct"].mean()
    class_rows = memberships(dataset.classes("train"), len(dataset.labels)).sum(0)
    log.info("the TF-IDF baseline scores %.1f%%", 100 * accuracy["test"])
    rows.to_parquet(profile / "difficulty.parquet", index=False)
    write_json(
        profile / "profile.json",
        {
            "chains": submodels,
            "class_rows": dict(zip(dataset.labels, class_rows.tolist(), strict=True)),
            "largest_class_share": class_rows.max() / len(dataset.splits["train"]),
            "hard_share": 1 - accuracy["train"],
            "floor_accuracy": accuracy["test"],
        },
    )


def _checkpoint(name: str, dataset: Dataset) -> Facts:
    """Find what a fine-tuned checkpoint fixes: its labels, and how its tokenizer feeds it."""
    config, tokenizer = load_classifier(name).config, load_auto_tokenizer(name)
    labels, multi_label = labels_of(config), is_multi_label(config)
    try:
        if dataset.task.is_multi_label and not multi_label:
            raise SacinError("the model gives one label a text, and the data has several")
        check_known(dataset.all_labels, labels)
    except SacinError as error:
        raise SacinError(f"{error}. Rename the labels, or set data.labels to ignored") from None
    return {
        "labels": labels,
        "multi_label": multi_label,
        "truncation_side": tokenizer.truncation_side,
        "segments": "token_type_ids" in tokenizer.model_input_names,
    }


def _submodels(dataset: Dataset, settings: Settings) -> dict[str, Facts]:
    """Settle what each submodel of the cascade is made from, and how much of a text it reads."""
    design, model, sample = design_of(settings), settings.model, sample_of(dataset.texts("train"))
    name = choose_backbone(sample) if model.backbone == "auto" else model.backbone
    submodels: dict[str, Facts] = {}
    for spec in reversed(design.cascade):
        match spec.kind:
            case "encoder":
                _check_inner_heads(name, design)
                facts = _encoder(name, None, sample, model.max_length)
            case "checkpoint":
                own = _checkpoint(name, dataset)
                _check_inner_heads(name, design)
                length = _own_length(name) if model.max_length == "auto" else model.max_length
                facts = _encoder(name, None, sample, length) | own
            case "small_encoder":
                facts = _encoder(*_small(design.small, name, sample), sample, model.max_length)
            case "student":
                _check_prunable(name)
                facts = submodels[str(spec.teacher)] | {
                    "base": spec.teacher,
                    "share": design.student,
                }
            case _:
                lengths = np.array([sum(len(words_of(text)) for text in row) for row in sample])
                facts = _fitted(spec.kind, lengths, _MAX_WORDS, model.max_length)
        submodels[spec.name] = facts
    return dict(reversed(submodels.items()))


def _check_inner_heads(name: str, design: Design) -> None:
    if design.exit_heads != "none" and design.recipe != "dual_loss" and _depth(name) < 2:
        raise SacinError(f"{name} has one layer, so train.recipe {design.recipe} has no inner head")


def _check_prunable(name: str) -> None:
    if not hasattr(family_of(config := load_config(name)), "layer_anatomy"):
        raise SacinError(
            f"the family {config.model_type} has no layer_anatomy, which pruning needs: "
            "set model.student to none"
        )


def _own_length(name: str) -> int:
    """Find where transformers cuts a checkpoint's texts. Another length is another model."""
    positions = family_of(config := load_config(name)).max_tokens(config)
    return min(positions, int(load_auto_tokenizer(name).model_max_length))


def _small(setting: str, backbone: str, sample: Sample) -> tuple[str, int | None]:
    """The encoder to put in front, and how many of its layers."""
    if setting != "auto":
        if _cost(setting) >= _cost(backbone):
            raise SacinError(
                f"model.small must cost less than the backbone, and {setting} does not"
            )
        return setting, None
    if choose_backbone(sample) == ENGLISH_BACKBONE and _cost(backbone) >= 2 * SMALL_ENGLISH_COST:
        return SMALL_ENGLISH_ENCODER, None
    if _depth(backbone) < 2:
        raise SacinError(f"{backbone} has one layer, so no smaller model can be cut from it")
    return backbone, max(1, _depth(backbone) // 4)


def _depth(name: str) -> int:
    return load_config(name).num_hidden_layers


def _cost(name: str) -> int:
    return _depth(name) * load_config(name).hidden_size ** 2


def _encoder(name: str, layers: int | None, sample: Sample, setting: int | str) -> Facts:
    config = load_config(name)
    lengths, unknown_share = count_tokens(*load_tokenizer(name), sample)
    if unknown_share > _TOO_MANY_UNKNOWN:
        log.warning("%s does not know %.0f%% of the tokens", name, 100 * unknown_share)
    facts = _fitted(name, lengths, family_of(config).max_tokens(config), setting)
    return facts | {"layers": layers, "unknown_token_share": unknown_share}


def _fitted(name: str, lengths: np.ndarray, limit: int, setting: int | str) -> Facts:
    """Settle a submodel's maximum length, and describe the rows' lengths beside it."""
    max_length = choose_max_length(lengths, limit) if isinstance(setting, str) else setting
    if max_length > limit:
        raise SacinError(f"model.max_length is {max_length}, and {name} reads at most {limit}")
    log.info("%s at up to %d tokens", name, max_length)
    return {
        "name": name,
        "max_length": max_length,
        "tokens": {"mean": lengths.mean()}
        | {f"p{rank}": int(np.percentile(lengths, rank)) for rank in (50, 90, 99, 100)},
        "truncated_share": np.mean(lengths > max_length),
    }
