"""Fit the operating points, which completes the model folder."""

import logging
import shutil
import subprocess
from pathlib import Path

from sacin.config import Settings
from sacin.routing.calibration import fit_points
from sacin.routing.recording import Recording
from sacin.runtime.manifest import Manifest

log = logging.getLogger(__name__)

_NOT_IN_THE_MODEL = {"datasets", "threads", "device", "publish"}


def run(exported: Path, logits: Path, model: Path, settings: Settings) -> None:
    manifest = Manifest.load(exported)
    recording = Recording.load(logits / "calibration.npz", manifest.chains)
    points = fit_points(recording, settings.calibrate)
    for name, point in points.items():
        for warning in point.warnings:
            log.warning("point %s: %s", name, warning)

    origin = {
        "git_commit": _git_commit(),
        "settings": settings.model_dump(mode="json", exclude=_NOT_IN_THE_MODEL),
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
    """Of the working directory, if it is in a repository."""
    if not shutil.which("git"):
        return None
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    return (
        subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    )
