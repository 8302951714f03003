"""Which texts a model trained on, kept in its folder as short hashes and never as text."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

FILE_NAME = "trained_on.npy"


def save_trained_on(folder: Path, keys: Iterable[str]) -> None:
    np.save(folder / FILE_NAME, np.unique(_shortened(keys)), allow_pickle=False)


def was_trained_on(folder: Path, keys: Iterable[str]) -> np.ndarray:
    return np.isin(_shortened(keys), np.load(folder / FILE_NAME, allow_pickle=False))


def _shortened(keys: Iterable[str]) -> np.ndarray:
    return np.array([int(key[:16], 16) for key in keys], np.uint64)
