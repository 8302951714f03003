"""The folder of `sacin run --out`: one run at a time, and only sacin's own files are replaced.

A run is built in a hidden folder and moved into place when it is complete. The file `.sacin-run`
holds the hash of everything that was moved in, which tells sacin's files from the user's.
"""

import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path

from filelock import FileLock, Timeout

from sacin.errors import SacinError
from sacin.files import copy_permissions, read_json, sha256, write_json

log = logging.getLogger(__name__)

_RECORD = ".sacin-run"
_LOCK = ".sacin-lock"
_WORK = ".sacin-work"  # a run in progress
_READY = ".sacin-ready"  # a complete run that is being moved into place


class RunFolder:
    """`outputs` are the names that a run writes, in the order in which they are made."""

    def __init__(self, path: Path, outputs: Sequence[str]) -> None:
        self.path, self.outputs = path, outputs

    @contextmanager
    def claimed(self, inputs: Iterable[str]) -> Iterator[None]:
        """Lock the folder, and check that a run with these inputs would destroy nothing."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise SacinError(
                f"another run is writing to {self.path}: wait for it, or choose another --out"
            ) from None
        with held:
            self._move_into_place()  # in case the last run was killed while it did so
            self._refuse_to_replace(inputs)
            yield

    @contextmanager
    def building(self) -> Iterator[Path]:
        """Yield a private folder. On success, the outputs in it replace the previous ones.

        On failure it stays, so that the next run can resume from its checkpoints.
        """
        work = self.path / _WORK
        work.mkdir(mode=0o700, exist_ok=True)
        yield work
        contents, replaced = _contents(work, self.outputs), self._replaced_by(work)
        kept = {k: v for k, v in self._recorded().items() if k.split("/")[0] not in replaced}
        write_json(work / _RECORD, kept | contents)
        for name in contents:
            copy_permissions(self.path / name, work / name)
        work.rename(self.path / _READY)
        self._move_into_place()

    def _refuse_to_replace(self, inputs: Iterable[str]) -> None:
        """Stop the run if it would replace an input, or a file that sacin did not write."""
        for source in inputs:
            path = Path(source).expanduser().resolve()
            if any(path.is_relative_to(self.path.resolve() / name) for name in self.outputs):
                raise SacinError(
                    f"this run would replace its own input, {source}: move it, or choose "
                    "another --out"
                )
        if (self.path / _RECORD).exists() and not self._recorded():
            return  # the first release recorded no hashes, so its whole run will be set aside
        if names := self._not_ours(self.path):
            raise SacinError(
                f"{self.path / names[0]} is not as `sacin run` left it, and this run would "
                "replace it: move it, or choose another --out"
            )

    def _move_into_place(self) -> None:
        """Move all old outputs out, then the new ones in, so that two runs never lie side by side.

        After a kill at any step, calling this again completes the move.
        """
        ready = self.path / _READY
        if not ready.exists():
            return
        names = self._replaced_by(ready)
        old = Path(tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%d-"), dir=self.path))
        for name in reversed(names):
            if os.path.lexists(self.path / name):
                (self.path / name).rename(old / name)
        for name in names:
            if (ready / name).exists():
                (ready / name).rename(self.path / name)
        if self._not_ours(old):
            log.warning("the previous run may hold changes of yours, so it is kept in %s", old)
        else:
            shutil.rmtree(old)
        if (ready / _RECORD).exists():
            (ready / _RECORD).replace(self.path / _RECORD)
        shutil.rmtree(ready)

    def _replaced_by(self, new: Path) -> list[str]:
        """List the first output in `new` and all the later ones, which it makes out of date."""
        return list(dropwhile(lambda name: not (new / name).exists(), self.outputs))

    def _recorded(self) -> dict[str, str]:
        try:
            return dict(read_json(self.path / _RECORD))
        except (FileNotFoundError, ValueError, TypeError):
            return {}

    def _not_ours(self, folder: Path) -> list[str]:
        """List the paths under the outputs' names that sacin did not write, or that changed."""
        return sorted(dict(_contents(folder, self.outputs).items() - self._recorded().items()))


def _contents(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """Map each path under `names` to its hash, or to its kind if it is not a plain file."""
    found = {}
    for name in names:
        path = folder / name
        if path.is_symlink():
            found[name] = "link"
        elif path.is_dir():
            found[name] = "folder" if os.access(path, os.W_OK) else "read-only folder"
            found |= _contents(folder, (f"{name}/{child.name}" for child in path.iterdir()))
        elif path.exists():
            found[name] = sha256(path) if path.is_file() else "other"
    return found
