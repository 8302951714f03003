"""The stages in order, what each reads and writes, and where that lies in a run's folder."""

import logging
import shutil
import time
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from sacin.config import Settings
from sacin.errors import SacinError, require_extra
from sacin.files import read_json, remove_partials, staged
from sacin.routing.calibration import check_recall_labels
from sacin.storage import is_remote

log = logging.getLogger(__name__)

LAYOUT = {
    "splits": "splits",
    "validation": "validation.json",
    "profile": "profile",
    "checkpoints": ".sacin-checkpoints",
    "trained": "trained",
    "history": "history.json",
    "exported": "exported",
    "logits": "logits",
    "model": "model",
    "metrics": "metrics.json",
    "plots": "plots",
    "report": "report.html",
    "review": "review.csv",
    "receipt": "mlflow.json",
}


class Stage(NamedTuple):
    """What a stage reads and writes: keys of `LAYOUT`, and parameters of its module's `run`."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    settings: tuple[str, ...]  # the keys whose change makes it run again
    scratch: tuple[str, ...] = ()  # outlives a kill, so it is no output: DVC deletes those first


STAGES = {
    "ingest": Stage((), ("splits",), ("data",)),
    "validate": Stage(("splits",), ("validation",), ()),
    "profile": Stage(("splits", "validation"), ("profile",), ("method", "model", "train")),
    "train": Stage(
        ("splits", "profile"),
        ("trained", "history"),
        ("method", "seed", "model", "train"),
        ("checkpoints",),
    ),
    "export": Stage(("splits", "trained"), ("exported",), ("export",)),
    "record": Stage(("splits", "exported"), ("logits",), ("backend",)),
    "calibrate": Stage(
        ("splits", "exported", "logits"),
        ("model",),
        # It writes into the model all the settings that made it.
        ("method", "seed", "backend", "data", "model", "train", "export", "calibrate"),
    ),
    "evaluate": Stage(
        ("splits", "validation", "profile", "logits", "model"),
        ("metrics", "plots", "report", "review"),
        ("backend", "threads"),
    ),
    "publish": Stage(
        ("splits", "history", "logits", "model", "metrics", "plots", "report"),
        ("receipt",),
        ("backend", "publish"),
    ),
}


def run_stage(
    name: str, folder: Path, settings: Settings, into: Path | None = None, **arguments: Any
) -> None:
    """Run one stage on `folder`. Its outputs appear there, or in `into`, whole or not at all."""
    require_extra("train", "Training")
    started, stage = time.monotonic(), STAGES[name]
    paths = {key: folder / LAYOUT[key] for key in stage.inputs + stage.scratch}
    with ExitStack() as stack:
        for key in stage.outputs:
            target = (into or folder) / LAYOUT[key]
            remove_partials(target)
            paths[key] = stack.enter_context(staged(target))
        import_module(f"sacin.stages.{name}").run(**paths, **arguments, settings=settings)
    for key in stage.scratch:
        shutil.rmtree(paths[key], ignore_errors=True)
    log.info("%s took %.0f s", name, time.monotonic() - started)


def run_all(data: str, test: str | None, folder: Path, settings: Settings, store: Path) -> None:
    """Run every stage into `folder`. `store` holds MLflow's database, unless there is a server."""
    require_extra("train", "Training")
    from sacin.stages.run_folder import RunFolder  # needs that extra

    if is_remote(folder):
        raise SacinError("--out takes a local folder")
    out = RunFolder(folder, [LAYOUT[key] for stage in STAGES.values() for key in stage.outputs])
    inputs = [data, test, settings.data.unlabelled, settings.model.backbone, settings.model.small]
    with out.claimed(name for name in inputs if name):
        with out.building() as work:
            run_stage("ingest", work, settings, data=data, test=test)
            _check_recall_budget(work, settings)
            for name in list(STAGES)[1:-1]:
                run_stage(name, work, settings)
        with out.building() as work:  # apart, so that an unreachable MLflow costs no model
            run_stage("publish", folder, settings, into=work, store=store)


def _check_recall_budget(folder: Path, settings: Settings) -> None:
    """Check its labels now. Calibration does too, but by then the training would be wasted."""
    labels = read_json(folder / LAYOUT["splits"] / "summary.json")["labels"]
    if settings.calibrate.recall_budget and not labels:
        raise SacinError("calibrate.recall_budget needs labelled rows")
    check_recall_labels(settings.calibrate.recall_budget, list(labels))
