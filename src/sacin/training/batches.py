"""Rows as tensors, in batches of similar length."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sacin.runtime.tokens import Tokens

# Rows are sorted by length within pools of this many batches: little padding, still shuffled.
_BATCHES_PER_POOL = 50


class TrainingBatch(NamedTuple):
    ids: Tensor
    segments: Tensor
    mask: Tensor
    classes: Tensor  # as `routing.correctness` takes them, with -1 for an unlabelled row
    targets: Tensor | None = None
    words: Tensor | None = None


@dataclass(frozen=True)
class Examples:
    tokens: Tokens
    classes: np.ndarray
    targets: np.ndarray | None = None  # whatever else the recipe must know of each row

    def batch(self, rows: np.ndarray, device: torch.device) -> TrainingBatch:
        arrays = self.tokens.padded(rows)._asdict() | {"classes": self.classes[rows]}
        arrays["targets"] = None if self.targets is None else self.targets[rows]
        return TrainingBatch(
            **{name: torch.from_numpy(a).to(device) for name, a in arrays.items() if a is not None}
        )


def epoch_batches(lengths: np.ndarray, batch_size: int, seed: int, epoch: int) -> list[np.ndarray]:
    """The rows of each batch. A function of its arguments alone, so a resumed run repeats it."""
    generator = np.random.default_rng([seed, epoch])
    batches = []
    for pool in _chunks(generator.permutation(len(lengths)), batch_size * _BATCHES_PER_POOL):
        batches += _chunks(pool[np.argsort(lengths[pool], kind="stable")], batch_size)
    return [batches[index] for index in generator.permutation(len(batches))]


def _chunks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
