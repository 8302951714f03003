"""Writing rows as they come: as JSON Lines, CSV, TSV or Parquet."""

import csv
import io
import json
from collections.abc import Iterable
from typing import IO, Any

from sacin.data.grids import NUMBER
from sacin.errors import require_extra

FORMATS = ("jsonl", "csv", "tsv", "parquet")
_FORMULA_STARTS = tuple("=+-@＝＋－＠")

Windows = Iterable[list[dict[str, Any]]]


def write_rows(windows: Windows, columns: dict[str, Any], kind: str, file: IO[bytes]) -> None:
    """Write rows as they come. A type in `columns` is str, float, int, bool, list[str] or JSON."""
    if kind == "parquet":
        _write_parquet(windows, columns, file)
        return
    if kind != "jsonl":
        file.write(_delimited([columns], kind))
    for window in windows:
        if kind == "jsonl":
            file.write("".join(json.dumps(row) + "\n" for row in window).encode())
        else:
            file.write(_delimited((row.values() for row in window), kind))
        file.flush()


def spreadsheet_cell(value: Any) -> str:
    """Put an apostrophe before a text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    is_risky = value.lstrip().startswith(_FORMULA_STARTS) and not NUMBER.fullmatch(value)
    return f"'{value}" if is_risky or value.startswith(("\t", "\r")) else value


def _delimited(rows: Iterable[Iterable[Any]], kind: str) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="," if kind == "csv" else "\t")
    writer.writerows(map(spreadsheet_cell, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def _write_parquet(windows: Windows, columns: dict[str, Any], file: IO[bytes]) -> None:
    require_extra("parquet", "Parquet")
    import pyarrow as pa
    import pyarrow.parquet

    types = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
    types[list[str]] = pa.list_(pa.string())
    schema = pa.schema({name: types.get(kind, pa.string()) for name, kind in columns.items()})
    nested = [name for name, kind in columns.items() if kind not in types]
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for window in windows:
            rows = [row | {name: json.dumps(row[name]) for name in nested} for row in window]
            writer.write_table(pa.Table.from_pylist(rows, schema))
