"""Atomic writes, the download cache, and the JSON files that stages exchange."""

import glob
import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a temporary path, for a file or a folder, that becomes `target` on success.

    The path is in a folder of its own that only this user can open. An existing target keeps its
    permissions.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_partial_prefix(target), dir=target.parent) as scratch:
        partial, replaced = Path(scratch, target.name), Path(scratch, f"{target.name}~")
        yield partial
        copy_permissions(target, partial)
        try:
            if partial.is_dir() and target.is_dir():  # a rename cannot overwrite a folder
                target.rename(replaced)
            partial.replace(target)
        finally:
            if replaced.exists() and not target.exists():
                replaced.rename(target)


def remove_partials(target: Path) -> None:
    """Delete what killed processes were staging for a target that no other process is writing."""
    for path in target.parent.glob(f"{glob.escape(_partial_prefix(target))}*"):
        shutil.rmtree(path, ignore_errors=True)


def _partial_prefix(target: Path) -> str:
    return f".partial.{target.name}."


def copy_permissions(old: Path, new: Path) -> None:
    """Give `new` the mode, access list and group of the file or folder that it will replace."""
    if not old.exists() or old.is_dir() != new.is_dir():
        return
    shutil.copystat(old, new)
    os.utime(new)  # copystat copied the times too
    if (group := old.stat().st_gid) != new.stat().st_gid:
        try:
            os.chown(new, -1, group)
        except OSError:  # the rights that were the old group's must not pass to ours
            new.chmod(new.stat().st_mode & ~stat.S_IRWXG)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cached(name: str, fetch: Callable[[Path], object]) -> Path:
    """Return the path of `name` in the download cache, calling `fetch` if it is not there yet."""
    target = Path(os.environ.get("SACIN_CACHE") or platformdirs.user_cache_dir("sacin")) / name
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            fetch(Path(scratch, target.name))
            try:
                Path(scratch, target.name).rename(target)
            except OSError:
                if not target.exists():  # if it does, another process was quicker
                    raise
    return target


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")
