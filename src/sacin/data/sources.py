"""From a path to bytes and lines of text: unpacking, the limits on size, and the encoding."""

import bz2
import gzip
import io
import logging
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from sacin.errors import SacinError

log = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")
MAX_TABLE_BYTES, MAX_TABLE_ROWS = 2**31, 20_000_000  # for a table that is held in memory
MAX_LINE_CHARACTERS = 2**28
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_LITTER = ("__MACOSX", "Thumbs.db", "desktop.ini")


def opened(path: Path, is_held_whole: bool) -> tuple[io.BufferedReader, str]:
    """Give a file's unpacked bytes, and the ending of the name that they go by."""
    name = PurePosixPath(path.name.lower())
    stream: Any
    if name.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            (member,) = visible_members(archive)
            name, stream = PurePosixPath(member.filename.lower()), archive.open(member)
    elif name.suffix in _OPENERS:
        name, stream = name.with_suffix(""), _OPENERS[name.suffix](path)
    else:  # not sys.stdin, which Python cannot close while a thread waits on it
        stream = io.FileIO(0, closefd=False) if path == STANDARD_INPUT else io.FileIO(path)
    if is_held_whole and not stream.seekable():  # so that it can be measured like a file
        stream = io.BytesIO(io.BufferedReader(stream).read(MAX_TABLE_BYTES + 1))
    return io.BufferedReader(stream, 2**18), name.suffix


def skim(source: io.BufferedReader, is_held_whole: bool) -> bytes:
    """Measure a file before any row is kept, and give its first stretch that is not ASCII."""
    sample, lines = b"", 0
    if source.seekable():
        origin = source.tell()
        while (is_held_whole or not sample) and (block := source.read(2**18)):
            sample = sample or (b"" if block.isascii() else block + source.peek())
            if is_held_whole:
                check_size(source.tell(), lines := lines + block.count(b"\n"))
        source.seek(origin)
    return sample or source.peek()


def encoding_of(sample: bytes) -> str:
    """Mostly valid UTF-8 is UTF-8: a bad byte must stop the run, and not garble all the rest."""
    if sample.count(0) < len(sample) / 4 or not sample:  # or else it is UTF-16 or UTF-32
        sample = b"\n".join(line for line in sample.split(b"\n") if not line.isascii())
        text = sample.decode(errors="replace")
        if 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):
            return "utf-8-sig"
    import chardet

    guess = chardet.detect(sample, prefer_superset=True)
    found = guess["encoding"] or "utf-8-sig"
    is_like_western = sample.decode(found, "ignore") == sample.decode("cp1252", "ignore")
    if guess["confidence"] < 0.1 and not is_like_western:  # as when only a word has an accent
        raise SacinError("its encoding is unclear: set data.encoding (such as cp1252 or cp1250)")
    log.info("reading it as %s; if that is wrong, set data.encoding", found)
    return found


def lines_of(text: IO[str]) -> Iterator[str]:
    """Give the lines with their ends, and stop at one that would fill the memory."""
    while line := text.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise SacinError(f"a line holds over {MAX_LINE_CHARACTERS >> 20} MiB, the most")
        yield line


def check_size(size: int, rows: int = 0) -> None:
    if size > MAX_TABLE_BYTES or rows > MAX_TABLE_ROWS:
        raise SacinError("it holds over 2 GiB or 20 million lines, the most: use a sample of it")


def is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part in _LITTER for part in PurePosixPath(name).parts)


def visible_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [m for m in archive.infolist() if not m.is_dir() and not is_hidden(m.filename)]


@contextmanager
def explained(source: object) -> Iterator[None]:
    """Name the file in an error. Each format's library has exceptions of its own."""
    try:
        yield
    except UnicodeDecodeError as error:
        remedy = "save it as UTF-8, or set data.encoding (such as cp1252, gb18030 or utf-16)"
        raise SacinError(f"{source} is not {error.encoding} text throughout: {remedy}") from None
    except Exception as error:
        raise SacinError(f"cannot read {source}: {str(error) or repr(error)}") from error
