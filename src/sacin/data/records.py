"""Formats whose records name their own fields: JSON, JSON Lines and Parquet."""

import io
import json
import logging
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from typing import IO, Any

from sacin.data.grids import Rows
from sacin.data.sources import check_size, lines_of
from sacin.errors import SacinError, require_extra

log = logging.getLogger(__name__)

OTHER_LAYOUTS = (
    "For another layout, read it in Python: save it as a table with pandas, or pass its texts to "
    "sacin.load(MODEL).predict"
)
ABSENT = type("Absent", (str,), {})()  # an empty string of its own, for a key that a record lacks


def parse_parquet(source: IO[bytes], first_rows: int | None) -> Rows:
    require_extra("parquet", "Parquet")
    import pyarrow.parquet

    source = source if source.seekable() else io.BytesIO(source.read())
    file = pyarrow.parquet.ParquetFile(source, pre_buffer=False, buffer_size=2**20)
    if first_rows is None:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), file.metadata.num_rows)
    batches = file.iter_batches(4096, use_threads=False)
    return rows_of(chain.from_iterable(batch.to_pylist() for batch in batches), first_rows)


def parse_json(text: IO[str], first_rows: int | None, is_json_lines: bool) -> Rows:
    """One record after another, or one document, which is read whole."""
    values = _json_values(lines_of(text))
    first = list(islice(values, 2))
    is_document = len(first) == 1 and (isinstance(first[0], list) or not is_json_lines)
    return rows_of(_records_in(first[0]) if is_document else chain(first, values), first_rows)


def _records_in(document: Any) -> list[Any]:
    """It is an array, a record with a `text`, an object around an array, or one of columns."""
    if not isinstance(document, dict) or isinstance(document.get("text"), str):
        return document if isinstance(document, list) else [document]
    arrays = [k for k, v in document.items() if v and isinstance(v, list) and type(v[0]) is dict]
    if len(arrays) > 1:
        raise SacinError(f"it has several arrays of records, {', '.join(arrays)}: keep one")
    if arrays:
        log.info("reading the records under %r", arrays[0])
        return document[arrays[0]]
    if not all(isinstance(column, list | dict) for column in document.values()):
        return [document]
    columns = {k: c if isinstance(c, dict) else dict(enumerate(c)) for k, c in document.items()}
    rows = next(iter(columns.values()), {}).keys()
    if any(column.keys() != rows for column in columns.values()):
        raise SacinError(f"its columns, {', '.join(document)}, do not have the same rows")
    return [{name: column[row] for name, column in columns.items()} for row in rows]


def _json_values(lines: Iterator[str]) -> Iterator[Any]:
    """Parse values that may each span lines. Numbers keep their spelling."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)
    held, lines_done = "", 0
    while True:
        more = "".join(islice(lines, 256 + 4 * held.count("\n")))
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
                place = f"line {lines_done + error.lineno} column {error.colno}"
                raise SacinError(f"it is not JSON or JSON Lines: {error.msg}: {place}") from None
        if not more:
            return
        lines_done += held.count("\n", 0, position)
        held = held[position:]


def rows_of(records: Iterable[Any], first_rows: int | None) -> Rows:
    """The columns are the keys among the first records."""
    objects = map(_object, records, count(1))
    first = list(islice(objects, first_rows))
    names = dict.fromkeys(name for value in first for name in value).keys()
    yield list(names)
    late = 0
    for value in chain(first, objects):
        late += not value.keys() <= names
        yield [_cell(value[name]) if name in value else ABSENT for name in names]
    if late:
        log.warning("%d records have a key that the first ones lack, which is not read", late)


def _object(value: Any, number: int) -> dict[str, Any]:
    if not isinstance(value, str | dict):
        raise SacinError(f"record {number} is neither an object nor a string. {OTHER_LAYOUTS}")
    return {"text": value} if isinstance(value, str) else value


def _cell(value: Any) -> str:
    if isinstance(value, str) and value.isascii():  # most cells, which need no work
        return value
    if value is None or value != value:  # null or NaN
        return ""
    if isinstance(value, bool | list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    text = value.decode() if isinstance(value, bytes) else str(value)
    return text.encode(errors="replace").decode()  # JSON can spell a lone surrogate
