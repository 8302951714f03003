"""CSV and TSV: finding the separator, the quoting and the header without merging any rows."""

import csv
import io
import statistics
from collections import Counter
from itertools import islice
from typing import NamedTuple

from sacin.errors import SacinError

SEPARATORS = ("\t", ";", "|", ",")  # on a tie the first wins: commas also occur in prose
_SAMPLE_ROWS = 200

csv.field_size_limit(2**31 - 1)


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """How many columns it takes to reach its last filled cell."""
        return max((n for n, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


def parse_delimited(
    text: str, column_names: list[str] | None, usual_separator: str
) -> tuple[list[str], list[list[str]]]:
    """The column names and the rows. `column_names` is for a file with no header."""
    separator = _find_separator(text)
    records = _records(text, separator or usual_separator)
    if column_names is None:
        header = _header_index(records) if separator else _first_filled(records)
        column_names, records = records[header].cells, records[header + 1 :]
    elif records and [cell.strip() for cell in records[0].cells] == column_names:
        records = records[1:]

    width, rows = len(column_names), []
    for line, cells in records:
        if width > 1 and len(cells) <= 1 and not "".join(cells).strip():
            continue  # a blank line; in a file of one column it is an empty text
        if any(cell.strip() for cell in cells[width:]) or (1 < width > len(cells)):
            raise SacinError(
                f"line {line} has {len(cells)} fields, not {width}. Quote fields that hold the "
                "separator or a line break; if the file has no header, set data.column_names"
            )
        rows.append(cells[:width] or [""])
    return column_names, rows


def _find_separator(text: str) -> str | None:
    """The one that cuts the most rows into the same number of fields; None for one column."""
    agreement: dict[str, float] = {}
    for separator in SEPARATORS:
        quote = None if _is_row_per_line(text, separator) else '"'
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, quotechar=quote)
        widths = Counter(len(cells) for cells in islice(filter(None, reader), _SAMPLE_ROWS))
        width, rows = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        if width > 1:
            agreement[separator] = rows / widths.total()
    return max(agreement, key=agreement.__getitem__, default=None)


def _is_row_per_line(text: str, separator: str) -> bool:
    """Whether this is TSV in which each line is a whole row, so that no quote may span lines."""
    if separator != "\t":
        return False
    tabs = [line.count("\t") for line in io.StringIO(text, newline="") if line.strip()]
    below_titles = tabs[next((index for index, count in enumerate(tabs) if count), len(tabs)) :]
    return len(set(below_titles)) == 1


def _records(text: str, separator: str) -> list[Record]:
    """Much TSV is written with no quoting, and reading its quotes as CSV's would merge rows."""
    if not _is_row_per_line(text, separator):
        return _parse(text, separator, quoted=True)
    literal = _parse(text, separator, quoted=False)
    try:
        quoted = _parse(text, separator, quoted=True)
    except SacinError:
        return literal
    return quoted if len(quoted) == len(literal) else literal


def _parse(text: str, separator: str, quoted: bool) -> list[Record]:
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        quotechar='"' if quoted else None,
        skipinitialspace=quoted,
        strict=True,
    )
    records, line = [], 1
    try:
        for cells in reader:
            records.append(Record(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise SacinError(
            f"line {line} has a quote that is not closed or not doubled ({error})"
        ) from None
    return records


def _first_filled(records: list[Record]) -> int:
    for index, record in enumerate(records):
        if record.extent:
            return index
    raise SacinError("it has no rows")


def _header_index(records: list[Record]) -> int:
    """Titles and empty rows above the header do not reach as far right as the table does."""
    extents = [record.extent for record in records[:_SAMPLE_ROWS]]
    usual = max(statistics.multimode(extent for extent in extents if extent), default=0)
    headers = (index for index, extent in enumerate(extents) if extent >= max(usual, 2))
    return next(headers, _first_filled(records))
