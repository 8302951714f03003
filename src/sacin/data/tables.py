"""Reading a file into columns of strings. Only Parquet needs more than the standard library."""

import bz2
import gzip
import io
import json
import lzma
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from sacin.data.delimited import parse_delimited
from sacin.errors import SacinError, require_extra

STANDARD_INPUT = Path("-")
FORMATS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".txt")
_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}


@dataclass(frozen=True)
class Table:
    source: str
    names: list[str]
    rows: list[list[str]]

    def column(self, name: str) -> list[str]:
        index = self.names.index(name)
        return [row[index] for row in self.rows]


def read_table(
    path: Path, encoding: str = "utf-8-sig", column_names: list[str] | None = None
) -> Table:
    """The format follows the file's ending. Standard input and `.txt` hold a text on each line."""
    content = sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes()
    try:
        names, rows = _parse(content, PurePosixPath(path.name.lower()), encoding, column_names)
    except UnicodeError as error:
        raise SacinError(
            f"{path} is not {encoding.removesuffix('-sig')} text: save it as UTF-8, or set "
            f"data.encoding (such as cp1252, gb18030 or utf-16). {error}"
        ) from None
    except json.JSONDecodeError as error:
        raise SacinError(f"{path} is not valid JSON or JSON Lines: {error}") from None
    except (SacinError, ValueError, LookupError, OSError, EOFError, *_DAMAGE) as error:
        raise SacinError(f"cannot read {path}: {error}") from None
    return Table(str(path), [name.strip() for name in names], rows)


_DAMAGE = (lzma.LZMAError, zlib.error, RecursionError)


def _parse(
    content: bytes, name: PurePosixPath, encoding: str, column_names: list[str] | None
) -> tuple[list[str], list[list[str]]]:
    if name.suffix in _DECOMPRESS:
        content, name = _DECOMPRESS[name.suffix](content), name.with_suffix("")
    if name.suffix == ".parquet":
        require_extra("train", "Parquet")
        import pyarrow.parquet

        return _from_objects(pyarrow.parquet.ParquetFile(io.BytesIO(content)).read().to_pylist())
    if name.suffix not in (*FORMATS, ""):
        raise SacinError(f"its name must end in one of {', '.join(FORMATS)}")
    text = content.decode(encoding)
    if name.suffix in (".csv", ".tsv"):
        return parse_delimited(text, column_names, "," if name.suffix == ".csv" else "\t")
    if name.suffix in (".txt", ""):
        return ["text"], [[line.removesuffix("\n")] for line in io.StringIO(text, newline=None)]
    return _from_objects(_json_values(text))


def _json_values(text: str) -> list[Any]:
    """One array, or one value after another. Numbers keep their spelling."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)
    values, position = [], 0
    while position < len(text):
        if text[position].isspace():
            position += 1
        else:
            value, position = decoder.raw_decode(text, position)
            values.append(value)
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def _from_objects(values: Iterable[Any]) -> tuple[list[str], list[list[str]]]:
    objects = [{"text": value} if isinstance(value, str) else value for value in values]
    for number, value in enumerate(objects, 1):
        if not isinstance(value, dict):
            raise SacinError(f"record {number} is neither an object nor a string")
    names = list(dict.fromkeys(name for value in objects for name in value))
    return names, [[_cell(value.get(name)) for name in names] for value in objects]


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
