"""What an operating point gives on the test split, from recorded logits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sacin.reporting.statistics import (
    calibration_error,
    macro_f1,
    paired_difference,
    proportion,
    within_sampling_error,
)
from sacin.routing.calibration import Point
from sacin.routing.candidates import ValidationSet, candidates
from sacin.routing.certificate import CalibrationSet, certify
from sacin.routing.correctness import differ, memberships, row_scores
from sacin.routing.inference import Outcome
from sacin.routing.recording import Recording
from sacin.task import task_of

_BUDGETS = (0.005, 0.01, 0.02, 0.05)
SHARE_NAMES = {
    "tiny": "tiny_share",
    "student": "student_share",
    "small": "small_share",
    "exit": "exit_share",
    "enhanced": "enhance_share",
}


@dataclass(frozen=True)
class ScoredRows:
    """Each array has an entry for each row of `recording`."""

    recording: Recording
    truth: np.ndarray
    in_train: np.ndarray
    labels: list[str]  # the model's, then any others that are true
    baseline_correct: np.ndarray | None = None
    difficulty: np.ndarray | None = None


def point_metrics(point: Point, test: ScoredRows) -> dict[str, Any]:
    """Compute one operating point's entry in `metrics.json`."""
    outcome = test.recording.replay(point.policy)
    classes, novel = outcome.classes, ~test.in_train
    full_classes = test.recording.reference
    correct, full_correct = row_scores(classes, test.truth), row_scores(full_classes, test.truth)
    metrics = _quality(classes, test.truth)
    for route, name in SHARE_NAMES.items():
        metrics |= proportion(name, outcome.routes == route)
    metrics |= {
        "mean_layers": float(outcome.layers.mean()),
        "mean_flops": float(test.recording.flops(point.policy, outcome).mean()),
        "truncated_share": float(outcome.truncated.mean()),
        "calibration_error": _calibration_error(outcome.log_probs, test.truth),
        "against_full": paired_difference(correct, full_correct),
        "disagreement": float(differ(classes, full_classes).mean()),
        "not_in_train": _quality(classes[novel], test.truth[novel]) if novel.any() else None,
        "routes": {
            route: {
                **proportion("accuracy", correct[rows]),
                "mean_layers": float(outcome.layers[rows].mean()),
                "calibration_error": _calibration_error(outcome.log_probs[rows], test.truth[rows]),
                "against_full": paired_difference(correct[rows], full_correct[rows]),
                "rows": int(rows.sum()),
            }
            | ({} if test.difficulty is None else {"mean_difficulty": test.difficulty[rows].mean()})
            for route in dict.fromkeys(step.route for step in outcome.steps)
            if (rows := outcome.routes == route).any()
        },
        "trusts_enhancer": point.trusts_enhancer,
        "classes": _by_class(classes, full_classes, test),
    }
    if test.baseline_correct is not None:
        metrics["against_floor"] = paired_difference(correct, test.baseline_correct)
    if point.guarantee:
        metrics["promise"] = point.guarantee.in_words()
    return metrics | _targets(point, outcome)


def _by_class(classes: np.ndarray, full: np.ndarray, test: ScoredRows) -> list[dict[str, Any]]:
    """Score each class. The result is a list, because labels cannot be MLflow metric names."""
    columns = (memberships(each, len(test.labels)).T for each in (test.truth, classes, full))
    return [
        {
            "label": label,
            "rows": int(true.sum()),
            "recall": own[true].mean(),
            "precision": true[own].mean() if own.any() else None,
            "against_full": paired_difference(own[true], fulls[true]),
        }
        for label, true, own, fulls in zip(test.labels, *columns, strict=True)
        if true.any()
    ]


def _calibration_error(log_probs: np.ndarray, truth: np.ndarray) -> float:
    """Compute the calibration error; for multi-label data, over every label's choice."""
    truth = task_of(truth).known(truth, log_probs.shape[1])
    return calibration_error(np.exp(log_probs.max(-1)), log_probs.argmax(-1) == truth)


def other_budgets(
    fast: Point, validation: ValidationSet, calibration: CalibrationSet, test: ScoredRows
) -> list[dict[str, Any]]:
    """Certify `fast` for several budgets, and score each on the test split."""
    assert fast.guarantee is not None
    ordered, rows = candidates(validation, fast.guarantee.measure), []
    for budget in sorted({*_BUDGETS, fast.guarantee.budget}):
        point = certify(ordered, calibration, fast.guarantee.model_copy(update={"budget": budget}))
        figures = point_metrics(point, test)
        shown = ("accuracy", "against_full", "disagreement", "mean_layers", "mean_flops")
        rows.append({"budget": budget} | {key: figures[key] for key in shown})
    return rows


def _quality(predicted: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    accuracy = proportion("accuracy", row_scores(predicted, truth))
    return {**accuracy, **macro_f1(truth, predicted), "rows": len(truth)}


def _targets(point: Point, outcome: Outcome) -> dict[str, Any]:
    """Compare the routes' shares on test with their targets."""
    targets = {
        SHARE_NAMES[route]: {
            "range": [target.low, target.high],
            "calibration": target.share,
            "test_within_sampling_error": within_sampling_error(
                outcome.share(route), target.low, target.high, (target.rows, len(outcome.routes))
            ),
        }
        for route, target in point.targets.items()
    }
    return {"target_met": not point.warnings, "warnings": point.warnings, "targets": targets}
