"""Logging a finished run to MLflow."""

import logging
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import requires
from pathlib import Path
from typing import Any

import mlflow
from filelock import FileLock
from mlflow.entities import Metric
from mlflow.exceptions import MlflowException, RestException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array

from sacin.errors import SacinError
from sacin.runtime.addresses import store_address
from sacin.runtime.manifest import Manifest
from sacin.runtime.predictions import FIELDS

_PACKAGE = Path(__file__).parents[1]
_COLUMN_TYPES = {str: "string", float: "double", int: "long", bool: "boolean"}


@contextmanager
def connected(store: Path) -> Iterator[None]:
    """Connect to the server in MLFLOW_TRACKING_URI, or else to an SQLite database in `store`."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    server = os.environ.get("MLFLOW_TRACKING_URI")
    try:
        with ExitStack() as stack:
            if not server:
                store.mkdir(parents=True, exist_ok=True)
                # Processes that create one database at once crash.
                stack.enter_context(FileLock(store / "lock"))
                # MLflow copies the address there, where a later run would take it for the user's.
                stack.callback(mlflow.set_tracking_uri, None)  # type: ignore[arg-type]
            mlflow.set_tracking_uri(server or store_address(store))
            yield
    except MlflowException as error:
        raise SacinError(f"MLflow failed: {error}") from None


@contextmanager
def new_run(name: str, experiment: str, store: Path) -> Iterator[str]:
    """Start an MLflow run, and yield its id."""
    artifacts = None if os.environ.get("MLFLOW_TRACKING_URI") else store.resolve() / "artifacts"
    kind = {"mlflow.experimentKind": "custom_model_development"}  # opens on the table of runs
    with connected(store):
        if mlflow.get_experiment_by_name(experiment) is None:
            with suppress(RestException):  # a parallel task made it first; else the next line fails
                mlflow.create_experiment(
                    experiment, artifacts.as_uri() if artifacts else None, kind
                )
        chosen = mlflow.set_experiment(experiment).experiment_id
        os.environ.pop("MLFLOW_RUN_ID", None)  # a launcher's run, which start_run would take over
        with mlflow.start_run(experiment_id=chosen, run_name=name) as run:
            yield run.info.run_id


def log_origin(origin: dict[str, Any]) -> None:
    """Log the settings, data and code that made the model, with each `auto` resolved."""
    settled = {
        f"model.{name}": made.get("share", made["name"]) for name, made in origin["chains"].items()
    }
    settled["model.max_length"] = list(origin["chains"].values())[-1]["max_length"]
    # As one value, because a parameter's name cannot hold every label.
    budgets = "calibrate.recall_budget"
    params = {
        key: value for key, value in flatten(origin["settings"]) if not key.startswith(budgets)
    }
    params[budgets] = origin["settings"]["calibrate"]["recall_budget"]
    mlflow.log_params(params | settled | {"dataset": origin["data"]["name"]})
    mlflow.set_tags(
        {"data_sha256": origin["data"]["sha256"], "sacin_version": origin["code"]["sacin"]}
    )
    if origin["git_commit"]:
        mlflow.set_tag("mlflow.source.git.commit", origin["git_commit"])


def flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def log_figures(run_id: str, metrics: dict[str, Any], history: list[dict[str, float]]) -> None:
    """Log every number in `metrics`, and a curve for each figure of training."""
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
    """Log the model folder as a pyfunc model, and return its address."""
    kinds: dict[str, Any] = {name: _COLUMN_TYPES[kind] for name, kind in FIELDS.items()}
    if manifest.task.is_multi_label:
        kinds["label"] = Array(DataType.string)
    signature = ModelSignature(
        Schema([ColSpec("string", name) for name in manifest.text_columns]),
        Schema([ColSpec(kind, name) for name, kind in kinds.items()]),
        ParamSchema([ParamSpec("point", "string", manifest.default_point)]),
    )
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
