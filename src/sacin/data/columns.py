"""Which columns hold the text and the label. Names match in any letter case."""

import re
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from sacin.config import DataSettings
from sacin.data import names
from sacin.data.tables import Table
from sacin.errors import NoLabelsError, SacinError
from sacin.shape import Shape, joined

_SAMPLE_ROWS = 1000
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+")
_TITLE_SHARE = 1 / 3  # of its body's length; the two sides of a pair are more alike


def named_column(table: Table, name: str, setting: str) -> str:
    matches = [n for n in table.names if n == name] or _matches(table, [name])
    if len(matches) != 1:
        raise _unclear(table, f"has {len(matches) or 'no'} columns named '{name}'", setting)
    return matches[0]


def label_columns(table: Table, given: Sequence[str] | None) -> list[str]:
    """One, or several that each mark a label."""
    if given is not None:
        return [named_column(table, name, "data.label_column") for name in given]
    matches = usual_label_columns(table)
    if not matches and _header_is_sure(table):
        others = [name for name in table.names if name and not names.has_usual_name([name])]
        matches = [name for name in others if _has_classes(table.column(name))]
    if len(matches) != 1:
        raise NoLabelsError(
            _unclear(table, "has no column that is plainly the label", "data.label_column")
        )
    return matches


def usual_label_columns(table: Table, trained_on: Sequence[str] = ()) -> list[str]:
    """By their names alone."""
    if _has_all(table, trained_on):
        return label_columns(table, trained_on)
    return _matches(table, names.LABEL[:1]) or _matches(table, names.LABEL)


def text_shape(table: Table, settings: DataSettings, labels: Sequence[str] = ()) -> Shape:
    if settings.text_columns is None:
        columns, is_joined = _plain_texts(table, labels)
    else:
        columns = [named_column(table, n, "data.text_columns") for n in settings.text_columns]
        is_joined = len(columns) > 2
    if both := set(columns) & set(labels):
        raise _unclear(table, f"cannot have '{both.pop()}' as text and label", "data.text_columns")
    if settings.join_text is not None:
        is_joined = settings.join_text and len(columns) > 1
    return Shape(columns, is_joined)


def shape_for_model(table: Table, given: Sequence[str] | None, model: Shape) -> Shape:
    """From the columns that are `given`, those of the model's training, or the plain choice."""
    if given is None and _has_all(table, model.columns):
        given = model.columns
    if given is not None:
        columns = [named_column(table, name, "data.text_columns") for name in given]
        found = Shape(columns, not model.is_pair and len(columns) > 1)
        fits = len(columns) == len(model.columns) or model.is_joined
    elif _header_is_sure(table):
        found = Shape(*_plain_texts(table, _matches(table, names.LABEL)))
        if not model.columns[1:] and not found.is_pair:
            return found
        is_whole_texts = model.is_joined and len(table.names) == 1 and found.columns == ["text"]
        fits = is_whole_texts or (found.is_pair, len(found.columns)) == (
            model.is_pair,
            len(model.columns),
        )
    else:
        # Its first line may be a text, and skipping that would shift every answer by a row.
        raise _unclear(table, "has no header that is plainly one", "data.text_columns")
    if not fits:
        raise _unclear(table, f"must give this model {model.in_words()}", "data.text_columns")
    return found


def text_getter(table: Table, shape: Shape) -> Callable[[list[str]], Any]:
    """From a row to its string, or its pair."""
    cells = itemgetter(*map(table.names.index, shape.columns))
    return (lambda row: joined(cells(row))) if shape.is_joined else cells


def _plain_texts(table: Table, labels: Sequence[str]) -> tuple[list[str], bool]:
    """The columns, and whether they are joined."""
    for pair in names.PAIRS:
        if _has_all(table, pair):
            return [named_column(table, name, "data.text_columns") for name in pair], False
    matches = _matches(table, names.TEXT[:1])
    subjects, bodies = _matches(table, names.SUBJECT), _matches(table, names.BODY)
    if not matches and len(subjects) == len(bodies) == 1:
        return subjects + bodies, True
    matches = matches or _matches(table, names.TEXT)
    if not matches:
        others = (name for name in table.names if name not in ("", *labels))
        matches = [name for name in others if _has_words(table.column(name))]
    if len(matches) == 2 and not table.has_header:
        title, body = (sum(map(len, table.column(name))) for name in matches)
        if title < _TITLE_SHARE * body:
            return matches, True
    if len(matches) != 1:
        raise _unclear(table, "has no column that is plainly the text", "data.text_columns")
    return matches, False


def _header_is_sure(table: Table) -> bool:
    return names.has_usual_name(table.names) or not table.has_header


def _has_words(column: list[str]) -> bool:
    """Tells prose from ids, numbers and dates: it has spaces, or a script that needs none."""
    cells = [cell.strip() for cell in column[:_SAMPLE_ROWS] if cell]
    wordy = (any(map(str.isalpha, c)) and (" " in c or not c.isascii()) for c in cells)
    return sum(wordy) > len(cells) / 2


def _has_classes(column: list[str]) -> bool:
    cells = list(filter(None, column))
    return 2 <= len(set(cells)) <= len(cells) / 2 and not _DATE.match(cells[0])


def _has_all(table: Table, wanted: Sequence[str]) -> bool:
    """A column's number in one file says nothing of another file."""
    return table.has_header and bool(wanted) and all(_matches(table, [name]) for name in wanted)


def _matches(table: Table, wanted: Sequence[str]) -> list[str]:
    folded = {name.casefold() for name in wanted}
    return [name for name in table.names if name.casefold() in folded]


def _unclear(table: Table, problem: str, setting: str) -> SacinError:
    listed = ", ".join(repr(name[:40]) for name in table.names[:20])
    if not table.has_header:
        return SacinError(
            f"{table.source} {problem}. Line 1 is no header, so its columns are {listed}. "
            f"Set {setting}, or name them in data.column_names"
        )
    return SacinError(
        f"{table.source} {problem}. Its columns are {listed}. Set {setting}, "
        "or data.column_names if the file has no header"
    )
