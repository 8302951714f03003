"""Stop if training would be meaningless, and count the lesser flaws."""

from pathlib import Path

from sacin.config import Settings
from sacin.data.dataset import Dataset
from sacin.data.expectations import validate_dataset
from sacin.files import write_json


def run(splits: Path, validation: Path, settings: Settings) -> None:
    write_json(validation, validate_dataset(Dataset.load(splits)))
