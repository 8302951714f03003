"""Operating points, and fitting the paper's thresholds to target shares."""

import numpy as np
from pydantic import BaseModel

from sacin.config import CalibrateSettings
from sacin.routing.policies import FullDepth, Policy, SampleAdaptive
from sacin.routing.recording import Recording
from sacin.routing.scores import log_enhance_score


class Target(BaseModel, frozen=True):
    """A range for one route's share of all rows, and what the calibration rows gave."""

    low: float
    high: float
    share: float
    rows: int
    warning: str | None = None


class Point(BaseModel, frozen=True):
    policy: Policy
    targets: dict[str, Target] = {}  # by route

    @property
    def warnings(self) -> list[str]:
        return [target.warning for target in self.targets.values() if target.warning]


def fit_points(recording: Recording, settings: CalibrateSettings) -> dict[str, Point]:
    return {"paper": fit_paper_point(recording, settings), "full": Point(policy=FullDepth())}


def fit_paper_point(recording: Recording, settings: CalibrateSettings) -> Point:
    """T1 first, then T2 among the rows that do not exit. Each aims at the middle of its range."""
    (last,) = recording.answers("full")
    rows = len(last.log_probs)
    policy = SampleAdaptive(first_layer=max(1, last.step.layer // 2), window=settings.window)

    enhance_aim = sum(settings.enhance_share) / 2
    exit_aim = min(sum(settings.exit_share) / 2, 1 - enhance_aim)
    exit_scores = least_exit_scores(recording, policy)
    can_exit = exit_scores[np.isfinite(exit_scores)]
    exit_threshold = _threshold(can_exit, rows, settings.exit_share, exit_aim) or 0.0

    can_enhance = log_enhance_score(last.log_probs)[exit_scores >= exit_threshold]
    enhance_threshold = _threshold(can_enhance, rows, settings.enhance_share, enhance_aim)

    policy = policy.model_copy(
        update={"exit_threshold": exit_threshold, "enhance_threshold": enhance_threshold}
    )
    outcome = recording.replay(policy)
    too_shallow = (
        f"an encoder of {last.step.layer} layers has no inner layer at which a window of "
        f"{settings.window} heads is full"
    )
    too_few_left = f"only {len(can_enhance)} of {rows} rows reach the last layer"
    targets = {
        route: _target(route, outcome.share(route), bounds, rows, len(eligible), shortage)
        for route, bounds, eligible, shortage in [
            ("exit", settings.exit_share, can_exit, too_shallow),
            ("enhanced", settings.enhance_share, can_enhance, too_few_left),
        ]
    }
    return Point(policy=policy, targets=targets)


def least_exit_scores(recording: Recording, policy: SampleAdaptive) -> np.ndarray:
    """Each row's lowest t over the inner layers: it exits if and only if this is under T1."""
    answers = [answer for answer in recording.answers("exit") if policy.reads(answer.step)]
    least = np.full(recording.shape[0], np.inf)
    for seen in range(1, len(answers) + 1):
        least = np.minimum(least, policy.exit_score(answers[:seen]))
    return least


def _threshold(
    scores: np.ndarray, rows: int, bounds: tuple[float, float], aim: float
) -> float | None:
    """A cut that puts the best reachable share of `rows` under it; None if that share is zero."""
    values, counts = np.unique(scores, return_counts=True)
    shares = np.concatenate([[0], counts.cumsum()]) / rows
    outside = np.abs(shares - shares.clip(*bounds))
    taken = np.lexsort((np.abs(shares - aim), outside))[0]
    if taken == 0:
        return None
    below = values[taken - 1]
    above = values[taken] if taken < len(values) else below + 2
    # Half-way between two rows, so that rounding in the runtime moves neither.
    return float(max((below + above) / 2, np.nextafter(below, np.inf)))


def _target(
    route: str, share: float, bounds: tuple[float, float], rows: int, eligible: int, shortage: str
) -> Target:
    low, high = bounds
    if low <= share <= high:
        return Target(low=low, high=high, share=share, rows=rows)
    if eligible / rows < low:
        reason = shortage
    elif not any(low <= count / rows <= high for count in range(rows + 1)):
        reason = f"no whole number of the {rows} calibration rows is in that range"
    else:
        reason = "too many calibration rows have the same score for a threshold to part them"
    warning = f"the {route} share is {share:.1%}, outside {low:.1%} to {high:.1%}: {reason}"
    return Target(low=low, high=high, share=share, rows=rows, warning=warning)
