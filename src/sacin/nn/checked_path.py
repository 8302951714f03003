"""Reading a model's files, each checked against the hash that `model.json` has for it."""

import hashlib
import mmap
import os
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from sacin.errors import SacinError


@dataclass(frozen=True)
class CheckedPath:
    """Stands in for the `Path` of a file or folder inside the model folder `root`.

    It has no `__fspath__`, so that no library can open the file and skip the check.
    """

    root: Path
    hashes: Mapping[str, str]
    name: str = ""  # relative to `root`, with forward slashes

    def __truediv__(self, child: str) -> Self:
        return replace(self, name=f"{self.name}/{child}".removeprefix("/"))

    def __str__(self) -> str:
        return str(self.root / self.name)

    def exists(self) -> bool:
        """Whether the model was saved with this file, whatever is on the disk now."""
        return self.name in self.hashes

    def read_bytes(self) -> bytes:
        return self.checked((self.root / self.name).read_bytes())

    def checked(self, data: bytes) -> bytes:
        """Return `data` if it is this file's content."""
        if content_hash(data) != self.hashes.get(self.name):
            raise SacinError(
                f"{self} is damaged, or is from another model: it does not match its hash in "
                "model.json. Copy the model folder again"
            )
        return data


ModelPath = Path | CheckedPath


class HeldFile:
    """A file that is checked now and read later. It stays open, so its folder can be replaced."""

    def __init__(self, path: ModelPath) -> None:
        self.path, self._descriptor = path, os.open(str(path), os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        if isinstance(path, CheckedPath):
            path.read_bytes()

    def read_bytes(self) -> bytes:
        # Through a map, because forked processes would share the position of a read.
        with mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ) as content:
            data = content[:]
        return self.path.checked(data) if isinstance(self.path, CheckedPath) else data


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
