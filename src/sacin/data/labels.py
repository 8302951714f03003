"""What label cells mean. For a multi-label task, a cell becomes a sorted JSON array of labels."""

import ast
import json
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from sacin.errors import SacinError
from sacin.task import SINGLE_LABEL, Task, task_for

log = logging.getLogger(__name__)

_SEPARATORS = "|;,，；、"
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")
_RATING = re.compile(r"\d+(,(0|5|25|75))?")  # as much of Europe writes them
_FLAGS = {"1": True, "1.0": True, "true": True, "yes": True, "x": True}
_FLAGS |= {"0": False, "0.0": False, "false": False, "no": False, "": False}
_FEW_ROWS = 0.05  # a smaller share of cells with several labels does not change the task
_MAX_CELL_CHARACTERS = 100_000


def cell_of(label: str | Iterable[str]) -> str:
    return label if isinstance(label, str) else json.dumps(sorted({*label}), ensure_ascii=False)


def in_order(labels: Iterable[str]) -> list[str]:
    """Sort numbers by their value, and put the other labels after them."""
    return sorted(labels, key=lambda x: (float(x) if _NUMBER.fullmatch(x) else np.inf, x))


def distinct_labels(cells: Iterable[str], task: Task) -> list[str]:
    return in_order({*chain.from_iterable(task.labels_in(set(cells)))})


def check_known(found: Iterable[str], labels: Sequence[str]) -> None:
    if unknown := set(found) - set(labels):
        known = ", ".join(map(repr, labels[:20]))
        raise SacinError(f"the model has no label {min(unknown)[:40]!r}; it has {known}")


def meanings(
    cells: Counter[str], separator: str, task: Task | None, known: Sequence[str] = ()
) -> tuple[dict[str, str], Task]:
    """Map each cell as written to its cell in a split, and find the task.

    `task` and `known` are those of a finished model, if the rows are for one.
    """
    cells = Counter({cell: rows for cell, rows in cells.items() if cell})
    sets = None if task is SINGLE_LABEL else _label_sets(cells, separator, task is not None)
    lists = {cell: [cell] for cell in cells} if sets is None else sets
    found = {*chain.from_iterable(lists.values())}
    if task is None and separator != "none":
        _check_not_scores(found)
    # Where a class has several spellings, the model's wins, or else the shortest.
    spellings = [*sorted(found, key=lambda label: (len(label), label), reverse=True), *known]
    spelling = {_identity(label): label for label in spellings}
    meaning, kept = {"": ""}, set(known)  # an older model can have both 1 and 1.0
    for cell, labels in lists.items():
        labels = [x if x in kept else spelling[_identity(x)] for x in labels]
        meaning[cell] = labels[0] if sets is None else cell_of(labels)
    return meaning, task_for(sets is not None)


def loosely(label: str) -> str:
    """Equal for labels that differ only in letter case, Unicode form or a final full stop."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")


def _identity(label: str) -> str:
    """Equal for `1` and `1.0`, and for the two ways to store an accent."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", label))


def _check_not_scores(labels: set[str]) -> None:
    """Half stars and section numbers are classes; probabilities and measurements are not."""
    if all(map(_NUMBER.fullmatch, labels)):
        values = set(map(float, labels))
        fractions = sorted(value for value in values if 2 * value % 1)
        if len(fractions) > (1 if all(abs(value) <= 1 for value in values) else 20):
            raise SacinError(
                f"the labels look like scores, such as {fractions[0]} and {fractions[-1]}, and "
                "sacin learns classes. Round them to classes; or, if each value is a class, set "
                "data.label_separator=none"
            )


def _label_sets(cells: Counter[str], separator: str, is_known: bool) -> dict[str, list[str]] | None:
    """Give each cell's labels, or None if the task is not multi-label."""
    if separator == "none" and not is_known:
        return None
    sets = _collections(cells)
    plain = Counter({cell: rows for cell, rows in cells.items() if cell not in sets})
    found = _separator(plain, is_known) if separator in ("auto", "none") else separator
    listed = cells.total() - plain.total()
    if found is None and not is_known and listed <= _FEW_ROWS * cells.total():
        if listed:
            remedy = "set 'data.label_separator=|' if those are several labels"
            log.warning("%d cells with a list are read as one label: %s", listed, remedy)
        return None
    sets |= {cell: cell.split(found or _SEPARATORS[0]) for cell in plain}
    return {cell: [*filter(None, map(str.strip, labels))] for cell, labels in sets.items()}


def _separator(cells: Counter[str], is_multi_label: bool) -> str | None:
    """Find what stands between labels. A label can itself hold a comma, so its parts must recur."""
    if all(map(_RATING.fullmatch, cells)):
        return None
    for separator in _SEPARATORS:
        split = Counter({cell: rows for cell, rows in cells.items() if separator in cell})
        parts = Counter(p.strip() for cell in split.elements() for p in cell.split(separator))
        del parts[""]
        alone = parts.keys() & cells.keys()
        if len(parts) < 2 or len(alone) < 2 / 3 * len(parts):
            continue
        remedy = f"set 'data.label_separator={separator}' if those are several labels"
        if is_multi_label:
            return separator
        if split.total() < _FEW_ROWS * cells.total():
            log.warning(
                "%d cells with %r are read as one label: %s", split.total(), separator, remedy
            )
        elif separator == "|" or sum(map(parts.__getitem__, alone)) >= 0.9 * parts.total():
            return separator
        else:
            raise SacinError(
                f"labels such as {split.most_common()[0][0][:40]!r} can be read in two ways: "
                f"{remedy}, or data.label_separator=none if each is one class"
            )
    return None


def _collections(cells: Iterable[str]) -> dict[str, list[str]]:
    """Read the cells that are lists of labels, multi-hot lists, or objects of label to 0 or 1."""
    values = {cell: value for cell in cells if (value := _parsed(cell)) is not None}
    lists = [value for value in values.values() if isinstance(value, list)]
    is_even = len({len(items) for items in lists}) == 1 and len(lists[0]) > 1
    is_numeric = all(_NUMBER.fullmatch(str(item)) for item in chain(*lists))
    is_multi_hot = is_even and (
        all(str(item).casefold() in ("true", "false") for item in chain(*lists))
        or (is_numeric and all(0 <= float(item) <= 1 for item in chain(*lists)))
    )
    if is_multi_hot:
        values = {c: dict(enumerate(v)) if isinstance(v, list) else v for c, v in values.items()}
    return {
        cell: _flagged(value) if isinstance(value, dict) else list(map(str, value))
        for cell, value in values.items()
    }


def _flagged(flags: dict[Any, Any]) -> list[str]:
    """Give the labels whose flag is set. A flag may also be the label's own name."""
    labels = []
    for label, flag in flags.items():
        word = "" if flag is None else str(flag).casefold()
        if word not in _FLAGS and word != str(label).casefold():
            raise SacinError(
                f"each label must be marked 1 or 0, and not with a score or a text: "
                f"{str(label)[:40]!r} has {word[:40]!r}"
            )
        labels += [str(label)] if _FLAGS.get(word, True) else []
    return labels


def cells_of_columns(columns: dict[str, list[str]]) -> list[str]:
    """Join a column of 1 and 0 for each label into a cell for each row."""
    cell = cache(lambda flags: cell_of(_flagged(dict(zip(columns, flags, strict=True)))))
    return list(map(cell, zip(*columns.values(), strict=True)))


def with_class_names(cells: list[str], names: Sequence[str]) -> list[str]:
    """Replace class numbers by their names. Hugging Face writes -1 for no label."""
    name_of = {str(number): name for number, name in enumerate(names)} | {"-1": ""}

    def named(cell: str) -> str:
        if isinstance(numbers := _parsed(cell), list):
            return cell_of(name_of.get(str(number), str(number)) for number in numbers)
        return name_of.get(cell, cell)

    return list(map(cache(named), cells))


def _parsed(cell: str) -> list[Any] | dict[Any, Any] | None:
    """Read a list or an object, as JSON or Python writes it."""
    if cell[:1] + cell[-1:] in ("[]", "{}") and len(cell) <= _MAX_CELL_CHARACTERS:
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return value if isinstance(value := parse(cell), dict) else list(value)
    return None
