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
from sacin.files import read_json, replace, staged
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
_MARKER = ".sacin-run"
_RERUN = ".sacin-rerun"


class Stage(NamedTuple):
    """Artifacts go by their names in `LAYOUT`, and are parameters of `sacin.stages.<stage>.run`."""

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


def run_stage(name: str, folder: Path, settings: Settings, **arguments: Any) -> None:
    """Run one stage in `folder`. Its outputs appear whole, or not at all."""
    require_extra("train", "Training")
    started, stage = time.monotonic(), STAGES[name]
    paths = {key: folder / LAYOUT[key] for key in stage.inputs + stage.scratch}
    with ExitStack() as stack:
        paths |= {key: stack.enter_context(staged(folder / LAYOUT[key])) for key in stage.outputs}
        import_module(f"sacin.stages.{name}").run(**paths, **arguments, settings=settings)
    for key in stage.scratch:
        shutil.rmtree(paths[key], ignore_errors=True)
    log.info("%s took %.0f s", name, time.monotonic() - started)


def run_all(data: str, test: str | None, folder: Path, settings: Settings, store: Path) -> None:
    """`store` holds MLflow's database, unless there is a server."""
    require_extra("train", "Training")
    if is_remote(folder):
        raise SacinError("--out takes a local folder")
    _claim(folder)
    # A finished run stays whole until all that replaces it is.
    work = folder / _RERUN if (folder / LAYOUT["model"]).exists() else folder
    run_stage("ingest", work, settings, data=data, test=test)
    # DVC would keep the trained model past this fault, but this run would start over.
    labels = read_json(work / LAYOUT["splits"] / "summary.json")["labels"]
    if settings.calibrate.recall_budget and not labels:
        raise SacinError("calibrate.recall_budget needs labelled rows")
    check_recall_labels(settings.calibrate.recall_budget, list(labels))
    for name in list(STAGES)[1:-1]:
        run_stage(name, work, settings)
    if work != folder:
        (folder / LAYOUT["receipt"]).unlink(missing_ok=True)
        for name in LAYOUT.values():
            if (work / name).exists():
                replace(work / name, folder / name)
        shutil.rmtree(work)
    run_stage("publish", folder, settings, store=store)


def _claim(folder: Path) -> None:
    """Stages replace their outputs, so they must never find a user's files under those names."""
    if not (folder / _MARKER).exists():
        for name in LAYOUT.values():
            if (folder / name).exists():
                raise SacinError(
                    f"{folder / name} is not from `sacin run`, which would replace it: "
                    "choose another --out"
                )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
