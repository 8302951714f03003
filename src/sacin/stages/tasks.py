"""Running stages as Kubeflow tasks, where each artifact has a path of its own."""

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from sacin import storage
from sacin.config import Settings
from sacin.data.catalog import catalog
from sacin.errors import SacinError, is_for_the_user, log_to_standard_error, one_line
from sacin.runtime.addresses import LOCAL_STORE
from sacin.stages.graph import LAYOUT, STAGES, run_stage

_PACKAGE = Path(__file__).parents[1]
_S3_PREFIX, _POD_PREFIX = "AWS_", "SACIN_"


def pod_variable(key: str) -> str:
    """Name the variable that carries a secret's key into a pod.

    Kubeflow's launcher shares the pod's environment, and would send its own artifacts wherever our
    `AWS_` variables point. So they travel under another name, and `as_task` restores them.
    """
    return _POD_PREFIX + key if key.startswith(_S3_PREFIX) else key


@contextmanager
def as_task() -> Iterator[None]:
    """Set up a task's S3 variables and logging, and report the user's errors in one line."""
    for name, value in list(os.environ.items()):
        if name.startswith(pod_variable(_S3_PREFIX)):
            os.environ[name.removeprefix(_POD_PREFIX)] = value
    log_to_standard_error()
    try:
        yield
    except Exception as error:
        if not is_for_the_user(error):
            raise
        sys.exit(one_line(error))


@as_task()
def run_task(name: str, settings: str, data: str | None = None, **artifacts: Any) -> None:
    """Lay the input artifacts out as a run's folder, run the stage, and hand its outputs over."""
    stage = STAGES[name]
    arguments: dict[str, dict[str, Any]] = {
        "ingest": {"data": data, "test": None},
        "publish": {"store": LOCAL_STORE},
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for key in stage.inputs:
            source = Path(artifacts[key].path)
            if not source.exists():
                raise SacinError(f"the input '{key}' is missing: the task that makes it failed")
            copy = shutil.copytree if source.is_dir() else shutil.copy  # MLflow refuses links
            copy(source, folder / LAYOUT[key])
        run_stage(name, folder, Settings.model_validate_json(settings), **arguments.get(name, {}))
        for key in stage.outputs:
            shutil.move(folder / LAYOUT[key], fresh(artifacts[key].path))


def fresh(path: str) -> Path:
    """Prepare an output's path, removing what an earlier attempt left there."""
    shutil.rmtree(path, ignore_errors=True)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


@as_task()
def identify(data: str, settings: str) -> str:
    """Hash what can change under the same name: the data, stored encoders, and the image."""
    values = Settings.model_validate_json(settings)
    mirror, named = values.data.mirror, [values.model.backbone, values.model.small]
    sources = [name for name in named if name and (storage.is_remote(name) or Path(name).is_dir())]
    sources += [values.data.unlabelled] if values.data.unlabelled else []
    if data not in catalog():
        sources.append(data)
    elif mirror:
        folder = storage.join(mirror, catalog()[data].folder)
        sources += [folder] if storage.is_remote(folder) or Path(folder).is_dir() else []
    code = sorted(p for p in _PACKAGE.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
    packages = sorted({f"{package.name}=={package.version}" for package in distributions()})
    versions = [storage.version(source) for source in [*sources, *map(str, code)]]
    return hashlib.sha256(repr([versions, packages]).encode()).hexdigest()
