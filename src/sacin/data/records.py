"""Formats whose records name their own fields: JSON, JSON Lines and Parquet."""

import io
import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

from sacin.data.grids import Rows
from sacin.data.sources import check_size
from sacin.errors import SacinError, require_extra

_JSON_CHARACTERS = 2**16


def parse_parquet(source: IO[bytes], first_rows: int | None) -> Rows:
    require_extra("parquet", "Parquet")
    import pyarrow.parquet

    source = source if source.seekable() else io.BytesIO(source.read())
    file = pyarrow.parquet.ParquetFile(source, pre_buffer=False, buffer_size=2**20)
    if first_rows is None:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups))
    batches = file.iter_batches(4096, use_threads=False)
    return _from_objects(chain.from_iterable(batch.to_pylist() for batch in batches), first_rows)


def parse_json(text: IO[str], first_rows: int | None) -> Rows:
    """One document, which is read whole, or one record after another."""
    values = _json_values(text)
    first = list(islice(values, 2))
    records = _records_in(first[0]) if len(first) == 1 else chain(first, values)
    return _from_objects(records, first_rows)


def _records_in(document: Any) -> list[Any]:
    """It is an array, an object around one, an object of columns, or a lone record."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    arrays = [v for v in document.values() if v and isinstance(v, list) and isinstance(v[0], dict)]
    if len(arrays) > 1:
        raise SacinError(f"it has several arrays of records, among {', '.join(document)}: keep one")
    if arrays:
        return arrays[0]
    if not all(isinstance(column, list | dict) for column in document.values()):
        return [document]
    columns = [c if isinstance(c, dict) else dict(enumerate(c)) for c in document.values()]
    if any(column.keys() != columns[0].keys() for column in columns):
        raise SacinError(f"its columns, {', '.join(document)}, do not have the same rows")
    rows = columns[0] if columns else ()
    return [{name: c[row] for name, c in zip(document, columns, strict=True)} for row in rows]


def _json_values(text: IO[str]) -> Iterator[Any]:
    """Numbers keep their spelling."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)
    held, lines_done = "", 0
    while True:
        more = "".join(text.readlines(max(_JSON_CHARACTERS, 4 * len(held))))
        held, position = held + more, 0
        try:
            while position < len(held):
                if held[position].isspace():
                    position += 1
                else:
                    value, position = decoder.raw_decode(held, position)
                    yield value
        except json.JSONDecodeError as error:
            if not more or held[error.pos :].strip():  # else the value goes on in later lines
                error.lineno += lines_done
                raise
        if not more:
            return
        lines_done += held.count("\n", 0, position)
        held = held[position:]


def _from_objects(values: Iterable[Any], first_rows: int | None) -> Rows:
    objects = (_object(value, number) for number, value in enumerate(values, 1))
    first = list(islice(objects, first_rows))
    yield (names := list(dict.fromkeys(name for value in first for name in value)))
    yield from ([_cell(value.get(name)) for name in names] for value in chain(first, objects))


def _object(value: Any, number: int) -> dict[str, Any]:
    if not isinstance(value, str | dict):
        raise SacinError(f"record {number} is neither an object nor a string")
    return {"text": value} if isinstance(value, str) else value


def _cell(value: Any) -> str:
    if value is None or value != value:  # null or NaN
        return ""
    if isinstance(value, bool | list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    text = value.decode() if isinstance(value, bytes) else str(value)
    return text.encode(errors="replace").decode()  # JSON can spell a lone surrogate
