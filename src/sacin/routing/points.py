"""Fitting all of a model's operating points."""

import logging

from sacin.config import CalibrateSettings
from sacin.routing.calibration import Guarantee, Point, fit_paper_point
from sacin.routing.candidates import ValidationSet, candidates
from sacin.routing.certificate import CalibrationSet, certify
from sacin.routing.correctness import row_scores
from sacin.routing.policies import SampleAdaptive, full_depth
from sacin.routing.recording import ORIGINAL

log = logging.getLogger(__name__)


def fit_points(
    validation: ValidationSet,
    calibration: CalibrationSet,
    settings: CalibrateSettings,
    rule: str,
    adaptive: bool,
    trusted_enhancer: bool = True,
) -> dict[str, Point]:
    """Fit `paper`, `fast` and `full`.

    `trusted_enhancer` is an earlier verdict on the enhancer, which stands if there are no labels.
    """
    recording = calibration.recording
    guarantee = Guarantee(
        measure="disagreement" if calibration.truth is None else settings.measure,
        rows=recording.shape[0],
        baseline="the original" if ORIGINAL in recording.arrays else "full",
        **settings.model_dump(include={"budget", "confidence", "recall_budget"}),
    )
    paper = fit_paper_point(recording, settings, rule, adaptive)
    points = {
        "paper": _with_enhancer_judged(paper, calibration, trusted_enhancer) if adaptive else paper,
        "fast": certify(candidates(validation, guarantee.measure), calibration, guarantee),
        "full": Point(policy=full_depth(recording.submodels)),
    }
    for name, point in points.items():
        outcome = recording.replay(point.policy)
        shares = {step.route: outcome.share(step.route) for step in outcome.steps}
        points[name] = point.model_copy(update={"shares": shares})
        for warning in point.warnings:
            log.warning("point %s: %s", name, warning)
        if point.guarantee:
            log.info("%s", point.guarantee.in_words())
    return points


def _with_enhancer_judged(paper: Point, calibration: CalibrationSet, trusted: bool) -> Point:
    """Ignore the enhancer's answers if they lose accuracy on the calibration rows.

    An enhancer that saw few batches may have learned only a bias, and the wrong one.
    """
    if not isinstance(paper.policy, SampleAdaptive):
        return paper
    if (truth := calibration.truth) is not None:
        outcome = calibration.recording.replay(paper.policy)
        gains = row_scores(outcome.classes, truth) - row_scores(
            calibration.recording.reference, truth
        )
        trusted = bool(gains[outcome.routes == "enhanced"].sum() >= 0)
    policy = paper.policy.model_copy(update={"trusts_enhancer": trusted})
    return paper.model_copy(update={"policy": policy})
