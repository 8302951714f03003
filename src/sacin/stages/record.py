"""Record every head's output on the held-out rows, on the back end that will serve them."""

from pathlib import Path

from sacin.config import Settings
from sacin.data.dataset import HELD_OUT, Dataset
from sacin.runtime.classifier import load_as_configured


def run(splits: Path, exported: Path, logits: Path, settings: Settings) -> None:
    dataset = Dataset.load(splits)
    scheduler = load_as_configured(exported, settings).scheduler
    logits.mkdir()
    for split in HELD_OUT:
        if texts := dataset.texts(split):
            scheduler.record(texts).save(logits / f"{split}.npz")
