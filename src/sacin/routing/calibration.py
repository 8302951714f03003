"""Operating points, and fitting thresholds to target shares."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from sacin.config import CalibrateSettings
from sacin.routing.ladder import FRONT_ROUTES, Chain, Route, all_steps
from sacin.routing.policies import Policy, SampleAdaptive, full_depth
from sacin.routing.recording import Recording
from sacin.routing.rules import exit_rule
from sacin.routing.scores import chance_of_others, log_enhance_score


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


def fit_points(
    recording: Recording, settings: CalibrateSettings, rule: str, adaptive: bool = True
) -> dict[str, Point]:
    full = Point(policy=full_depth(recording.chains))
    policy = unfitted(recording.chains, rule, settings.window)
    if not (routes := chosen_routes(recording.chains, policy)):
        return {"paper": full, "full": full}
    if not adaptive:
        above_every_score = recording.shape[1] + 1.0
        paper = Point(policy=policy.with_threshold("enhanced", above_every_score))
    else:
        paper = fit_shares(recording, policy, _ranges(routes, settings))
    return {"paper": paper, "full": full}


def unfitted(chains: Sequence[Chain], rule: str, window: int) -> SampleAdaptive:
    """It reads every model in front and the heads that `rule` needs, and stops no row early."""
    fronts = {chain.last_step.route: 0.0 for chain in chains[:-1]}
    if rule == "none":
        return SampleAdaptive(front_thresholds=fronts, exit_rule=None)
    first_layer = exit_rule(rule, window).first_layer(chains[-1].last_step.layer)
    return SampleAdaptive(
        front_thresholds=fronts, exit_rule=rule, first_layer=first_layer, window=window
    )


def chosen_routes(chains: Sequence[Chain], policy: SampleAdaptive) -> list[Route]:
    """Those that a threshold decides, in the order in which a row meets them."""
    routes = list(policy.front_thresholds)
    if policy.exit_rule:
        routes.append("exit")
    if any(step.route == "enhanced" for step in all_steps(chains)):
        routes.append("enhanced")
    return routes


def route_scores(recording: Recording, policy: SampleAdaptive, route: Route) -> np.ndarray:
    """A row that gets as far takes `route` if and only if its score is under the threshold."""
    if route in FRONT_ROUTES:
        return chance_of_others(recording.answers(route)[0].log_probs)
    if route == "enhanced":
        return log_enhance_score(recording.answers("full")[0].log_probs)
    answers = [answer for answer in recording.answers("exit") if policy.reads(answer.step)]
    least = np.full(recording.shape[0], np.inf)
    for seen in range(1, len(answers) + 1):
        least = np.minimum(least, policy.exits.doubt(answers[:seen]))
    return least


def fit_shares(
    recording: Recording, policy: SampleAdaptive, ranges: dict[Route, tuple[float, float]]
) -> Point:
    """Each threshold in turn, among the rows still running. Each aims at its range's middle."""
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
            depth = recording.chains[-1].last_step.layer
            shortage = f"an encoder of {depth} layers has too few inner heads for this rule"
        targets[str(route)] = _target(route, taken.mean(), bounds, rows, len(eligible), shortage)
        running &= ~taken
    return Point(policy=policy, targets=targets)


def _ranges(routes: list[Route], settings: CalibrateSettings) -> dict[Route, tuple[float, float]]:
    """The models in front have equal parts of their share."""
    fronts = max(1, sum(route in FRONT_ROUTES for route in routes))
    low, high = settings.front_share
    own = {"exit": settings.exit_share, "enhanced": settings.enhance_share}
    return {route: own.get(route, (low / fronts, high / fronts)) for route in routes}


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
