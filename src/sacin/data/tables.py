"""Reading a file of any format as rows of strings."""

import io
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from sacin.config import DataSettings
from sacin.data import delimited, fasttext, folders, huggingface, records, sources, workbooks
from sacin.data.grids import Rows, Table, header_and_rows
from sacin.errors import SacinError

_FORMATS = {
    **{".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet"},
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".txt", ""), "auto"),
}


def read_table(
    path: Path, settings: DataSettings, first_rows: int | None = None, known: Sequence[str] = ()
) -> Table:
    """With `first_rows`, the rest are read on demand. `known` are the columns of a model."""

    def rows() -> Rows:
        with sources.explained(path):
            if huggingface.is_data_set(path):
                yield from huggingface.parse_split(huggingface.split_to_score(path), first_rows)
            elif folders.has_class_folders(path):
                yield from folders.parse_class_folders(path, settings.encoding)
            else:
                source, ending = sources.opened(path, is_held_whole=first_rows is None)
                with source:
                    yield from _parse(source, ending, settings, first_rows, known)

    return Table.of(path, rows(), first_rows)


def _parse(
    source: Any, ending: str, settings: DataSettings, first_rows: int | None, known: Sequence[str]
) -> Rows:
    kind = _FORMATS.get(ending) if settings.format == "auto" else settings.format
    if kind is None:
        raise SacinError(f"set data.format, as the ending is unknown. {records.OTHER_LAYOUTS}")
    if kind == "parquet":
        return records.parse_parquet(source, first_rows)
    if kind == "excel":
        return header_and_rows(workbooks.cells_of(source, settings.sheet), settings, known)
    sample = sources.skim(source, is_held_whole=first_rows is None)
    encoding = sources.encoding_of(sample) if settings.encoding == "auto" else settings.encoding
    start = source.peek().decode(encoding, "ignore")
    text = io.TextIOWrapper(source, encoding, newline="")
    # A .txt or a pipe holds a text on each line, unless it is plainly something else.
    if kind == "json" or (kind == "auto" and re.match(r'\s*(\[\s*)?\{\s*"', start)):
        is_json_lines = ending in (".jsonl", ".ndjson") and settings.format == "auto"
        return records.parse_json(text, first_rows, is_json_lines)
    if kind == "fasttext" or (kind == "auto" and fasttext.LABEL.match(start)):
        return fasttext.parse_fasttext(sources.lines_of(text))
    if kind == "lines" or (kind == "auto" and not delimited.is_a_table(start, settings)):
        return chain([["text"]], ([line.rstrip("\r\n")] for line in sources.lines_of(text)))
    cells = delimited.cells_of(text, "," if kind == "csv" else "\t", settings)
    return header_and_rows(cells, settings, known)
