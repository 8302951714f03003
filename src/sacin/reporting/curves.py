"""Families of policies from safe to bold, for plots and benchmarks. All replay: no model runs."""

from collections.abc import Sequence

import numpy as np

from sacin.routing.calibration import route_scores, unfitted
from sacin.routing.cascade import Route, reference_of
from sacin.routing.policies import SampleAdaptive, StopAt
from sacin.routing.recording import Recording
from sacin.routing.rules import RULES


def thresholds(
    recording: Recording, policy: SampleAdaptive, route: Route, shares: Sequence[float]
) -> np.ndarray:
    """Find thresholds that send these shares of the rows that reach `route` along it."""
    scores = route_scores(recording, policy, route)
    scores = scores[np.isfinite(scores)]
    return np.quantile(scores, shares) if len(scores) else np.array(shares)


def depth_sweep(recording: Recording, policy: SampleAdaptive, points: int) -> list[SampleAdaptive]:
    """Exit thresholds that reach from no exit to every row leaving at the first chance."""
    first = [answer for answer in recording.answers("exit") if policy.reads(answer.step)]
    thresholds = np.array([policy.exits.uncertainty(first[: n + 1]) for n in range(len(first))])
    thresholds = thresholds[np.isfinite(thresholds)]
    values = np.quantile(thresholds, np.linspace(0, 1, points) ** 1.5) if len(thresholds) else [0.0]
    return [policy.with_threshold("exit", float(value)) for value in values]


def every_rule(recording: Recording, window: int) -> dict[str, SampleAdaptive]:
    """Make a policy of each exit rule alone, with no model in front and no enhancer."""
    return {name: unfitted([reference_of(recording.submodels)], name, window) for name in RULES}


def fixed_depths(recording: Recording) -> list[StopAt]:
    heads = recording.answers("exit") + recording.answers("full")
    return [StopAt(layer=answer.step.layer) for answer in heads]
