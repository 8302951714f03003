"""Log to MLflow from the other stages' outputs, so that a run is whole when they are cached."""

import logging
import os
from pathlib import Path

import mlflow
from mlflow.exceptions import MlflowException

from sacin.config import Settings
from sacin.errors import SacinError
from sacin.files import read_json, write_json
from sacin.reporting import tracking
from sacin.runtime.manifest import Manifest


def run(
    trained: Path,
    model: Path,
    metrics: Path,
    plots: Path,
    report: Path,
    receipt: Path,
    store: Path,
    settings: Settings,
) -> None:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    manifest, results = Manifest.load(model), read_json(metrics)
    origin, name = manifest.provenance, results["dataset"]
    params = dict(tracking.flatten(origin["settings"])) | {
        "dataset": name,
        "model.backbone": origin["backbone"],
        "model.max_length": origin["max_length"],
    }
    tags = {"data_sha256": origin["data"]["sha256"], "sacin_version": origin["code"]["sacin"]}
    if origin["git_commit"]:
        tags["mlflow.source.git.commit"] = origin["git_commit"]
    try:
        with mlflow.start_run(
            experiment_id=tracking.open_experiment(settings.publish.experiment, store),
            run_name=f"{name} {os.environ.get('DVC_EXP_NAME', '')}".strip(),
            tags=tags,
        ) as active:
            mlflow.log_params(params)
            tracking.log_figures(active.info.run_id, results, read_json(trained / "history.json"))
            for artifact in (metrics, report, plots):
                mlflow.log_artifact(str(artifact))
            model_uri = tracking.log_model(model, manifest)
    except MlflowException as error:
        raise SacinError(
            f"the model is in {model}, but MLflow did not take the run: {error}"
        ) from None
    write_json(receipt, {"run_id": active.info.run_id, "model_uri": model_uri})
