"""Which texts a model trained on, from the `splits` folder that its run left beside it.

The model's own folder must not say: whoever had the model could then test any text against it.
"""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sacin.data.dataset import Dataset
from sacin.files import read_json

log = logging.getLogger(__name__)

FORMAT_4_FILE = "trained_on.npy"  # the first 8 bytes of each key, inside the model's folder
_UNKNOWN = (
    "which rows the model trained on is unknown, because its run's splits/ is not beside it. "
    "Use only rows that it has not seen, or the results will be too good"
)


def knows_training_rows(folder: Path) -> bool:
    return (folder / FORMAT_4_FILE).exists() or _own_splits(folder) is not None


def was_trained_on(folder: Path, keys: Iterable[str]) -> np.ndarray:
    """Say for each key whether the model trained on it. If that is unknown, warn and say no."""
    if splits := _own_splits(folder):
        known = _shortened(Dataset.load(splits).trained_on)
    elif (folder / FORMAT_4_FILE).exists():
        known = np.load(folder / FORMAT_4_FILE, allow_pickle=False)
    else:
        log.warning(_UNKNOWN)
        known = _shortened([])
    return np.isin(_shortened(keys), known)


def _own_splits(folder: Path) -> Path | None:
    """The splits beside the model, unless they are from other data than it trained on."""
    summary = folder.resolve().parent / "splits" / "summary.json"
    wanted = read_json(folder / "model.json")["provenance"]["data"]["sha256"]
    is_own = summary.is_file() and wanted.encode() in summary.read_bytes()
    return summary.parent if is_own else None


def _shortened(keys: Iterable[str]) -> np.ndarray:
    return np.array([int(key[:16], 16) for key in keys], np.uint64)
