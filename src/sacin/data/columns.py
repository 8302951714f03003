"""Which columns hold the text and the label. Names match in any letter case."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import chain, filterfalse
from operator import itemgetter
from typing import Any

from sacin.config import DataSettings
from sacin.data import names
from sacin.data.grids import Table, has_classes
from sacin.data.records import ABSENT, OTHER_LAYOUTS
from sacin.errors import NoLabelsError, SacinError
from sacin.shape import Shape, joined

log = logging.getLogger(__name__)

_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+")
_TITLE_SHARE = 1 / 3  # of its body's length; the two sides of a pair are more alike


def named_column(table: Table, name: str, setting: str = "data.text_columns") -> str:
    """Give a column's name as the table spells it."""
    matches = [n for n in table.names if n == name] or _matches(table, [name])
    if len(matches) != 1:
        raise _unclear(table, f"has {len(matches) or 'no'} columns named '{name}'", setting)
    return matches[0]


def label_columns(table: Table, given: list[str] | None, trained: Sequence[str] = ()) -> list[str]:
    """Those given or trained on, the one with a usual name, or the one of repeated values."""
    if given is not None or _has_all(table, trained):
        return [named_column(table, name, "data.label_column") for name in given or trained]
    others = (name for name in table.names if name and name.casefold() not in names.USUAL)
    matches = usual_label_columns(table) or [
        name for name in others if has_classes(filterfalse(_DATE.match, table.column(name)))
    ]
    if len(matches) != 1:
        problem = "has no column that is plainly the label"
        raise NoLabelsError(_unclear(table, problem, "data.label_column"))
    return matches


def usual_label_columns(table: Table, trained: Sequence[str] = ()) -> list[str]:
    """The label columns by their names alone."""
    usual = _matches(table, ["label"]) or _matches(table, names.LABEL)
    return _matches(table, trained) if _has_all(table, trained) else usual


def text_shape(table: Table, settings: DataSettings, labels: Sequence[str] = ()) -> Shape:
    """Choose the text columns to train on."""
    given = [named_column(table, name) for name in settings.text_columns or ()]
    columns, is_joined = (given, len(given) > 2) if given else _plain_shape(table, labels)
    if both := set(columns) & set(labels):
        raise _unclear(table, f"cannot have '{both.pop()}' as text and label")
    is_joined = is_joined if settings.join_text is None else settings.join_text
    return Shape(columns, is_joined and len(columns) > 1)


def shape_for_model(table: Table, given: Sequence[str] | None, model: Shape) -> Shape:
    """Choose the columns that are `given`, those of the model's training, or the plain ones."""
    if given is not None or _has_all(table, model.columns):
        columns = [named_column(table, name) for name in given or model.columns]
        found = Shape(columns, not model.is_pair and len(columns) > 1)
        fits = len(columns) == len(model.columns) or model.is_joined
    else:
        found = _plain_shape(table, _matches(table, names.LABEL))
        is_enough = len(model.columns) in (1, len(found.columns)) or table.names == ["text"]
        fits = is_enough and found.is_pair == model.is_pair
    if not fits:
        raise _unclear(table, f"must give this model {model.in_words()}")
    log.info("reading %s from %s", found.in_words(), table.source)
    return found


def rows_and_texts(table: Table, shape: Shape, may_lack: bool = False) -> Iterator[tuple[Any, Any]]:
    """Give each row with its string, or its pair. A record must have its text's key."""
    places = [table.names.index(name) for name in shape.columns]
    cells, lacks = itemgetter(*places), (all if shape.is_joined else any)
    for number, row in enumerate(chain(table.rows, table.unread), 1):
        if "" in row and not may_lack and lacks(row[place] is ABSENT for place in places):
            raise SacinError(f"record {number} of {table.source} lacks a key of {shape.columns}")
        yield row, joined(cells(row)) if shape.is_joined else cells(row)


def _plain_shape(table: Table, labels: Sequence[str]) -> Shape:
    """Find the text by its usual names, or else as the only column of prose."""
    for pair in names.PAIRS:
        if _has_all(table, pair):
            return Shape([named_column(table, name) for name in pair])
    subjects, bodies = _matches(table, names.SUBJECT), _matches(table, names.BODY)
    if not (matches := _matches(table, ["text"])):
        if len(subjects) == len(bodies) == 1:
            return Shape(subjects + bodies, is_joined=True)
        matches = _matches(table, names.TEXT)
        # A usual name is not enough where its column is mostly empty.
        if all(2 * table.column(name).count("") >= len(table.rows) for name in matches):
            others = (name for name in table.names if name not in ("", *labels, *matches))
            matches += [name for name in others if _has_prose(table.column(name))]
    if len(matches) == 2 and not table.has_header:
        title, body = (sum(map(len, table.column(name))) for name in matches)
        if title < _TITLE_SHARE * body:
            return Shape(matches, is_joined=True)
    if len(matches) != 1:
        raise _unclear(table, "has no column that is plainly the text")
    return Shape([named_column(table, matches[0])])


def _has_prose(column: list[str]) -> bool:
    """Unlike ids, numbers, dates and JSON, most cells have spaces, or a script that needs none."""
    cells = [cell.strip() for cell in column if cell][:1000]
    words = (c for c in cells if any(map(str.isalpha, c)) and not c.startswith(('{"', '[{"', '["')))
    return sum(" " in cell or not cell.isascii() for cell in words) > len(cells) / 2


def _has_all(table: Table, wanted: Sequence[str]) -> bool:
    """A column's number in one file says nothing of another file."""
    return table.has_header and bool(wanted) and all(_matches(table, [name]) for name in wanted)


def _matches(table: Table, wanted: Sequence[str]) -> list[str]:
    return [name for name in table.names if name.casefold() in map(str.casefold, wanted)]


def _unclear(table: Table, problem: str, setting: str = "data.text_columns") -> SacinError:
    listed = ", ".join(repr(name[:40]) for name in table.names[:20])
    return SacinError(
        f"{table.source} {problem}. {'Its' if table.has_header else 'With no header, its'} columns "
        f"are {listed}. Set {setting}; or, if those are not its columns, data.separator or "
        f"data.column_names. {OTHER_LAYOUTS}"
    )
