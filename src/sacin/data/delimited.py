"""CSV and TSV: finding the separator and the quoting, without merging any rows."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any, NamedTuple

from sacin.config import DataSettings
from sacin.data.grids import SAMPLE_ROWS, Record, Rows, header_and_rows
from sacin.data.names import has_usual_name
from sacin.data.sources import MAX_LINE_BYTES
from sacin.errors import SacinError

SEPARATORS = ("\t", ";", "|", ",")  # on a tie the first wins: commas also occur in prose
_PIPE_LINES = 1000
_MAX_LABEL_CHARACTERS = 50

csv.field_size_limit(MAX_LINE_BYTES)


def parse_delimited(text: IO[str], settings: DataSettings, usual_separator: str) -> Rows:
    rest: Iterable[str] = ()
    if not text.seekable():  # finding the dialect reads the start again, and all of a TSV
        start = "".join(islice(text, _PIPE_LINES))
        start += text.read() if start.count("\t") > _PIPE_LINES / 2 else ""
        text, rest = io.StringIO(start, newline=""), text
    tabbed = _tabbed_lines(text)
    separator = _find_separator(text, tabbed.is_row_per_line) or usual_separator
    quoted = settings.quotes == "standard" or (
        settings.quotes == "auto" and not (separator == "\t" and tabbed.quotes_are_literal)
    )
    text.seek(0)
    records = _records(chain(text, rest), separator, quoted)
    if settings.quotes == "auto":
        records = _unmerged(records, separator)
    return header_and_rows(records, settings)


def is_a_table(start: str) -> bool:
    """Tells one from lines of text: by a header with the usual names, or a tab on every line."""
    lines = [line for line in io.StringIO(start, newline=None) if line.strip()][:SAMPLE_ROWS]
    tabs = {line.strip().count("\t") for line in lines[:-1]}  # the last may be cut short
    if len(lines) > 2 and len(tabs) == 1 and tabs != {0}:
        return True
    for separator in SEPARATORS:
        rows = list(csv.reader(lines, delimiter=separator))
        for index, header in enumerate(rows[:5]):
            below = [len(cells) == len(header) for cells in rows[index + 1 :]]
            if len(header) > 1 and has_usual_name(header) and sum(below) > len(below) / 2:
                return True
    return False


def _find_separator(text: IO[str], is_row_per_line: bool) -> str | None:
    """The one that cuts the most rows into the same number of fields; None for one column."""
    agreement: dict[str, float] = {}
    for separator in SEPARATORS:
        text.seek(0)
        quote = None if separator == "\t" and is_row_per_line else '"'
        reader = csv.reader(text, delimiter=separator, quotechar=quote)
        widths = Counter(len(cells) for cells in islice(filter(None, reader), SAMPLE_ROWS))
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
        elif not tabs and line.strip() and (titles := titles + 1) > SAMPLE_ROWS:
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


def _records(lines: Iterable[str], separator: str, quoted: bool) -> Iterator[Record]:
    reader, line = _reader(lines, separator, quoted), 1
    try:
        for cells in reader:
            yield Record(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise SacinError(
            f"line {line} has a quote that is not closed or not doubled ({error}). If quotes are "
            "only part of the texts, set data.quotes=literal"
        ) from None


def _unmerged(records: Iterator[Record], separator: str) -> Iterator[Record]:
    """Two stray quotes make valid CSV of the rows between them. Those rows' labels show it."""
    first = list(islice(records, SAMPLE_ROWS))
    labels = {
        (column, cell)
        for record in first
        for column, cell in enumerate(record.cells)
        if 0 < len(cell) <= _MAX_LABEL_CHARACTERS
    }
    for record in chain(first, records):
        if len(record.cells) > 1 and "\n" in (joined := separator.join(record.cells)):
            rows = [line.rstrip("\r").split(separator) for line in joined.split("\n")]
            if all(len(row) == len(record.cells) and labels & {*enumerate(row)} for row in rows):
                raise SacinError(
                    f"a quote on line {record.line} joins {len(rows)} lines that each look like a "
                    "row. Set data.quotes to literal if they are rows, or else to standard"
                )
        yield record
