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
    files = {PurePosixPath(name): data for name, data in _files(path)}
    names = [n for n in sorted(files, key=lambda n: n.parts) if within in (None, *n.parts[-3:-2])]
    deepest = max(names, key=lambda name: len(name.parts), default=PurePosixPath())
    if len(names) == 1 or not deepest.parent.name:
        raise SacinError("it must hold a folder for each class, and in those a file for each text")
    if encoding == "auto":
        encoding = encoding_of(
            b"\n".join(files[name] for name in names if not files[name].isascii())
        )
    yield ["file", "text", "label"]
    for name in names:
        is_beside = name.parent in deepest.parent.parents  # as a README is: a row with no label
        if not is_beside and name.parent.parent != deepest.parent.parent:
            raise SacinError(
                f"its class folders must lie side by side, and {name} and {deepest} do not. "
                "For a folder with train/ and test/, give the first, and the second as --test"
            )
        text, label = files[name].decode(encoding), "" if is_beside else name.parent.name
        yield [str(name).encode(errors="replace").decode(), text, label]


def _files(path: Path) -> Iterator[tuple[str, bytes]]:
    """Give each file's name and bytes. An archive is never unpacked to disk."""
    if path.is_dir():
        names = {p.relative_to(path).as_posix(): p for p in path.rglob("*") if p.is_file()}
        names = {name: file for name, file in names.items() if not is_hidden(name)}
        check_size(sum(file.stat().st_size for file in names.values()))
        yield from ((name, file.read_bytes()) for name, file in names.items())
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
            yield from ((m.filename, archive.read(m)) for m in visible_members(archive))
    else:
        with tarfile.open(path) as tar:
            for item in tar:
                check_size(item.offset_data + item.size)
                if item.isfile() and not is_hidden(item.name) and (file := tar.extractfile(item)):
                    yield item.name, file.read()
