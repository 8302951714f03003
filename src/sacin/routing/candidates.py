"""Candidates for the `fast` point, from cautious to aggressive.

Each candidate minimises compute + λ × disagreement with `full`, for one of 48 values of λ. It
chooses how deep each model in front runs, which heads are read, and each head's threshold.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from sacin.config import Measure
from sacin.routing.cascade import Submodel, in_front, reference_of
from sacin.routing.policies import Thresholds
from sacin.routing.recording import Recording
from sacin.routing.risk import HeadRisk, head_risks

# λ: the price of one answer that differs, in mean costs of `full`. A lower one would leave
# nearly all rows to the n-gram model, which suffers most when traffic drifts.
_PRICES = np.geomspace(300, 0.5, 48)
_ROUNDS = 3
_MAX_ROWS = 5000


class _Exit(NamedTuple):
    """A head on one path through the cascade. Each array has an entry for each row."""

    head: HeadRisk
    reading: np.ndarray  # the cost of the head
    arriving: np.ndarray  # the cost of all the blocks up to it


class ValidationSet(NamedTuple):
    """The rows on which candidates are fitted."""

    recording: Recording | None  # None if there are no such rows
    truth: np.ndarray | None = None


def candidates(validation: ValidationSet, measure: Measure) -> list[Thresholds]:
    """Fit the candidates. For a budget on accuracy, blends aim to be right as well as to agree."""
    if validation.recording is None:
        return []
    recording, truth = validation.recording.first(_MAX_ROWS), None
    if validation.truth is not None and measure == "accuracy":
        truth = validation.truth[:_MAX_ROWS]
    fronts, reference = in_front(recording.submodels), reference_of(recording.submodels)
    tiny = next((submodel for submodel in fronts if submodel.is_tiny), None)
    heads = head_risks(recording, tiny, truth)
    whole = _exits(recording, heads, [(reference, reference.last_step.layer)])[-1]
    prices = _PRICES * np.mean(whole.arriving + whole.reading)

    best: list[tuple[float, Thresholds | None]] = [(np.inf, None)] * len(prices)
    for depths in product(*map(_depths, fronts)):
        path = [leg for leg in zip(fronts, depths, strict=True) if leg[1] is not None]
        exits = _exits(recording, heads, [*path, (reference, reference.last_step.layer)])
        for index, (total, limits) in enumerate(zip(*_best_limits(exits, prices), strict=True)):
            if total < best[index][0]:
                best[index] = total, _policy(exits, limits)
    policies = [policy for _, policy in best if policy]
    return [policy for index, policy in enumerate(policies) if policy not in policies[:index]]


def _depths(front: Submodel) -> list[int | None]:
    """The layers after which a model in front can pass rows on. None skips the model.

    A tiny model is never skipped, because the later heads' risks are those of blends with it.
    """
    return [*[None] * (not front.is_tiny), *(step.layer for step in front.steps if step.head)]


def _exits(
    recording: Recording, heads: dict[str, HeadRisk], path: list[tuple[Submodel, int | None]]
) -> list[_Exit]:
    """The heads that a row passes when each submodel of `path` runs to the given layer."""
    exits, spent = [], np.zeros(recording.shape[0])
    for submodel, depth in path:
        for step in submodel.steps:
            if depth is not None and step.layer <= depth:
                block, head = recording.times[step.name]
                spent = spent + block
                exits += [_Exit(heads[step.name], head, spent)] if step.head else []
    return exits


def _best_limits(exits: list[_Exit], prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find each price's least total cost, and the thresholds (prices, exits) that give it.

    This is backward induction, repeated so that each head is fitted on the rows that reach it.
    A head is not read if its threshold is zero, and stops every row if it is infinite.
    """
    limits = np.zeros((len(prices), len(exits)))
    limits[:, -1] = np.inf
    for _ in range(_ROUNDS):
        reaches = [np.ones((len(prices), len(exits[0].reading)), bool)]
        for index, each in enumerate(exits[:-1]):
            reaches.append(reaches[-1] & (each.head.uncertainty >= limits[:, index, None]))
        onward = exits[-1].arriving + exits[-1].reading
        for index, (head, reading, arriving) in reversed(list(enumerate(exits[:-1]))):
            stopping = arriving + prices[:, None] * head.risk
            limit = _limits(head, (onward - stopping) * reaches[index], reaches[index] @ reading)
            if_read = reading + np.where(head.uncertainty < limit[:, None], stopping, onward)
            limits[:, index], onward = limit, np.where(limit[:, None] > 0, if_read, onward)
    return np.broadcast_to(onward, reaches[0].shape).sum(1), limits


def _limits(head: HeadRisk, gains: np.ndarray, cost_of_reading: np.ndarray) -> np.ndarray:
    """Find each price's most gainful threshold, or zero if none repays reading the head."""
    ascending = head.uncertainty[head.order]
    ends = np.flatnonzero(np.diff(ascending, append=np.inf))  # rows that tie stop together
    totals = gains[:, head.order].cumsum(1)[:, ends]
    halfway = (ascending + np.append(ascending[1:], np.inf))[ends] / 2
    limits = np.where(totals[:, -1] >= totals.max(1), np.inf, halfway[totals.argmax(1)])
    return np.where(totals.max(1) > cost_of_reading, limits, 0.0)


def _policy(exits: list[_Exit], limits: np.ndarray) -> Thresholds:
    """Turn one price's thresholds into a policy."""
    last = int(np.isinf(limits).argmax())
    read = [
        (each.head, limit) for each, limit in zip(exits, limits[: last + 1], strict=False) if limit
    ]
    weights = {head.step.name: head.front_weight for head, _ in read if head.front_weight}
    # The tiny model runs for the blends, even if no row stops there.
    thresholds = {exits[0].head.step.name: 0.0} if weights else {}
    thresholds |= {head.step.name: float(limit) for head, limit in read[:-1]}
    return Thresholds(thresholds=thresholds, last=read[-1][0].step.name, front_weights=weights)
