"""How likely each head is to differ from `full`, alone or blended with a tiny model in front.

A blend helps because the tiny model errs on other rows than a Transformer does.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from sacin.routing.cascade import Step, Submodel, all_steps, reference_of
from sacin.routing.correctness import differ, memberships
from sacin.routing.recording import Recording
from sacin.routing.scores import blend, chance_of_others, log_softmax
from sacin.task import task_of


class HeadRisk(NamedTuple):
    """Each array has an entry for each row."""

    step: Step
    front_weight: float
    uncertainty: np.ndarray
    order: np.ndarray  # the rows, from least to most uncertain
    risk: np.ndarray  # the estimated chance that its answer is not `full`'s


def head_risks(
    recording: Recording, tiny: Submodel | None, truth: np.ndarray | None
) -> dict[str, HeadRisk]:
    """Fit each head before the enhancer. Those between `tiny` and the last are blended."""
    last = reference_of(recording.submodels).last_step
    full = recording.answer(last).log_probs.argmax(-1)
    front = tiny and recording.answer(tiny.last_step)
    heads = {}
    for step in all_steps(recording.submodels):
        if step.head and not step.corrects:
            log_probs, weight, slope = recording.answer(step).log_probs, 0.0, 1.0
            if front and step not in (front.step, last):
                weight, slope = _fit_blend(log_probs, front.log_probs, full, truth)
                log_probs = log_softmax(blend(log_probs, front.log_probs, weight))
            uncertainty = chance_of_others(log_probs)
            risk = _risk(uncertainty, differ(log_probs.argmax(-1), full), slope)
            heads[step.name] = HeadRisk(step, weight, uncertainty, np.argsort(uncertainty), risk)
    return heads


def _fit_blend(
    own: np.ndarray, front: np.ndarray, full: np.ndarray, truth: np.ndarray | None
) -> tuple[float, float]:
    """Fit a logistic regression on both answers. Returns the front's share, and the weights' sum.

    Its target is `full`'s class, averaged with the true one if there is one. The blend itself has
    weights that sum to one, or it would be surer than either model.
    """
    width = own.shape[-1]
    both = np.stack([own, front], -1).reshape(-1, width, 2)
    wanted = memberships(full.ravel(), width).astype(float)
    if truth is not None:
        wanted += memberships(task_of(truth).known(truth, own.shape[1]).ravel(), width)
    wanted /= wanted.sum(1, keepdims=True)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probs, offset = special.log_softmax(both @ weights, -1), weights - [1, 0]
        gradient = np.einsum("rc,rcw->w", np.exp(log_probs) - wanted, both)
        return offset @ offset - np.sum(wanted * log_probs), 2 * offset + gradient

    bounds = [(1e-3, None), (0, None)]
    weights = optimize.minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=bounds).x
    return round(float(weights[1] / weights.sum()), 3), weights.sum()


def _risk(uncertainty: np.ndarray, differs: np.ndarray, likely_slope: float) -> np.ndarray:
    """Estimate each row's chance of differing, by Platt scaling.

    Few rows differ, so the fit is drawn towards a likely slope.
    """
    log_odds = likely_slope * special.logit(uncertainty.clip(1e-12, 1 - 1e-12))

    def loss(fit: np.ndarray) -> float:
        logits = fit[0] * log_odds + fit[1]
        return np.sum(np.logaddexp(0, logits) - differs * logits) + np.sum((fit - [1, 0]) ** 2) / 2

    slope, bias = optimize.minimize(loss, [1.0, 0.0], bounds=[(0, None), (None, None)]).x
    return special.expit(slope * log_odds + bias)
