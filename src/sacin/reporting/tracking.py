"""Logging a finished run to MLflow."""

import os
import time
import warnings
from collections.abc import Iterator
from importlib.metadata import requires
from pathlib import Path
from typing import Any

import mlflow
from filelock import FileLock
from mlflow.entities import Metric
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from sacin.runtime.classifier import FIELDS
from sacin.runtime.manifest import Manifest

_PACKAGE = Path(__file__).parents[1]
_COLUMN_TYPES = {str: "string", float: "double", int: "long", bool: "boolean"}


def open_experiment(name: str, store: Path) -> str:
    """On the server in MLFLOW_TRACKING_URI, or else in an SQLite database in `store`."""
    if os.environ.get("MLFLOW_TRACKING_URI"):
        return mlflow.set_experiment(name).experiment_id
    store = store.resolve()
    store.mkdir(parents=True, exist_ok=True)
    with FileLock(store / "lock"):  # processes that create one database at once crash
        mlflow.set_tracking_uri(f"sqlite:///{(store / 'mlflow.db').as_posix()}")
        # MLflow copies the address there, where a later run would take it for the user's.
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        if mlflow.get_experiment_by_name(name) is None:
            kind = {"mlflow.experimentKind": "custom_model_development"}  # opens on the runs table
            mlflow.create_experiment(name, (store / "artifacts").as_uri(), kind)
        return mlflow.set_experiment(name).experiment_id


def flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def log_figures(run_id: str, metrics: dict[str, Any], history: list[dict[str, float]]) -> None:
    """Every number in `metrics`, and a curve for each figure of training."""
    figures = [
        (f"train.{name}", value, step)
        for step, entry in enumerate(history)
        for name, value in entry.items()
    ]
    for name, value in flatten(metrics):
        name = name.removeprefix("points.")
        if name.endswith("_interval"):
            stem = name.removesuffix("_interval")
            figures += [(f"{stem}_low", value[0], 0), (f"{stem}_high", value[1], 0)]
        elif isinstance(value, int | float):
            figures.append((name, value, 0))
    now = int(time.time() * 1000)
    batch = [Metric(name, float(value), now, step) for name, value, step in figures]
    mlflow.MlflowClient().log_batch(run_id, batch)


def log_model(folder: Path, manifest: Manifest) -> str:
    signature = ModelSignature(
        Schema([ColSpec("string", name) for name in manifest.text_columns]),
        Schema([ColSpec(_COLUMN_TYPES[kind], name) for name, kind in FIELDS.items()]),
        ParamSchema([ParamSpec("point", "string", manifest.default_point)]),
    )
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    # MLflow asks for an input example, which would be a row's text.
    warnings.filterwarnings("ignore", ".*input example was not provided")
    return mlflow.pyfunc.log_model(
        name="model",
        python_model=str(Path(__file__).with_name("pyfunc.py")),
        artifacts={"model": str(folder)},
        signature=signature,
        # sacin travels with the model, because no package index has it.
        code_paths=[str(_PACKAGE)],
        pip_requirements=[r for r in requires("sacin") or [] if "extra ==" not in r] + ["pandas"],
    ).model_uri
