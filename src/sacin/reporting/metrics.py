"""What an operating point gives on the test split, from recorded logits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sacin.reporting.statistics import (
    macro_f1,
    paired_difference,
    proportion,
    within_sampling_error,
)
from sacin.routing.calibration import Point
from sacin.routing.candidates import candidates
from sacin.routing.certificate import Evidence, certify
from sacin.routing.climb import Outcome
from sacin.routing.policies import full_depth
from sacin.routing.recording import Recording

_BUDGETS = (0.005, 0.01, 0.02, 0.05)
SHARE_NAMES = {
    "tiny": "tiny_share",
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
    floor_correct: np.ndarray
    difficulty: np.ndarray


def point_metrics(point: Point, test: ScoredRows) -> dict[str, Any]:
    outcome = test.recording.replay(point.policy)
    correct = outcome.classes == test.truth
    full_classes = test.recording.replay(full_depth(test.recording.chains)).classes
    full_correct = full_classes == test.truth
    novel = ~test.in_train
    metrics = _quality(outcome.classes, test.truth)
    for route, name in SHARE_NAMES.items():
        metrics |= proportion(name, outcome.routes == route)
    metrics |= {
        "mean_layers": float(outcome.layers.mean()),
        "mean_flops": float(test.recording.flops(point.policy, outcome).mean()),
        "truncated_share": float(outcome.truncated.mean()),
        "against_full": paired_difference(correct, full_correct),
        "disagreement": float(np.mean(outcome.classes != full_classes)),
        "against_floor": paired_difference(correct, test.floor_correct),
        "not_in_train": _quality(outcome.classes[novel], test.truth[novel])
        if novel.any()
        else None,
        "routes": {
            route: {
                **proportion("accuracy", correct[rows]),
                "mean_layers": float(outcome.layers[rows].mean()),
                "mean_difficulty": float(test.difficulty[rows].mean()),
                "against_full": paired_difference(correct[rows], full_correct[rows]),
                "rows": int(rows.sum()),
            }
            for route in dict.fromkeys(step.route for step in outcome.steps)
            if (rows := outcome.routes == route).any()
        },
    }
    if point.promise:
        metrics["promise"] = point.promise.in_words()
    return metrics | _targets(point, outcome)


def other_budgets(
    fast: Point, selection: Recording | None, calibration: Evidence, test: ScoredRows
) -> list[dict[str, Any]]:
    """What `fast` would give on test, were it certified for each of some budgets."""
    assert fast.promise is not None
    ordered, rows = candidates(selection) if selection else [], []
    for budget in sorted({*_BUDGETS, fast.promise.budget}):
        point = certify(ordered, calibration, fast.promise.model_copy(update={"budget": budget}))
        figures = point_metrics(point, test)
        shown = ("accuracy", "against_full", "disagreement", "mean_layers", "mean_flops")
        rows.append({"budget": budget} | {key: figures[key] for key in shown})
    return rows


def _quality(predicted: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    accuracy = proportion("accuracy", predicted == truth)
    return {**accuracy, **macro_f1(truth, predicted), "rows": len(truth)}


def _targets(point: Point, outcome: Outcome) -> dict[str, Any]:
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
