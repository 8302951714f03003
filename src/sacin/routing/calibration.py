"""Operating points, and fitting thresholds to target shares."""

from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import BaseModel

from sacin.config import CalibrateSettings, Measure
from sacin.errors import SacinError
from sacin.routing.cascade import ENCODER_ROUTES, Route, Submodel, all_steps, in_front, reference_of
from sacin.routing.policies import Policy, SampleAdaptive, full_depth
from sacin.routing.recording import Recording
from sacin.routing.rules import exit_rule
from sacin.routing.scores import chance_of_others, log_enhance_score
from sacin.stored import STORED, stored_as


class Target(BaseModel, frozen=True):
    """A range for one route's share of all rows, and what the calibration rows gave."""

    low: float
    high: float
    share: float
    rows: int
    warning: str | None = None


class Guarantee(BaseModel, frozen=True):
    """What a point may lose against a baseline, on rows drawn like those that certified it."""

    measure: Measure
    budget: float
    confidence: float
    recall_budget: dict[str, float]
    rows: int
    baseline: str = "full"
    shortfall: str | None = None  # why the point is no cheaper than `full`

    def in_words(self) -> str:
        """State the guarantee in a sentence, or why `fast` is no cheaper than `full`."""
        if self.shortfall:
            return f"The fast point equals full: {self.shortfall}."
        claims = [f"differs from {self.baseline} on at most {100 * self.budget:g}% of rows"]
        if self.measure == "accuracy":
            claims = [
                f"loses at most {_in_points(self.budget)} of accuracy against {self.baseline}"
            ]
        for label, budget in self.recall_budget.items():
            claims.append(f"loses at most {_in_points(budget)} of the recall of '{label}'")
        return (
            f"At {100 * self.confidence:g}% confidence, the fast point {' and '.join(claims)}, on "
            f"rows drawn like the {self.rows:,} that certified it."
        )


def check_recall_labels(named: Iterable[str], labels: Sequence[str]) -> None:
    for label in named:
        if label not in labels:
            known = ", ".join(map(repr, labels[:20]))
            raise SacinError(f"calibrate.recall_budget names '{label}', and the labels are {known}")


def _in_points(share: float) -> str:
    return f"{100 * share:g} point{'' if share == 0.01 else 's'}"


class Point(BaseModel, frozen=True):
    """An operating point: its policy, and what calibration found for it."""

    model_config = STORED

    policy: Policy
    targets: dict[str, Target] = {}  # by route
    guarantee: Guarantee | None = stored_as("promise", default=None)
    shares: dict[str, float] = {}  # of the calibration rows, by route

    @property
    def trusts_enhancer(self) -> bool:
        return not isinstance(self.policy, SampleAdaptive) or self.policy.trusts_enhancer

    @property
    def warnings(self) -> list[str]:
        return [target.warning for target in self.targets.values() if target.warning]


def fit_paper_point(
    recording: Recording, settings: CalibrateSettings, rule: str = "window", adaptive: bool = True
) -> Point:
    """Fit the `paper` point, which sends a target share of the rows along each route."""
    policy = unfitted(recording.submodels, rule, settings.window)
    if not (routes := chosen_routes(recording.submodels, policy)):
        return Point(policy=full_depth(recording.submodels))
    if not adaptive:
        above_every_score = recording.shape[1] + 1.0
        return Point(policy=policy.with_threshold("enhanced", above_every_score))
    return fit_shares(recording, policy, _ranges(routes, settings))


def unfitted(submodels: Sequence[Submodel], rule: str, window: int) -> SampleAdaptive:
    """The `paper` policy with no thresholds yet, so that it stops no row early.

    It leaves out the n-gram model and the student, which no published method has.
    """
    published = [each for each in in_front(submodels) if each.kind in ("projection", "encoder")]
    fronts = {submodel.last_step.route: 0.0 for submodel in published}
    if rule == "none":
        return SampleAdaptive(front_thresholds=fronts, exit_rule=None)
    first_layer = exit_rule(rule, window).first_layer(reference_of(submodels).last_step.layer)
    return SampleAdaptive(
        front_thresholds=fronts, exit_rule=rule, first_layer=first_layer, window=window
    )


def chosen_routes(submodels: Sequence[Submodel], policy: SampleAdaptive) -> list[Route]:
    """List the routes that a threshold decides, in the order in which a row meets them."""
    routes = list(policy.front_thresholds)
    if policy.exit_rule:
        routes.append("exit")
    if any(step.route == "enhanced" for step in all_steps(submodels)):
        routes.append("enhanced")
    return routes


def route_scores(recording: Recording, policy: SampleAdaptive, route: Route) -> np.ndarray:
    """Score each row. One that reaches `route` takes it if its score is under the threshold."""
    if route not in ENCODER_ROUTES:
        return chance_of_others(recording.answers(route)[0].log_probs)
    if route == "enhanced":
        return log_enhance_score(recording.answers("full")[0].log_probs)
    answers = [answer for answer in recording.answers("exit") if policy.reads(answer.step)]
    least = np.full(recording.shape[0], np.inf)
    for seen in range(1, len(answers) + 1):
        least = np.minimum(least, policy.exits.uncertainty(answers[:seen]))
    return least


def fit_shares(
    recording: Recording, policy: SampleAdaptive, ranges: dict[Route, tuple[float, float]]
) -> Point:
    """Fit each threshold in turn to the middle of its range, on the rows still running."""
    rows = recording.shape[0]
    aims = {route: sum(bounds) / 2 for route, bounds in ranges.items()}
    running, targets = np.ones(rows, bool), {}
    for route, bounds in ranges.items():
        scores = route_scores(recording, policy, route)
        eligible = scores[running & np.isfinite(scores)]
        aim = min(aims.pop(route), running.mean() - sum(aims.values()))
        threshold = _threshold(eligible, rows, bounds, aim)
        policy = policy.with_threshold(route, threshold)
        taken = running & (scores < (-np.inf if threshold is None else threshold))
        shortage = f"only {running.sum()} of {rows} rows get as far"
        if len(eligible) < running.sum():
            depth = reference_of(recording.submodels).last_step.layer
            shortage = f"an encoder of {depth} layers has too few inner heads for this rule"
        targets[str(route)] = _target(route, taken.mean(), bounds, rows, len(eligible), shortage)
        running &= ~taken
    return Point(policy=policy, targets=targets)


def _ranges(routes: list[Route], settings: CalibrateSettings) -> dict[Route, tuple[float, float]]:
    """Give each route its target range. The models in front split `front_share` equally."""
    fronts = max(1, sum(route not in ENCODER_ROUTES for route in routes))
    low, high = settings.front_share
    own = {"exit": settings.exit_share, "enhanced": settings.enhance_share}
    return {route: own.get(route, (low / fronts, high / fronts)) for route in routes}


def _threshold(
    scores: np.ndarray, rows: int, bounds: tuple[float, float], aim: float
) -> float | None:
    """Find the cut with the best reachable share of `rows` under it, or None if that is zero."""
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
    """Record a route's share, with the reason if it is outside its range."""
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
