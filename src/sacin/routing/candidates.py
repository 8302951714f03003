"""Candidates for the `fast` point, from safest to boldest. No label is needed.

For a price on differing from `full`, each head gets the threshold that makes compute plus that
price least. A head that does not pay is never read, and one that takes every row caps the depth.
Inner heads are blended with a tiny model in front, which errs on other rows than they do.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from sacin.routing.cascade import Step
from sacin.routing.correctness import differ, memberships
from sacin.routing.policies import Thresholds
from sacin.routing.recording import Recording
from sacin.routing.scores import blend, chance_of_others, log_softmax

# Of one answer that differs, in mean costs of `full`.
_PRICES = np.geomspace(300, 0.5, 48)
_HEAD_SURCHARGE = 4  # heads run in fp32, on matrices too small to be efficient
_ROUNDS = 3
_MAX_ROWS = 5000


class _Head(NamedTuple):
    """Each array has an entry for each row."""

    step: Step
    front_weight: float
    uncertainty: np.ndarray
    risk: np.ndarray  # the estimated chance that its answer is not `full`'s
    reading: np.ndarray  # the cost of reading it; for a model in front, of running that
    arriving: np.ndarray  # the cost of the backbone's layers up to it


def candidates(selection: Recording) -> list[Thresholds]:
    *heads, last = _heads(selection)
    unit = np.mean(last.arriving + last.reading)
    policies = [_best(heads, last, price * unit) for price in _PRICES]
    return [policy for index, policy in enumerate(policies) if policy not in policies[:index]]


def _heads(recording: Recording) -> list[_Head]:
    """Those before the enhancer, in order, on the first rows."""
    rows = slice(_MAX_ROWS)
    routes = dict.fromkeys(
        step.route for submodel in recording.submodels for step in submodel.steps
    )
    answers = {a.step.name: a for r in routes if r != "enhanced" for a in recording.answers(r)}
    full = answers[recording.submodels[-1].last_step.name].log_probs[rows].argmax(-1)
    tiny = next((answer.log_probs[rows] for answer in recording.answers("tiny")), None)
    heads = []
    for submodel in recording.submodels:
        tokens = recording.tokens(submodel)[rows]
        spent = submodel.embeddings.cost(tokens)
        for step in submodel.steps:
            spent = spent + step.block.cost(tokens)
            if step.head and step.name in answers:
                log_probs, weight, slope = answers[step.name].log_probs[rows], 0.0, 1.0
                if step.route == "exit" and tiny is not None:
                    weight, slope = _fit_blend(log_probs, tiny, full)
                    log_probs = log_softmax(blend(log_probs, tiny, weight))
                uncertainty = chance_of_others(log_probs)
                risk = _risk(uncertainty, differ(log_probs.argmax(-1), full), slope)
                reading = _HEAD_SURCHARGE * step.head.cost(tokens)
                in_front = submodel is not recording.submodels[-1]
                costs = (reading + spent, 0 * spent) if in_front else (reading, spent)
                heads.append(_Head(step, weight, uncertainty, risk, *costs))
    return heads


def _fit_blend(own: np.ndarray, front: np.ndarray, full: np.ndarray) -> tuple[float, float]:
    """The front's part in a logistic regression for `full`'s class, and the weights' sum.

    The blend itself has weights that sum to one, or it would be surer than either model.
    """
    width = own.shape[-1]
    both = np.stack([own, front], -1).reshape(-1, width, 2)
    wanted = memberships(full.ravel(), width)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probs, offset = special.log_softmax(both @ weights, -1), weights - [1, 0]
        gradient = np.einsum("rc,rcw->w", np.exp(log_probs) - wanted, both)
        return offset @ offset - np.sum(wanted * log_probs), 2 * offset + gradient

    bounds = [(1e-3, None), (0, None)]
    weights = optimize.minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=bounds).x
    return round(float(weights[1] / weights.sum()), 3), weights.sum()


def _risk(uncertainty: np.ndarray, differs: np.ndarray, likely_slope: float) -> np.ndarray:
    """Platt scaling, drawn towards a likely slope. Too few rows differ to use as they are."""
    log_odds = likely_slope * special.logit(uncertainty.clip(1e-12, 1 - 1e-12))

    def loss(fit: np.ndarray) -> float:
        logits = fit[0] * log_odds + fit[1]
        return np.sum(np.logaddexp(0, logits) - differs * logits) + np.sum((fit - [1, 0]) ** 2) / 2

    slope, bias = optimize.minimize(loss, [1.0, 0.0], bounds=[(0, None), (None, None)]).x
    return special.expit(slope * log_odds + bias)


def _best(heads: list[_Head], last: _Head, price: float) -> Thresholds:
    """Backward induction, repeated so that each head is fitted on the rows that reach it."""
    limits = np.zeros(len(heads))  # at zero, a head is not read
    for _ in range(_ROUNDS):
        stops = [head.uncertainty < limit for head, limit in zip(heads, limits, strict=True)]
        onward = last.arriving + last.reading
        for index, head in reversed(list(enumerate(heads))):
            reaches = ~np.any([np.zeros_like(stops[0]), *stops[:index]], axis=0)
            stopping = head.arriving + price * head.risk
            gains = (onward - stopping)[reaches]
            limits[index] = _limit(head.uncertainty[reaches], gains, head.reading[reaches].sum())
            if limits[index]:
                onward = head.reading + np.where(head.uncertainty < limits[index], stopping, onward)
    return _policy(heads, limits, last)


def _policy(heads: list[_Head], limits: np.ndarray, last: _Head) -> Thresholds:
    thresholds, weights = dict[str, float](), dict[str, float]()
    for head, limit in zip([*heads, last], [*limits, np.inf], strict=True):
        if limit and head.front_weight:
            weights[head.step.name] = head.front_weight
            thresholds.setdefault(heads[0].step.name, 0.0)  # read, even if no row stops there
        if limit == np.inf:
            break
        if limit:
            thresholds[head.step.name] = limit
    return Thresholds(thresholds=thresholds, last=head.step.name, front_weights=weights)


def _limit(uncertainty: np.ndarray, gains: np.ndarray, cost_of_reading: float) -> float:
    """The uncertainty under which stopping gains most; zero if that does not repay the reading."""
    order = np.argsort(uncertainty)
    totals = gains[order].cumsum()
    ends = np.flatnonzero(
        np.diff(uncertainty[order], append=np.inf)
    )  # rows of one uncertainty go together
    if not len(ends) or totals[ends].max() <= cost_of_reading:
        return 0.0
    best = ends[totals[ends].argmax()]
    return np.inf if best == len(order) - 1 else float(uncertainty[order[best : best + 2]].mean())
