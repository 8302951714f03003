"""Cells in rows: the table, finding its header, and holding each row to its width."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple, Self

from sacin.config import DataSettings
from sacin.data.names import ANY_TEXT, USUAL, folded
from sacin.errors import SacinError

log = logging.getLogger(__name__)

SAMPLE_ROWS, TITLE_ROWS = 200, 20
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_SENTENCE = re.compile(r"\w\W+\w+\W+\w|[\u0e00-\u0e7f\u3040-\u9fff]{6}")  # or Thai, kana or Han

Rows = Iterator[list[str]]  # the column names, then each row
Cells = Iterator[tuple[int, list[str]]]  # a line number, and the cells that start on that line


class Table(NamedTuple):
    """Rows of strings under their column names."""

    source: str
    names: list[str]  # 1, 2 and so on if there is no header
    rows: list[list[str]]
    unread: Rows  # the rows after those, which come as they are asked for

    @classmethod
    def of(cls, source: object, rows: Rows, first_rows: int | None = None) -> Self:
        names = [name.strip() for name in next(rows)]
        is_plain = first_rows and names == ["text"]  # so a slow pipe need not fill a sample
        return cls(str(source), names, list(islice(rows, 1 if is_plain else first_rows)), rows)

    @property
    def has_header(self) -> bool:
        return any(name != str(number) for number, name in enumerate(self.names, 1))

    def column(self, name: str) -> list[str]:
        index = self.names.index(name)
        return [row[index] for row in self.rows]


def has_classes(column: Iterable[str]) -> bool:
    cells = list(filter(None, column))
    return 2 <= len(set(cells)) <= len(cells) / 2


def header_and_rows(records: Cells, settings: DataSettings, known: Sequence[str]) -> Rows:
    """A row may lack, or add, only what holds nothing: unnamed columns and empty cells."""
    if (names := settings.column_names) is None:
        records = dropwhile(lambda record: not folded(record[1]), records)
    if not (first := list(islice(records, SAMPLE_ROWS))) and not names:
        raise SacinError("it has no rows")
    if names is None:
        names, start = _header([cells for _, cells in first], settings, known)
    else:  # a first line that repeats those names is no row
        start = int(any([cell.strip() for cell in cells] == names for _, cells in first[:1]))
    yield names
    width, named, unnamed = len(names), _extent(names), 0
    for line, cells in chain(first[start:], records):
        if len(cells) != width:
            if width > 1 and len(cells) <= 1 and not folded(cells):
                continue  # a blank line; in a file of one column it is an empty text
            if _extent(cells) > width or 0 < len(cells) < named:
                raise SacinError(
                    f"line {line} has {len(cells)} fields, not {width}. Quote fields that hold the "
                    "separator or a line break, or set data.separator or data.format. If the text "
                    "comes last, unquoted, set data.quotes=literal and name it in data.text_columns"
                )
            cells = (cells + [""] * width)[:width]
        unnamed += named < width and _extent(cells) > named
        yield cells
    if unnamed:
        log.warning("%d rows have text in a column with no name, which is not read", unnamed)


def _extent(cells: list[str]) -> int:
    """How many columns it takes to reach the last filled cell."""
    return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _header(rows: list[Any], settings: DataSettings, known: Sequence[str]) -> tuple[list[str], int]:
    """Give the column names, and the index of the first row of data."""
    numbers = [str(number) for number in range(1, len(rows[0]) + 1)]
    asked = folded([*(settings.text_columns or ()), *(settings.label_column or ())])
    for index, cells in enumerate(rows[:TITLE_ROWS]):
        # A title is a cell or two, and does not name a text itself.
        titles = max(map(_extent, rows[:index]), default=len(cells))
        is_titled = titles < min(_extent(cells), 3) and not folded(rows[0]) & ANY_TEXT
        if (is_titled and len(folded(cells) & USUAL) > 1) or folded(cells) & (asked - {*numbers}):
            if index:
                log.warning("%d lines above the header are left out", index)
            return cells, index + 1
    models_own_names = folded(known) - USUAL - {*numbers}
    is_header = bool(folded(rows[0]) & models_own_names) or _is_header(rows)
    if is_header is None and not asked & {*numbers}:
        raise SacinError(
            f"its first line, {[cell[:40] for cell in rows[0][:20]]}, is not plainly a header or a "
            "row. If there is a header, name its text column in data.text_columns; if there is "
            "none, name all the columns in data.column_names"
        )
    return (rows[0], 1) if is_header else (numbers, 0)


def _is_header(rows: list[list[str]]) -> bool | None:
    """A header has names where its columns have numbers or classes. None if it is unclear."""
    is_like_column, names = [], folded(rows[0])
    for cell, *column in zip(*(row for row in rows if len(row) == len(rows[0]) > 1), strict=True):
        if column and all(map(NUMBER.fullmatch, column)):
            is_like_column.append(bool(NUMBER.fullmatch(cell)))
        elif has_classes([cell, *column]):
            is_like_column.append(cell in column)
    is_row, names_a_text = any(is_like_column), bool(names & ANY_TEXT) or len(names & USUAL) > 1
    if any(map(_SENTENCE.search, rows[0])):
        return None if names_a_text == is_row else names_a_text
    by_pandas = len(names) > 1 and names == set(map(str, range(len(names))))
    is_words_above_data = is_like_column and len(rows) > TITLE_ROWS and " " not in "".join(names)
    is_named = not is_row and (names & USUAL or is_words_above_data)
    return True if names_a_text or by_pandas or is_named else None
