"""`sacin calibrate`: fitting a finished model's points again, on new rows."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from sacin.config import Settings
from sacin.data.dataset import texts_of
from sacin.data.labels import check_known, distinct_labels
from sacin.data.splits import hashed_uniform, text_key
from sacin.data.trained_on import was_trained_on
from sacin.errors import SacinError
from sacin.files import staged
from sacin.methods import check_method, design_of
from sacin.params import changed
from sacin.routing.candidates import ValidationSet
from sacin.routing.certificate import CalibrationSet
from sacin.routing.points import fit_points
from sacin.runtime.addresses import model_folder
from sacin.runtime.classifier import load_as_configured
from sacin.runtime.manifest import Manifest
from sacin.runtime.reference import recorder
from sacin.stages.new_rows import read_new_rows
from sacin.stages.upgrade import copy_model
from sacin.storage import is_remote

log = logging.getLogger(__name__)

# These choose the candidates, and the rest certify them.
_SELECTION_SHARE, _MAX_SELECTION_ROWS = 0.25, 2000
_MAX_ROWS = 20_000  # unless data.max_calibration_rows is set; more would buy little speed


def recalibrate(model: str, data: str, out: Path, given: Settings) -> None:
    """Write a copy of `model` to `out`, with its operating points fitted on the rows of `data`."""
    source = model_folder(model)
    _require_empty(out)
    if out.resolve().is_relative_to(source.resolve()):
        raise SacinError("--out must not be inside the model's folder")
    manifest = Manifest.load(source)
    settings = _inherited(manifest, given)
    corpus = read_new_rows(data, manifest, given.data, needs_labels=False)
    rows = corpus.parts["test"]
    rows = _unseen(rows if corpus.label_columns else rows.drop(columns="label"), source, given)

    draws = hashed_uniform(rows["key"], "recalibration")  # copies of a text stay together
    selects = draws < min(_SELECTION_SHARE, _MAX_SELECTION_ROWS / len(rows))
    selection, calibration = rows[selects], rows[~selects]
    if calibration.empty:
        raise SacinError(f"{data} has too few rows to calibrate on")
    truth = _classes(rows, manifest)
    truths = (None, None) if truth is None else (truth[selects], truth[~selects])
    log.info("%d rows choose the thresholds, and %d certify them", len(selection), len(calibration))
    origin = {"calibrated_on": {"name": Path(data).name, "rows": len(rows)}}
    with staged(out.resolve()) as folder:
        manifest = copy_model(source, folder)
        record = recorder(load_as_configured(folder, settings), folder, settings)
        points = fit_points(
            ValidationSet(record(texts_of(selection)) if len(selection) else None, truths[0]),
            CalibrationSet(record(texts_of(calibration)), manifest.labels, truths[1]),
            settings.calibrate,
            design_of(settings).rule,
            settings.model.adaptive,
            all(point.trusts_enhancer for point in manifest.points.values()),
        )
        manifest.calibrated(points, settings, origin).save(folder)
        _require_empty(out)  # again, because calibrating takes minutes


def _require_empty(out: Path) -> None:
    if is_remote(out) or (out.exists() and (out.is_file() or any(out.iterdir()))):
        raise SacinError(f"--out must be a new or empty local folder, and {out} is not")


def _inherited(manifest: Manifest, given: Settings) -> Settings:
    """Return the model's own settings, overridden by the calibration settings that were given."""
    stored = Settings.model_validate(manifest.provenance.get("settings", {}))
    named = given.model_dump(include={"backend", "threads", "device"}, exclude_unset=True)
    for key in given.calibrate.model_fields_set:
        named[f"calibrate.{key}"] = getattr(given.calibrate, key)
    settings = changed(stored, named)
    check_method(settings)
    return settings


def _unseen(rows: pd.DataFrame, model: Path, settings: Settings) -> pd.DataFrame:
    """Keep a sample of the usable rows that the model did not train on."""
    rows = rows.assign(key=[text_key(text) for text in texts_of(rows)])
    unwanted = {
        "no text": rows.filter(like="text").eq("").all(axis=1).to_numpy(),
        "the model trained on them": was_trained_on(model, rows["key"]),
    }
    if "label" in rows:
        unwanted["no label"] = (rows["label"] == "").to_numpy()
    for reason, which in unwanted.items():
        if which.any():
            log.info("%d rows left out: %s", which.sum(), reason)
    rows = rows[~np.any(list(unwanted.values()), axis=0)]
    if rows.empty:
        raise SacinError("no rows are left to calibrate on")
    cap = settings.data.max_calibration_rows or _MAX_ROWS
    if len(rows) > cap:
        log.info("%d rows left out: over data.max_calibration_rows", len(rows) - cap)
    return rows.sample(min(cap, len(rows)), random_state=0)


def _classes(rows: pd.DataFrame, manifest: Manifest) -> np.ndarray | None:
    """Encode the rows' labels as the model's classes, if there are labels."""
    if "label" not in rows:
        log.info(
            "no column is plainly the label (data.label_column): the budget is on disagreement"
        )
        return None
    cells, labels = rows["label"].tolist(), manifest.labels
    # Every point gets such a row wrong, so it would only make the guarantee look easier to keep.
    check_known(distinct_labels(cells, manifest.task), labels)
    return manifest.task.encode(cells, labels)
