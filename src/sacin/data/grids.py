"""Cells in rows, from CSV or a workbook: finding the header, and holding each row to its width."""

import re
import statistics
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from sacin.config import DataSettings
from sacin.data.names import has_usual_name
from sacin.errors import SacinError

SAMPLE_ROWS = 200
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")

Rows = Iterator[list[str]]  # the column names, then each row


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """How many columns it takes to reach its last filled cell."""
        return max((n for n, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


def numbered(width: int) -> list[str]:
    """The names of columns that have none."""
    return [str(number) for number in range(1, width + 1)]


def header_and_rows(records: Iterator[Record], settings: DataSettings) -> Rows:
    names = settings.column_names
    if names is None:
        records = dropwhile(lambda record: not record.extent, records)
    first = list(islice(records, SAMPLE_ROWS))
    if names is None:
        names, first = _header(
            first, [*(settings.text_columns or ()), *(settings.label_column or ())]
        )
    elif first and [cell.strip() for cell in first[0].cells] == names:
        first = first[1:]

    yield names
    width = len(names)
    for line, cells in chain(first, records):
        if len(cells) == width:
            yield cells
        elif width > 1 and len(cells) <= 1 and not "".join(cells).strip():
            continue  # a blank line; in a file of one column it is an empty text
        elif any(cell.strip() for cell in cells[width:]) or (1 < width > len(cells)):
            raise SacinError(
                f"line {line} has {len(cells)} fields, not {width}. Quote fields that hold the "
                "separator or a line break; if the file has no header, set data.column_names"
            )
        else:
            yield cells[:width] or [""]


def _header(records: list[Record], asked_for: list[str]) -> tuple[list[str], list[Record]]:
    """Titles and empty rows above the header do not reach as far right as the table does."""
    if not records:
        raise SacinError("it has no rows")
    extents = [record.extent for record in records]
    usual = max(statistics.multimode(extent for extent in extents if extent))
    index = next((n for n, extent in enumerate(extents) if extent >= usual), 0)
    if usual == 1:  # then a title reaches as far, and only a gap or a wider header sets it apart
        apart = (n for n in range(1, len(extents[:5])) if extents[n] > 1 or not extents[n - 1])
        if not has_usual_name(records[0].cells):
            index = next((n for n in apart if has_usual_name(records[n].cells)), 0)
    cells, below = records[index].cells, records[index + 1 :]
    wanted = {name.casefold() for name in asked_for if not name.isdigit()}
    is_named = any(cell.strip().casefold() in wanted for cell in cells)
    if is_named or not _is_a_row(cells, [r.cells for r in below if len(r.cells) == len(cells)]):
        return cells, below
    return numbered(len(cells)), list(dropwhile(lambda r: len(r.cells) != len(cells), records))


def _is_a_row(cells: list[str], below: list[list[str]]) -> bool:
    """A header's cells are unlike those under them: none recurs, or is one of their numbers."""
    by_pandas = [str(number) for number in range(len(cells))]
    if len(cells) < 2 or has_usual_name(cells) or cells == by_pandas:
        return False
    columns = zip(*(row for row in below if row != cells), strict=True)
    return any(
        cell.strip() and (cell in column or all(map(NUMBER.fullmatch, [cell, *column])))
        for cell, column in zip(cells, columns, strict=False)
    )
