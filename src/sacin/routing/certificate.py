"""The `fast` point: the boldest candidate that held-out rows certify, by Learn-then-Test."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from scipy import stats

from sacin.errors import SacinError
from sacin.routing.calibration import Guarantee, Point, check_recall_labels
from sacin.routing.correctness import differ, fixed_and_broken, memberships, row_scores
from sacin.routing.policies import Policy, full_depth
from sacin.routing.recording import Recording


def disagreement_p_value(differs: np.ndarray, budget: float) -> float:
    """Test "the disagreement rate is `budget` or more", by the exact binomial test."""
    return float(stats.binom.cdf(differs.sum(), len(differs), budget))


def loss_p_value(correct: np.ndarray, reference: np.ndarray, budget: float) -> float:
    """Test "accuracy is `budget` or more under the reference's", by Tango's score test."""
    rows, (fixed, broken) = len(correct), fixed_and_broken(correct, reference)
    # The likeliest share of fixed rows, were the loss exactly the budget, solves a quadratic.
    linear = budget * (2 * rows - broken + fixed) - broken - fixed
    root = math.sqrt(linear**2 + 8 * rows * fixed * budget * (1 - budget))
    fixed_share = (root - linear) / (4 * rows)
    spread = math.sqrt(rows * (2 * fixed_share + budget * (1 - budget)))
    return float(stats.norm.sf((fixed - broken + rows * budget) / spread))


def rows_needed(measure: str, budget: float, confidence: float) -> int:
    """Count the rows needed to certify even a candidate that never differs from `full`."""
    if measure == "disagreement":
        return math.ceil(math.log1p(-confidence) / math.log1p(-budget))
    return math.ceil(stats.norm.ppf(confidence) ** 2 * (1 - budget) / budget)


@dataclass(frozen=True)
class CalibrationSet:
    """Rows that had no part in training, or in choosing and ordering the candidates."""

    recording: Recording
    labels: Sequence[str]
    truth: np.ndarray | None  # as `row_scores` takes it

    def has(self, classes: np.ndarray | None, label: str) -> np.ndarray:
        if classes is None:
            raise SacinError("calibrate.recall_budget needs labelled rows")
        check_recall_labels([label], self.labels)
        return memberships(classes, len(self.labels))[:, self.labels.index(label)]


def certify(
    ordered: Sequence[Policy], calibration_set: CalibrationSet, guarantee: Guarantee
) -> Point:
    """Test the candidates in order, and return the cheapest of those before the first failure.

    Because testing stops there, the many tests need no correction.
    """
    recording, safest = calibration_set.recording, full_depth(calibration_set.recording.submodels)
    reference = recording.reference
    recall_rows = {
        label: calibration_set.has(calibration_set.truth, label)
        for label in guarantee.recall_budget
    }

    def holds(policy: Policy) -> bool:
        classes = recording.replay(policy).classes
        truth = calibration_set.truth
        p_values = [
            loss_p_value(
                calibration_set.has(classes, label)[rows],
                calibration_set.has(reference, label)[rows],
                guarantee.recall_budget[label],
            )
            for label, rows in recall_rows.items()
        ]
        if truth is None or guarantee.measure == "disagreement":
            p_values.append(disagreement_p_value(differ(classes, reference), guarantee.budget))
        else:
            p_values.append(
                loss_p_value(
                    row_scores(classes, truth), row_scores(reference, truth), guarantee.budget
                )
            )
        return max(p_values) <= 1 - guarantee.confidence

    # With so few rows, a lucky run of fixes could pass a test that is only approximate.
    shortfall = _too_few_rows(guarantee, {name: int(r.sum()) for name, r in recall_rows.items()})
    if not shortfall and not holds(safest):
        shortfall = (
            f"even that is not certified against {guarantee.baseline} on {guarantee.rows:,} "
            "rows. Give more texts, or raise export.min_agreement or calibrate.budget"
        )
    passed = [] if shortfall else list(takewhile(holds, ordered))
    # All that passed keep the guarantee together, so choosing among them costs nothing.
    policy = min([safest, *passed], key=recording.time)
    if policy == safest and not shortfall:
        shortfall = f"nothing cheaper passed on {guarantee.rows:,} calibration rows"
    return Point(policy=policy, guarantee=guarantee.model_copy(update={"shortfall": shortfall}))


def _too_few_rows(guarantee: Guarantee, class_rows: Mapping[str, int]) -> str | None:
    """Say which budget has too few calibration rows, if any has."""
    needed = rows_needed(guarantee.measure, guarantee.budget, guarantee.confidence)
    if guarantee.rows < needed:
        return f"its budget needs at least {needed:,} calibration rows, and has {guarantee.rows:,}"
    for label, budget in guarantee.recall_budget.items():
        if class_rows[label] < (needed := rows_needed("accuracy", budget, guarantee.confidence)):
            return (
                f"the recall budget of '{label}' needs at least {needed:,} calibration rows of "
                f"that class, and has {class_rows[label]:,}"
            )
    return None
