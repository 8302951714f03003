"""Record every head's output on the held-out rows, on the back end that will serve them."""

from pathlib import Path

from sacin.config import Settings
from sacin.data.dataset import HELD_OUT, Dataset
from sacin.runtime.classifier import load_as_configured
from sacin.runtime.reference import recorder


def run(splits: Path, exported: Path, logits: Path, settings: Settings) -> None:
    dataset = Dataset.load(splits)
    record = recorder(load_as_configured(exported, settings), exported, settings)
    logits.mkdir()
    for split in HELD_OUT:
        if texts := dataset.texts(split):
            record(texts).save(logits / f"{split}.npz")
