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
    """Some rows on their way through one submodel."""

    rows: np.ndarray  # positions in the whole input of the rows still running
    truncated: np.ndarray  # for the rows that it started with

    def advance(self, step: Step) -> None: ...
    def read(self, step: Step) -> HeadOutput: ...
    def keep(self, running: np.ndarray) -> None: ...
    def release(self) -> None: ...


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
    """Run rows through the submodels in order, until `policy` has stopped each.

    `shape` is that of all rows' logits. `batches` groups the given rows for a submodel.
    `run_each` is a `map`, and may use threads, because each batch writes only its own rows.
    """
    rows, steps = shape[0], all_steps(submodels)
    layers = np.array([step.layer for step in steps])
    outcome = Outcome(steps, layers, np.full(rows, -1), np.empty(shape), np.zeros(rows, bool))
    first_step = 0
    for submodel in submodels:
        own = range(first_step, first_step + len(steps_run(policy, submodel)))
        first_step += len(submodel.steps)
        if own:
            if len(waiting := (outcome.stopped_at < 0).nonzero()[0]):
                run = partial(_run_submodel, own, submodel.is_tiny, policy, outcome, callback)
                list(run_each(run, batches(submodel, waiting)))
            layers[first_step:] += steps[own[-1]].layer
    return outcome


def steps_run(policy: Policy, submodel: Submodel) -> Sequence[Step]:
    """The submodel's steps up to the last head that `policy` reads. Later ones never run."""
    count = len(submodel.steps)
    while count and not policy.reads(submodel.steps[count - 1]):
        count -= 1
    return submodel.steps[:count]


def _run_submodel(
    steps: range,
    is_tiny: bool,
    policy: Policy,
    outcome: Outcome,
    callback: Callback | None,
    batch: Batch,
) -> None:
    """Run a batch through these steps, and write each row that stops into `outcome`."""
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
        if is_tiny:  # kept for later steps to blend with
            outcome.log_probs[batch.rows] = answers[-1].log_probs
        if callback:
            callback(batch.rows, answers)
        stops = policy.stops(answers) | (index == len(outcome.steps) - 1)
        if stops.any():
            outcome.stopped_at[batch.rows[stops]] = index
            outcome.log_probs[batch.rows[stops]] = policy.verdict(answers)[stops]
            if stops.all() or index == steps[-1]:
                break
            answers = [answer.take(~stops) for answer in answers]
            batch.keep(~stops)
    batch.release()


def _answer(step: Step, output: HeadOutput, earlier: Sequence[Answer]) -> Answer:
    logits, scalar = output
    if step.corrects:
        logits = logits + next(a.log_probs for a in earlier if a.step.name == step.corrects)
    return Answer(step, log_softmax(logits), scalar)
