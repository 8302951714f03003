"""Log to MLflow from the other stages' outputs, so that a run is whole when they are cached."""

import logging
import os
from pathlib import Path
from typing import Any

import mlflow
import numpy as np

from sacin.config import Settings
from sacin.data.dataset import Dataset
from sacin.files import read_json, write_json
from sacin.reporting import tracking
from sacin.reporting.gate import Challenger
from sacin.reporting.registry import promote
from sacin.routing.correctness import row_scores
from sacin.routing.recording import Recording
from sacin.runtime.manifest import Manifest
from sacin.stages.recorded import load_recorded

log = logging.getLogger(__name__)


def run(
    splits: Path,
    history: Path,
    logits: Path,
    model: Path,
    metrics: Path,
    plots: Path,
    report: Path,
    receipt: Path,
    store: Path,
    settings: Settings,
) -> None:
    manifest, results = Manifest.load(model), read_json(metrics)
    name = f"{results['dataset']} {results['method']} {os.environ.get('DVC_EXP_NAME', '')}".strip()
    with tracking.new_run(name, settings.publish.experiment, store) as run_id:
        tracking.log_origin(manifest.provenance)
        tracking.log_figures(run_id, results, read_json(history))
        for artifact in (metrics, report, plots):
            mlflow.log_artifact(str(artifact))
        outcome: dict[str, Any] = {
            "run_id": run_id,
            "model_uri": tracking.log_model(model, manifest),
        }

        if settings.publish.promote:
            dataset, recordings = load_recorded(splits, logits, manifest)
            challenger = _challenger(dataset, recordings["test"], manifest, results)
            keys = dataset.splits["test"]["key"].tolist()
            outcome["registry"] = promote(challenger, keys, outcome["model_uri"], settings)
            _announce(outcome["registry"])
    write_json(receipt, outcome)


def _challenger(
    dataset: Dataset, recording: Recording, manifest: Manifest, results: dict[str, Any]
) -> Challenger:
    """Collect what the gate needs to know of this run's default point."""
    classes = recording.replay(manifest.points[manifest.default_point].policy).classes
    return Challenger(
        manifest,
        results,
        dataset.texts("test"),
        truth=np.array(dataset.splits["test"]["label"].tolist()),
        row_scores=row_scores(classes, dataset.classes("test")),
        in_train=dataset.occurs_in_train("test"),
    )


def _announce(decision: dict[str, Any]) -> None:
    reasons = "; ".join(decision["failures"])
    mlflow.set_tags({"gate": "failed", "gate_reasons": reasons} if reasons else {"gate": "passed"})
    if reasons:
        log.info("not the champion of %s: %s", decision["name"], reasons)
    else:
        log.info("models:/%s@champion is now version %s", decision["name"], decision["version"])
