"""Writing that leaves no half output, and the JSON files that stages exchange."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a temporary path, for a file or a folder, that becomes `target` on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial.{target.name}")
    _remove(partial)
    try:
        yield partial
        replace(partial, target)
    finally:
        _remove(partial)


def replace(source: Path, target: Path) -> None:
    replaced = target.with_name(f".replaced.{target.name}")
    _remove(replaced)
    if source.is_dir() and target.is_dir():  # a rename cannot overwrite a folder
        target.rename(replaced)
    source.replace(target)
    _remove(replaced)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def cached(name: str, fetch: Callable[[Path], object]) -> Path:
    """The file or folder `name` of the download cache, which `fetch` makes if it is not there."""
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
