"""Fit the operating points, which completes the model folder."""

import os
import shutil
import subprocess
from pathlib import Path

from sacin.config import Settings
from sacin.methods import design_of
from sacin.routing.candidates import ValidationSet
from sacin.routing.certificate import CalibrationSet
from sacin.routing.points import fit_points
from sacin.runtime.manifest import Manifest
from sacin.stages.recorded import load_recorded


def run(splits: Path, exported: Path, logits: Path, model: Path, settings: Settings) -> None:
    manifest = Manifest.load(exported)
    dataset, recordings = load_recorded(splits, logits, manifest)
    truth = {split: dataset.classes(split) for split in recordings if dataset.label_columns}
    points = fit_points(
        ValidationSet(recordings.get("selection"), truth.get("selection")),
        CalibrationSet(recordings["calibration"], manifest.labels, truth.get("calibration")),
        settings.calibrate,
        design_of(settings).rule,
        settings.model.adaptive,
    )
    shutil.copytree(exported, model)
    manifest.calibrated(points, settings, {"git_commit": _git_commit()}).save(model)


def _git_commit() -> str | None:
    """Find the commit of the image that this runs in, or else of the working directory."""
    if commit := os.environ.get("SACIN_GIT_COMMIT"):
        return commit
    if not shutil.which("git"):
        return None
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    return (
        subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
    )
