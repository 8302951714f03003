"""Label cells. Where a row can have several labels, its cell is a sorted JSON array of them."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain

import numpy as np

from sacin.errors import SacinError

_SEPARATORS = "|;,，；、"
_DECIMAL = re.compile(r"\d+(,(0|5|25|75))?")  # ratings, as much of Europe writes them
_MARKS = {"1": True, "1.0": True, "true": True, "yes": True, "x": True}
_MARKS |= {"0": False, "0.0": False, "false": False, "no": False, "": False}
_MAX_CELL_CHARACTERS = 10_000


def cell_of(label: str | Iterable[str]) -> str:
    return label if isinstance(label, str) else json.dumps(sorted({*label}), ensure_ascii=False)


def labels_in(cells: Iterable[str], multi_label: bool) -> list[list[str]]:
    parse = cache(json.loads) if multi_label else lambda cell: [cell]
    return [parse(cell) if cell else [] for cell in cells]


def distinct_labels(cells: Iterable[str], multi_label: bool) -> list[str]:
    return sorted({*chain.from_iterable(labels_in(set(cells), multi_label))})


def encode(cells: Iterable[str], names: Sequence[str], multi_label: bool) -> np.ndarray:
    """Indices into `names`, (rows,); or, for several labels, 1 for each that a row has."""
    index = {name: number for number, name in enumerate(names)}
    if not multi_label:
        return np.array([index[cell] for cell in cells], np.int64)
    rows = labels_in(cells, multi_label)
    marks = np.zeros((len(rows), len(names)), np.int8)
    for row, labels in zip(marks, rows, strict=True):
        row[[index[label] for label in labels]] = 1
    return marks


def decode(classes: np.ndarray, names: Sequence[str]) -> list[str]:
    if classes.ndim == 1:
        return [names[index] for index in classes]
    return [cell_of(names[index] for index in row.nonzero()[0]) for row in classes]


def check_known(found: Iterable[str], labels: Sequence[str]) -> None:
    if unknown := set(found) - set(labels):
        known = ", ".join(map(repr, labels[:20]))
        raise SacinError(f"the model has no label {min(unknown)[:40]!r}; it has {known}")


def separator_of(cells: Iterable[str], setting: str) -> str | None:
    """None if each row has one label. A label can itself hold a comma, so one is not enough."""
    distinct = set(cells) - {""}
    if setting != "auto":
        return None if setting == "none" else setting
    if distinct and all(_listed(cell) is not None for cell in distinct):
        return _SEPARATORS[0]
    if all(_DECIMAL.fullmatch(cell) for cell in distinct):
        return None
    for separator in _SEPARATORS:
        parts = {p.strip() for c in distinct if separator in c for p in c.split(separator)} - {""}
        if len(parts) > 1 and len(parts & distinct) >= 2 / 3 * len(parts):  # most occur alone too
            return separator
    return None


def split_cells(cells: Iterable[str], separator: str) -> list[str]:
    @cache
    def split(cell: str) -> str:
        listed = _listed(cell)
        parts = cell.split(separator) if listed is None else listed
        return cell and cell_of(filter(None, map(str.strip, parts)))

    return list(map(split, cells))


def marked_cells(columns: dict[str, list[str]]) -> list[str]:
    """From a column for each label."""
    for name, column in columns.items():
        if odd := {cell.casefold() for cell in column} - {*_MARKS, name.casefold()}:
            raise SacinError(
                f"several label columns must each hold 1 or 0: '{name}' has {min(odd)[:40]!r}"
            )
    return [
        cell_of(
            name for name, cell in zip(columns, row, strict=True) if _MARKS.get(cell.casefold())
        )
        for row in zip(*columns.values(), strict=True)
    ]


def _listed(cell: str) -> list[str] | None:
    """The items of a list as JSON or Python writes it."""
    if cell.startswith("[") and cell.endswith("]") and len(cell) <= _MAX_CELL_CHARACTERS:
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return [str(item) for item in parse(cell)]
    return None
