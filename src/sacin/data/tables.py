"""Reading a file as rows of strings. Only Parquet needs more than the standard library."""

import bz2
import gzip
import io
import json
import lzma
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

from sacin.data.delimited import parse_delimited
from sacin.errors import SacinError, require_extra

STANDARD_INPUT = Path("-")
FORMATS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".txt")
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (ValueError, LookupError, OSError, EOFError, lzma.LZMAError, zlib.error, RecursionError)
_JSON_CHARACTERS = 2**16

Rows = Iterator[list[str]]


@dataclass(frozen=True)
class Table:
    source: str
    names: list[str]
    rows: list[list[str]]
    unread: Iterable[list[str]] = ()  # the rows after those, which come as they are asked for

    def column(self, name: str) -> list[str]:
        index = self.names.index(name)
        return [row[index] for row in self.rows]


def read_table(
    path: Path,
    encoding: str = "utf-8-sig",
    column_names: list[str] | None = None,
    first_rows: int | None = None,
) -> Table:
    """The format follows the file's ending. Standard input and `.txt` hold a text on each line.

    With `first_rows`, only so many are read at once, and JSON's columns are the keys among them.
    """
    lines = _header_and_rows(path, encoding, column_names, first_rows)
    names = [name.strip() for name in next(lines)]
    is_plain = names == ["text"]  # nothing to look at, so a slow pipe need not fill a sample
    rows = list(islice(lines, 1 if first_rows and is_plain else first_rows))
    return Table(str(path), names, rows, lines if first_rows else ())


def _header_and_rows(
    path: Path, encoding: str, column_names: list[str] | None, first_rows: int | None
) -> Rows:
    name, opener = PurePosixPath(path.name.lower()), open
    if name.suffix in _OPENERS:
        name, opener = name.with_suffix(""), _OPENERS[name.suffix]
    source = sys.stdin.buffer if path == STANDARD_INPUT else opener(path, "rb")
    with source, _explained(path, encoding):
        if name.suffix == ".parquet":
            yield from _from_objects(_parquet_objects(source), first_rows)
            return
        if name.suffix not in (*FORMATS, ""):
            raise SacinError(f"its name must end in one of {', '.join(FORMATS)}")
        if name.suffix in (".csv", ".tsv"):
            # Finding the dialect reads the start again, which a named pipe does not allow.
            text = io.TextIOWrapper(
                source if path.is_file() else io.BytesIO(source.read()), encoding, newline=""
            )
            yield from parse_delimited(text, column_names, "," if name.suffix == ".csv" else "\t")
        elif name.suffix in (".txt", ""):
            yield ["text"]
            yield from ([line.removesuffix("\n")] for line in io.TextIOWrapper(source, encoding))
        else:
            yield from _from_objects(_json_records(io.TextIOWrapper(source, encoding)), first_rows)


@contextmanager
def _explained(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise SacinError(
            f"{path} is not {encoding.removesuffix('-sig')} text: save it as UTF-8, or set "
            f"data.encoding (such as cp1252, gb18030 or utf-16). {getattr(error, 'reason', error)}"
        ) from None
    except json.JSONDecodeError as error:
        raise SacinError(
            f"{path} is not valid JSON or JSON Lines: {error.msg}: line {error.lineno} "
            f"column {error.colno}"
        ) from None
    except (SacinError, *_DAMAGE) as error:
        raise SacinError(f"cannot read {path}: {error}") from None


def _parquet_objects(source: IO[bytes]) -> Iterator[Any]:
    require_extra("train", "Parquet")
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(source, pre_buffer=False, buffer_size=2**20)
    for batch in file.iter_batches(4096, use_threads=False):
        yield from batch.to_pylist()


def _json_records(text: IO[str]) -> Iterator[Any]:
    """One array, which is read whole, or one value after another."""
    values = _json_values(text)
    first = list(islice(values, 2))
    return (
        iter(first[0]) if len(first) == 1 and isinstance(first[0], list) else chain(first, values)
    )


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
    text = json.dumps(value) if isinstance(value, bool) else str(value)
    return text.encode(errors="replace").decode()  # JSON can spell a lone surrogate


def read_class_folders(archive: Path, folder: str, encoding: str) -> Table:
    """The files `<folder>/<label>/<any name>` of a tar archive, which is never unpacked."""
    members = {}
    with tarfile.open(archive) as tar:
        for member in tar:
            path = PurePosixPath(member.name)
            if path.parent.parent.name == folder and (file := tar.extractfile(member)):
                members[path] = [file.read().decode(encoding), path.parent.name]
    return Table(str(archive), ["text", "label"], [members[path] for path in sorted(members)])
