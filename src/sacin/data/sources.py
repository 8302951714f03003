"""From a path to bytes and text: unpacking, the limits on size, and the encoding."""

import bz2
import gzip
import io
import logging
import lzma
import re
import sys
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import chardet

from sacin.errors import SacinError

log = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")
MAX_TABLE_BYTES = 2**31  # unpacked, for a table that is held in memory
MAX_LINE_BYTES = 2**28
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BLOCK_BYTES = 2**18
_OTHER_SCRIPT = re.compile(rb"([\x80-\xff])(?!\1)[\x80-\xff]{3}")
# Those that Excel saves in: Unicode, and Western, Chinese, Japanese, Korean and Russian Windows.
_ENCODINGS = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "gb18030", "big5hkscs", "cp932", "cp949", "cp1251"),
)


def opened(path: Path, is_held_whole: bool) -> tuple[io.BufferedReader, str]:
    """The unpacked bytes, and the ending of the name that they go by."""
    name = PurePosixPath(path.name.lower())
    stream: IO[bytes]
    if path == STANDARD_INPUT:
        # Not sys.stdin's own buffer, which Python cannot close while a thread waits on it.
        stream = io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))
    elif name.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            (member,) = visible_members(archive)
            name, stream = PurePosixPath(member.filename.lower()), archive.open(member)
    elif name.suffix in _OPENERS:
        name, stream = name.with_suffix(""), _OPENERS[name.suffix](path, "rb")
    else:
        check_size(path.stat().st_size * is_held_whole)
        stream = path.open("rb")
    bounded = _Bounded(stream, is_held_whole, can_seek=path != STANDARD_INPUT and path.is_file())
    return io.BufferedReader(bounded, _BLOCK_BYTES), name.suffix


def decoded(source: io.BufferedReader, encoding: str, name: object) -> io.TextIOWrapper:
    """Line ends stay as they are."""
    if encoding == "auto":
        sample = source.peek()
        if source.seekable():  # ASCII says nothing of the bytes that follow it
            blocks = iter(partial(source.read, _BLOCK_BYTES), b"")
            first = next((block for block in blocks if not block.isascii()), sample)
            sample = first + source.read(_BLOCK_BYTES)
            source.seek(0)
        encoding = encoding_of(sample, name)
    return io.TextIOWrapper(source, encoding, newline="")


def encoding_of(sample: bytes, name: object) -> str:
    as_utf_8 = sample.decode(errors="replace")
    faults = as_utf_8.count("\ufffd")
    # UTF-8 with a few bad bytes must be refused, and not garbled whole as something else.
    is_utf_8 = 2 * faults <= len(as_utf_8) - len(as_utf_8.encode("ascii", "ignore"))
    if is_utf_8 and b"\0" not in sample:
        return "utf-8-sig"
    found: str | None = "cp1252"  # on a few accented words, chardet can take it for Chinese
    words = [word for word in sample.split() if not word.isascii()]
    if b"\0" in sample:  # perhaps UTF-16
        found = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    elif 4 * len(others := list(filter(_OTHER_SCRIPT.search, words))) >= len(words):
        found = chardet.detect(b" ".join(others), include_encodings=_ENCODINGS)["encoding"]
    if not found or found.lower().startswith("utf-8"):
        return "utf-8-sig"
    log.info("reading %s as %s; if that is wrong, set data.encoding", name, found)
    return found


def check_size(size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise SacinError(f"it holds over {MAX_TABLE_BYTES >> 30} GiB, the most: use a sample of it")


def is_hidden(path: PurePosixPath) -> bool:
    """What operating systems and editors leave behind."""
    litter = ("__MACOSX", "Thumbs.db", "desktop.ini")
    return any(part.startswith(".") or part in litter for part in path.parts)


def visible_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    members = archive.infolist()
    return [m for m in members if not m.is_dir() and not is_hidden(PurePosixPath(m.filename))]


class _Bounded(io.RawIOBase):
    """Stops a small packed file, or an endless pipe, before it fills the memory."""

    def __init__(self, stream: Any, is_held_whole: bool, can_seek: bool) -> None:
        self._stream, self._is_held_whole, self._can_seek = stream, is_held_whole, can_seek
        self._position = self._line_start = 0

    def readinto(self, buffer: Any) -> int:
        block = self._stream.read1(len(buffer))
        buffer[: len(block)] = block
        self._position += len(block)
        if b"\n" in block or b"\r" in block:
            self._line_start = self._position
        if self._position - self._line_start > MAX_LINE_BYTES:
            raise SacinError(f"a line holds over {MAX_LINE_BYTES >> 20} MiB, the most")
        check_size(self._position * self._is_held_whole)
        return len(block)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = self._line_start = self._stream.seek(offset, whence)
        return self._position

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._can_seek

    def close(self) -> None:
        self._stream.close()
        super().close()
