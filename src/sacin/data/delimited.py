"""CSV and TSV: choosing the separator and the quoting, without merging any rows."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import IO, Literal

from sacin.config import DataSettings
from sacin.data.grids import NUMBER, SAMPLE_ROWS, Cells
from sacin.data.names import ANY_TEXT, USUAL, folded
from sacin.data.sources import lines_of
from sacin.errors import SacinError

SEPARATORS = "\t;|,"  # on a tie the first wins: commas also occur in prose

csv.field_size_limit(2**25)  # so that a quote that is never closed cannot fill the memory


def cells_of(text: IO[str], usual: str, settings: DataSettings) -> Cells:
    """Cut a text into cells. `usual` is the separator that the file's ending stands for."""
    start, separator = list(islice(lines_of(text), SAMPLE_ROWS)), settings.separator
    if separator == "auto":
        separator = max(usual + SEPARATORS, key=lambda s: _fit(start, s, usual, settings))
    separator, quotes = separator.replace(r"\t", "\t"), settings.quotes
    if quotes == "auto" and separator == "\t" and text.seekable():
        quotes = _quotes_of_tsv(start, text)
    if quotes == "literal" or len(separator) > 1:
        return _split(chain(start, lines_of(text)), separator, settings)
    records = _records(chain(start, lines_of(text)), separator)
    return _unmerged(records, separator) if quotes == "auto" else records


def _quotes_of_tsv(start: list[str], rest: IO[str]) -> Literal["standard", "literal"]:
    """Much TSV has no quoting. Then every line has as many tabs, and CSV's rules fail on it."""
    position = rest.tell()
    try:
        deque(_unmerged(_records(chain(start, lines_of(rest)), "\t"), "\t"), maxlen=0)
        return "standard"
    except SacinError:
        rest.seek(position)
        tabs = (line.count("\t") for line in chain(start, lines_of(rest)) if line.strip())
        below_titles = dropwhile(lambda count: count == 0, tabs)
        return "literal" if len(set(below_titles)) == 1 else "standard"
    finally:
        rest.seek(position)


def is_a_table(start: str, settings: DataSettings) -> bool:
    """Tell one from lines of text: by a header of usual names, or as many tabs on every line."""
    lines = [line for line in io.StringIO(start, newline=None) if line.strip()][:SAMPLE_ROWS]
    tabs = {line.count("\t") for line in lines[:-1]}  # the last may be cut short
    is_described = settings.separator != "auto" or len(settings.column_names or ()) > 1
    if is_described or (len(lines) > 2 and len(tabs) == 1 and "\t" in lines[0].strip()):
        return True
    for separator in SEPARATORS:
        for number, cells in enumerate(csv.reader(lines[:-1][:5], delimiter=separator)):
            # One usual name is enough only on line 1, and only if that line cannot be prose.
            needs_two = number > 0 or len(cells) == 1 or any(c.startswith(" ") for c in cells)
            if len(folded(cells) & USUAL) >= (2 if needs_two else 1):
                return True
    return len(lines) > 1 and lines[0].strip('" \t\n').casefold() == "text"


def _fit(lines: list[str], separator: str, usual: str, settings: DataSettings) -> tuple[bool, ...]:
    """The signs that this is the separator, strongest first."""
    rows = list(filter(folded, csv.reader(lines, delimiter=separator))) or [[]]
    known = USUAL | folded(settings.text_columns or ())
    named = [bool(folded(cells) & known) for cells in rows]
    widths = {line.count(separator) for line in lines if line.strip()}
    is_even = len(rows[0]) > 1 and 1 in (len(widths), len({len(cells) for cells in rows}))
    if settings.column_names:
        return len(rows[0]) == len(settings.column_names), is_even
    return named[0], is_even and separator == usual, any(named), is_even


def _records(lines: Iterator[str], separator: str) -> Cells:
    """Read by CSV's rules. A space after a separator is padding only if line 1 has one too."""
    top = next(lines, "")
    is_padded = {cell[:1] for cell in next(csv.reader([top], delimiter=separator))[1:]} == {" "}
    reader = csv.reader(
        chain([top], lines), delimiter=separator, skipinitialspace=is_padded, strict=True
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise SacinError(
            f"line {line} has a quote that is not closed or not doubled ({error}). If quotes are "
            "only part of the texts, set data.quotes=literal"
        ) from None


def _split(lines: Iterator[str], separator: str, settings: DataSettings) -> Cells:
    """Read with no quoting. A text in the last column may then hold the separator."""
    top = next(lines, "")
    names = settings.column_names or top.split(separator)
    text_is_last = folded([names[-1], str(len(names))]) & folded(settings.text_columns or ANY_TEXT)
    most = len(names) - 1 if text_is_last else -1
    rows = (line.rstrip("\r\n").split(separator, most) for line in chain([top], lines))
    return enumerate(rows, 1)


def _unmerged(records: Cells, separator: str) -> Cells:
    """Two stray quotes make valid CSV of the rows between them. Their labels or ids show it."""
    first = list(islice(records, SAMPLE_ROWS))
    columns = zip(*(cells for _, cells in first[1:] if cells), strict=False)
    classes = [set(c) - {""} if len(set(c)) <= len(c) // 2 + 1 else set() for c in columns]
    for line, cells in chain(first, records):
        if len(cells) > 1 and "\n" in (joined := separator.join(cells)):
            rows = [row.rstrip("\r").split(separator) for row in joined.split("\n")]
            is_even = all(len(row) == len(cells) for row in rows)
            for cell, labels, *column in zip(cells, classes, *rows, strict=False):
                is_ids = separator == "\t" and all(map(NUMBER.fullmatch, column))
                is_labels = sum(map(labels.__contains__, column)) > len(rows) / 2
                if is_even and "\n" not in cell and (is_ids or is_labels):
                    raise SacinError(
                        f"a quote on line {line} joins {len(rows)} lines that each look like a "
                        "row. Set data.quotes to literal if they are rows, or else to standard"
                    )
        yield line, cells
