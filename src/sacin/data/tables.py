"""Reading a file as rows of strings."""

import csv
import io
import json
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sacin.config import DataSettings
from sacin.data.delimited import is_a_table, parse_delimited
from sacin.data.folders import has_class_folders, parse_class_folders
from sacin.data.grids import Rows, numbered
from sacin.data.records import parse_json, parse_parquet
from sacin.data.sources import decoded, opened
from sacin.data.workbooks import parse_workbook
from sacin.errors import SacinError

_FORMATS = {
    **{".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet"},
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".txt", ""), "auto"),
}
_DAMAGE = (
    *(ValueError, LookupError, OSError, EOFError, RuntimeError, csv.Error),
    *(lzma.LZMAError, zlib.error, zipfile.BadZipFile, tarfile.TarError),
)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')


@dataclass(frozen=True)
class Table:
    source: str
    names: list[str]
    rows: list[list[str]]
    unread: Iterable[list[str]] = ()  # the rows after those, which come as they are asked for

    @property
    def has_header(self) -> bool:
        return not self.names or self.names != numbered(len(self.names))

    def column(self, name: str) -> list[str]:
        index = self.names.index(name)
        return [row[index] for row in self.rows]


def read_table(
    path: Path, settings: DataSettings, first_rows: int | None = None, within: str | None = None
) -> Table:
    """With `first_rows`, only so many are read at once, and JSON's columns are the keys among them.

    `within` is the folder of an archive that holds the classes.
    """
    lines = _header_and_rows(path, settings, first_rows, within)
    names = [name.strip() for name in next(lines)]
    is_plain = names == ["text"]  # nothing to look at, so a slow pipe need not fill a sample
    rows = list(islice(lines, 1 if first_rows and is_plain else first_rows))
    return Table(str(path), names, rows, lines if first_rows else ())


def _header_and_rows(
    path: Path, settings: DataSettings, first_rows: int | None, within: str | None
) -> Rows:
    with _explained(path):
        if has_class_folders(path):
            yield from parse_class_folders(path, settings.encoding, within)
            return
        source, ending = opened(path, is_held_whole=first_rows is None)
        with source:
            kind = _FORMATS.get(ending) if settings.format == "auto" else settings.format
            if kind is None:
                endings = ", ".join(filter(None, _FORMATS))
                raise SacinError(f"its name must end in one of {endings}, or set data.format")
            if kind == "parquet":
                yield from parse_parquet(source, first_rows)
            elif kind == "excel":
                yield from parse_workbook(source, settings)
            else:
                text = decoded(source, settings.encoding, path)
                start = source.peek().decode(text.encoding, "ignore")
                yield from _text_rows(
                    text,
                    _sniffed(start, settings) if kind == "auto" else kind,
                    settings,
                    first_rows,
                )


def _sniffed(start: str, settings: DataSettings) -> str:
    if _JSON_START.match(start):
        return "json"
    return "tsv" if len(settings.column_names or ()) > 1 or is_a_table(start) else "lines"


def _text_rows(
    text: io.TextIOWrapper, kind: str, settings: DataSettings, first_rows: int | None
) -> Rows:
    if kind == "json":
        yield from parse_json(text, first_rows)
    elif kind == "lines":
        yield ["text"]
        yield from ([line.rstrip("\r\n")] for line in text)
    else:
        yield from parse_delimited(text, settings, "," if kind == "csv" else "\t")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise SacinError(
            f"{path} is not {error.encoding} text throughout: save it as UTF-8, or set "
            f"data.encoding (such as cp1252, gb18030 or utf-16). {error.reason}"
        ) from None
    except json.JSONDecodeError as error:
        raise SacinError(
            f"{path} is not valid JSON or JSON Lines: {error.msg}: line {error.lineno} "
            f"column {error.colno}"
        ) from None
    except (SacinError, *_DAMAGE) as error:
        raise SacinError(f"cannot read {path}: {error}") from None
