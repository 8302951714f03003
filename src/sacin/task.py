"""Whether a row has one label or several, and what follows from that.

| | Single-label | Multi-label |
|---|---|---|
| A label cell | the label | a sorted JSON array of labels |
| `classes` | indices (rows,) | 0 or 1 for each label (rows, labels) |
| Choices | one among the classes (rows, classes) | no or yes for each label (rows, labels, 2) |
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np


class Task(ABC):
    """Converts between label cells, arrays of classes and a head's outputs."""

    is_multi_label: bool
    label_type: Any  # of a prediction's `label`

    @abstractmethod
    def labels_in(self, cells: Iterable[str]) -> list[list[str]]:
        """Give each cell's labels as a list."""

    @abstractmethod
    def encode(self, cells: Iterable[str], names: Sequence[str]) -> np.ndarray:
        """Turn cells into `classes`."""

    @abstractmethod
    def decode(self, classes: np.ndarray, names: Sequence[str]) -> list[Any]:
        """Give each row's label, or its list of labels."""

    @abstractmethod
    def known(self, classes: np.ndarray, count: int) -> np.ndarray:
        """Drop the columns of labels after the first `count`, which a model lacks."""

    @abstractmethod
    def choice_shape(self, classes: int) -> tuple[int, ...]:
        """The shape of one row's choices."""

    @abstractmethod
    def as_choices(self, logits: np.ndarray) -> np.ndarray:
        """Turn a head's logits (rows, labels) into the logits of choices."""

    @abstractmethod
    def probabilities(self, log_probs: np.ndarray) -> np.ndarray:
        """Turn choices' log-probabilities into each label's probability, (rows, labels)."""


class _SingleLabel(Task):
    is_multi_label, label_type = False, str

    def labels_in(self, cells: Iterable[str]) -> list[list[str]]:
        return [[cell] if cell else [] for cell in cells]

    def encode(self, cells: Iterable[str], names: Sequence[str]) -> np.ndarray:
        index = {name: number for number, name in enumerate(names)}
        return np.array([index[cell] for cell in cells], np.int64)

    def decode(self, classes: np.ndarray, names: Sequence[str]) -> list[str]:
        return [names[index] for index in classes.tolist()]

    def known(self, classes: np.ndarray, count: int) -> np.ndarray:
        return classes

    def choice_shape(self, classes: int) -> tuple[int, ...]:
        return (classes,)

    def as_choices(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def probabilities(self, log_probs: np.ndarray) -> np.ndarray:
        return np.exp(log_probs)


class _MultiLabel(Task):
    is_multi_label, label_type = True, list[str]

    def labels_in(self, cells: Iterable[str]) -> list[list[str]]:
        parse = cache(json.loads)
        return [parse(cell) if cell else [] for cell in cells]

    def encode(self, cells: Iterable[str], names: Sequence[str]) -> np.ndarray:
        index, rows = {name: number for number, name in enumerate(names)}, self.labels_in(cells)
        multi_hot = np.zeros((len(rows), len(names)), np.int8)
        for row, labels in zip(multi_hot, rows, strict=True):
            row[[index[label] for label in labels]] = 1
        return multi_hot

    def decode(self, classes: np.ndarray, names: Sequence[str]) -> list[list[str]]:
        return [[names[index] for index in row.nonzero()[0]] for row in classes]

    def known(self, classes: np.ndarray, count: int) -> np.ndarray:
        return classes[:, :count]

    def choice_shape(self, classes: int) -> tuple[int, ...]:
        return classes, 2

    def as_choices(self, logits: np.ndarray) -> np.ndarray:
        return np.stack([np.zeros_like(logits), logits], -1)

    def probabilities(self, log_probs: np.ndarray) -> np.ndarray:
        return np.exp(log_probs[..., 1])


SINGLE_LABEL, MULTI_LABEL = _SingleLabel(), _MultiLabel()


def task_for(multi_label: bool) -> Task:
    """The task that a stored `multi_label` flag stands for."""
    return MULTI_LABEL if multi_label else SINGLE_LABEL


def task_of(classes: np.ndarray) -> Task:
    """The task whose `classes` have this shape."""
    return task_for(classes.ndim == 2)
