"""CSV and TSV: finding the separator, the quoting and the header without merging any rows."""

import csv
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice
from typing import IO, Any, NamedTuple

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
    text: IO[str], column_names: list[str] | None, usual_separator: str
) -> Iterator[list[str]]:
    """The column names, then the rows. `column_names` is for a file with no header."""
    tabbed = _tabbed_lines(text)
    separator = _find_separator(text, tabbed.is_row_per_line)
    quoted = (separator or usual_separator) != "\t" or not tabbed.quotes_are_literal
    records = _records(text, separator or usual_separator, quoted)
    if column_names is None:
        records = dropwhile(lambda record: not record.extent, records)
    first = list(islice(records, _SAMPLE_ROWS))
    if column_names is None:
        header = _header_index(first) if separator else _first_filled(first)
        column_names, first = first[header].cells, first[header + 1 :]
    elif first and [cell.strip() for cell in first[0].cells] == column_names:
        first = first[1:]

    yield column_names
    width = len(column_names)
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


def _find_separator(text: IO[str], is_row_per_line: bool) -> str | None:
    """The one that cuts the most rows into the same number of fields; None for one column."""
    agreement: dict[str, float] = {}
    for separator in SEPARATORS:
        text.seek(0)
        quote = None if separator == "\t" and is_row_per_line else '"'
        reader = csv.reader(text, delimiter=separator, quotechar=quote)
        widths = Counter(len(cells) for cells in islice(filter(None, reader), _SAMPLE_ROWS))
        width, rows = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        if width > 1:
            agreement[separator] = rows / widths.total()
    return max(agreement, key=agreement.__getitem__, default=None)


class _Tabbed(NamedTuple):
    is_row_per_line: bool  # so that no quote may span lines
    quotes_are_literal: bool


def _tabbed_lines(text: IO[str]) -> _Tabbed:
    """Much TSV is written with no quoting, and reading its quotes as CSV's would merge rows.

    Any line can show that, so TSV is skimmed to its end. Another file is left after a sample.
    """
    tabs, literal, titles = 0, False, 0
    for line in text:
        if (count := line.count("\t")) != tabs and line.strip():
            if tabs:
                return _Tabbed(False, False)
            tabs = count
        elif not tabs and line.strip() and (titles := titles + 1) > _SAMPLE_ROWS:
            break
        if not literal and '"' in line:
            try:
                next(_reader([line], "\t", quoted=True))
            except csv.Error:
                literal = True
    return _Tabbed(tabs > 0, tabs > 0 and literal)


def _reader(lines: Iterable[str], separator: str, quoted: bool) -> Any:
    quote = '"' if quoted else None
    return csv.reader(
        lines, delimiter=separator, quotechar=quote, skipinitialspace=quoted, strict=True
    )


def _records(text: IO[str], separator: str, quoted: bool) -> Iterator[Record]:
    text.seek(0)
    reader, line = _reader(text, separator, quoted), 1
    try:
        for cells in reader:
            yield Record(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise SacinError(
            f"line {line} has a quote that is not closed or not doubled ({error})"
        ) from None


def _first_filled(records: list[Record]) -> int:
    for index, record in enumerate(records):
        if record.extent:
            return index
    raise SacinError("it has no rows")


def _header_index(records: list[Record]) -> int:
    """Titles and empty rows above the header do not reach as far right as the table does."""
    extents = [record.extent for record in records]
    usual = max(statistics.multimode(extent for extent in extents if extent), default=0)
    headers = (index for index, extent in enumerate(extents) if extent >= max(usual, 2))
    return next(headers, _first_filled(records))
