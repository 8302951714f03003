"""Fitting all of a model's operating points."""

import logging

from sacin.config import CalibrateSettings
from sacin.routing.calibration import Point, Promise, fit_paper_point
from sacin.routing.candidates import candidates
from sacin.routing.certificate import Evidence, certify
from sacin.routing.policies import full_depth
from sacin.routing.recording import ORIGINAL, Recording

log = logging.getLogger(__name__)


def fit_points(
    selection: Recording | None,
    calibration: Evidence,
    settings: CalibrateSettings,
    rule: str,
    adaptive: bool,
) -> dict[str, Point]:
    recording = calibration.recording
    promise = Promise(
        measure="disagreement" if calibration.truth is None else settings.measure,
        rows=recording.shape[0],
        baseline="the original" if ORIGINAL in recording.arrays else "full",
        **settings.model_dump(include={"budget", "confidence", "recall_budget"}),
    )
    points = {
        "paper": fit_paper_point(recording, settings, rule, adaptive),
        "fast": certify(candidates(selection) if selection else [], calibration, promise),
        "full": Point(policy=full_depth(recording.chains)),
    }
    for name, point in points.items():
        outcome = recording.replay(point.policy)
        shares = {step.route: outcome.share(step.route) for step in outcome.steps}
        points[name] = point.model_copy(update={"shares": shares})
        for warning in point.warnings:
            log.warning("point %s: %s", name, warning)
        if point.promise:
            log.info("%s", point.promise.in_words())
    return points
