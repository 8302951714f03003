"""Fit the operating points, which completes the model folder."""

import logging
import os
import shutil
import subprocess
from pathlib import Path

from sacin.config import Settings
from sacin.methods import design_of
from sacin.routing.calibration import fit_points
from sacin.routing.recording import Recording
from sacin.runtime.manifest import Manifest

log = logging.getLogger(__name__)

_IN_THE_MODEL = {"method", "seed", "backend", "data", "model", "train", "export", "calibrate"}


def run(exported: Path, logits: Path, model: Path, settings: Settings) -> None:
    manifest = Manifest.load(exported)
    recording = Recording.load(logits / "calibration.npz", manifest.chains)
    rule = design_of(settings).rule
    points = fit_points(recording, settings.calibrate, rule, settings.model.adaptive)
    for name, point in points.items():
        for warning in point.warnings:
            log.warning("point %s: %s", name, warning)

    origin = {
        "git_commit": _git_commit(),
        "settings": settings.model_dump(mode="json", include=_IN_THE_MODEL),
    }
    update = {
        "points": points,
        "default_point": settings.calibrate.default_point,
        "calibrated_on": settings.backend,
        "provenance": manifest.provenance | origin,
    }
    shutil.copytree(exported, model)
    manifest.model_copy(update=update).save(model)


def _git_commit() -> str | None:
    """Of the image that this runs in, or else of the working directory, if it has one."""
    if commit := os.environ.get("SACIN_GIT_COMMIT"):
        return commit
    if not shutil.which("git"):
        return None
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    return (
        subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    )
