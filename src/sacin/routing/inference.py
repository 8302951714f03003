"""The one inference loop. Serving runs it on live heads, and calibration on recorded ones."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from sacin.routing.cascade import Answer, Step, Submodel, all_steps
from sacin.routing.policies import Policy
from sacin.routing.scores import blend, log_softmax

HeadOutput = tuple[np.ndarray, np.ndarray | None]  # logits, and perhaps a scalar
# Is told of each head that is read: the rows, and their answers so far on that submodel.
Callback = Callable[[np.ndarray, Sequence[Answer]], None]


class Batch(Protocol):
    """Some rows on their way up one submodel."""

    rows: np.ndarray  # positions in the whole input of the rows still running
    truncated: np.ndarray  # for the rows that it started with

    def advance(self, step: Step) -> None: ...
    def read(self, step: Step) -> HeadOutput: ...
    def keep(self, running: np.ndarray) -> None: ...


@dataclass(frozen=True)
class Outcome:
    """Where each row stopped, and with what answer."""

    steps: list[Step]  # the whole cascade
    layers_by_step: np.ndarray  # run by a row that stops there, with the submodels before its own
    stopped_at: np.ndarray  # index into `steps`
    log_probs: np.ndarray
    truncated: np.ndarray

    @property
    def classes(self) -> np.ndarray:
        return self.log_probs.argmax(-1)

    @property
    def routes(self) -> np.ndarray:
        return np.array([step.route for step in self.steps])[self.stopped_at]

    @property
    def layers(self) -> np.ndarray:
        return self.layers_by_step[self.stopped_at]

    def share(self, route: str) -> float:
        return float(np.mean(self.routes == route))


def run_cascade(
    submodels: Sequence[Submodel],
    policy: Policy,
    shape: tuple[int, ...],
    batches: Callable[[Submodel, np.ndarray], Sequence[Batch]],
    run_each: Callable[..., Iterable[None]] = map,
    callback: Callback | None = None,
) -> Outcome:
    """`shape` is that of all rows' logits. Rows that a submodel does not settle go on to the next.

    `batches` groups the given rows for a submodel. `run_each` is a `map`, and may use threads,
    because each batch writes only its own rows.
    """
    rows, steps = shape[0], all_steps(submodels)
    layers = np.array([step.layer for step in steps])
    outcome = Outcome(steps, layers, np.full(rows, -1), np.empty(shape), np.zeros(rows, bool))
    first_step = 0
    for submodel in submodels:
        own = range(first_step, first_step + len(submodel.steps))
        first_step = own.stop
        if takes(policy, submodel):
            waiting = np.flatnonzero(outcome.stopped_at < 0)
            work = batches(submodel, waiting) if len(waiting) else []
            list(run_each(partial(_run_submodel, own, policy, outcome, callback), work))
            layers[own.stop :] += submodel.steps[-1].layer
    return outcome


def takes(policy: Policy, submodel: Submodel) -> bool:
    """A submodel none of whose heads would be read never runs."""
    return any(map(policy.reads, submodel.steps))


def _run_submodel(
    steps: range, policy: Policy, outcome: Outcome, callback: Callback | None, batch: Batch
) -> None:
    outcome.truncated[batch.rows] = batch.truncated
    answers: list[Answer] = []
    for index in steps:
        step = outcome.steps[index]
        batch.advance(step)
        if not policy.reads(step):
            continue
        logits, scalar = batch.read(step)
        if weight := policy.front_weight(step):
            logits = blend(logits, outcome.log_probs[batch.rows], weight)
        answers.append(_answer(step, (logits, scalar), answers))
        if step.route == "tiny":  # kept for later steps to blend with
            outcome.log_probs[batch.rows] = answers[-1].log_probs
        if callback:
            callback(batch.rows, answers)
        stops = policy.stops(answers) | (index == len(outcome.steps) - 1)
        if stops.any():
            outcome.stopped_at[batch.rows[stops]] = index
            outcome.log_probs[batch.rows[stops]] = policy.verdict(answers)[stops]
            if stops.all():
                break
            answers = [answer.take(~stops) for answer in answers]
            batch.keep(~stops)
    batch.keep(np.zeros(len(batch.rows), bool))  # frees the hidden state


def _answer(step: Step, output: HeadOutput, earlier: Sequence[Answer]) -> Answer:
    logits, scalar = output
    if step.corrects:
        logits = logits + next(a.log_probs for a in earlier if a.step.name == step.corrects)
    return Answer(step, log_softmax(logits), scalar)
