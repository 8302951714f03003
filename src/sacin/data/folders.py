"""A folder for each class, and in it a file for each text: on disk, or in a zip or tar archive."""

import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from sacin.data.grids import Rows
from sacin.data.sources import check_size, encoding_of, is_hidden, visible_members
from sacin.errors import SacinError

_TAR = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")


def has_class_folders(path: Path) -> bool:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            return len(visible_members(archive)) != 1
    return path.is_dir() or path.name.lower().endswith(_TAR)


def parse_class_folders(path: Path, encoding: str, within: str | None = None) -> Rows:
    """`within` names the folder that holds the classes, where there are several."""
    files = dict(sorted(_files(path), key=lambda item: item[0].parts))
    files = {
        name: data for name, data in files.items() if within in (None, name.parent.parent.name)
    }
    if len(files) == 1 or not (nested := [name for name in files if name.parent.name]):
        raise SacinError("it must hold a folder for each class, and in those a file for each text")
    deepest = max(nested, key=lambda name: len(name.parts))
    # A file beside the class folders, such as a README, is a row with no label.
    labels = [
        n.parent.name if n.parent.parent == deepest.parent.parent != n.parent else "" for n in files
    ]
    for name, label in zip(files, labels, strict=True):
        if not label and name.parent not in deepest.parent.parents:
            raise SacinError(
                f"its class folders must lie side by side, and {name} and {deepest} do not. "
                "For a folder with train/ and test/, give the first, and the second as --test"
            )
    if encoding == "auto":
        encoding = encoding_of(b"\n".join(d for d in files.values() if not d.isascii()), path)
    yield ["file", "text", "label"]
    for (name, data), label in zip(files.items(), labels, strict=True):
        try:
            yield [str(name).encode(errors="replace").decode(), data.decode(encoding), label]
        except UnicodeDecodeError:
            raise SacinError(f"{name} is not {encoding} text: set data.encoding") from None


def _files(path: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    """An archive is never unpacked to disk."""
    if path.is_dir():
        names = {PurePosixPath(p.relative_to(path).as_posix()): p for p in path.rglob("*")}
        names = {name: p for name, p in names.items() if p.is_file() and not is_hidden(name)}
        check_size(sum(file.stat().st_size for file in names.values()))
        yield from ((name, file.read_bytes()) for name, file in names.items())
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = visible_members(archive)
            check_size(sum(member.file_size for member in members))
            yield from ((PurePosixPath(m.filename), archive.read(m)) for m in members)
    else:
        with tarfile.open(path) as tar:
            for member in tar:
                check_size(member.offset_data + member.size)
                name = PurePosixPath(member.name)
                if member.isfile() and not is_hidden(name) and (file := tar.extractfile(member)):
                    yield name, file.read()
