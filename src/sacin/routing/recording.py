"""Every head's output on every row, so that any policy can be replayed with no model run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from sacin.routing.cascade import Answer, Step, Submodel, all_steps
from sacin.routing.inference import HeadOutput, Outcome, run_cascade, steps_run
from sacin.routing.policies import Policy, full_depth
from sacin.routing.scores import log_softmax

ORIGINAL = "original"  # the classes that a kept checkpoint gives in fp32
_HEAD_SURCHARGE = 4  # heads run in fp32, on matrices too small to be efficient


class StepCost(NamedTuple):
    """For each row. The first block's cost includes the embeddings'."""

    block: np.ndarray
    head: np.ndarray


@dataclass(frozen=True)
class Recording:
    """`arrays` has logits.<step>, scalar.<step>, tokens.<submodel> and truncated.<submodel>.

    For a step that drops tokens, kept.<step> has the number that each row keeps.
    """

    submodels: Sequence[Submodel]
    arrays: dict[str, np.ndarray]

    @classmethod
    def load(cls, path: Path, submodels: Sequence[Submodel]) -> Self:
        with np.load(path, allow_pickle=False) as arrays:
            return cls(submodels, dict(arrays))

    def save(self, path: Path) -> None:
        np.savez(path, allow_pickle=False, **self.arrays)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.arrays[f"logits.{self.submodels[0].last_step.name}"].shape

    @cached_property
    def reference(self) -> np.ndarray:
        """The classes that guarantees are measured against."""
        if ORIGINAL in self.arrays:
            return self.arrays[ORIGINAL]
        return self.replay(full_depth(self.submodels)).classes

    def tokens(self, submodel: Submodel) -> np.ndarray:
        return self.arrays[f"tokens.{submodel.name}"]

    def first(self, rows: int) -> Self:
        return type(self)(self.submodels, {name: a[:rows] for name, a in self.arrays.items()})

    def answer(self, step: Step) -> Answer:
        """Give what a head, other than the enhancer's, said of all rows."""
        log_probs = log_softmax(self.arrays[f"logits.{step.name}"])
        return Answer(step, log_probs, self.arrays.get(f"scalar.{step.name}"))

    def answers(self, route: str) -> list[Answer]:
        return [self.answer(s) for s in all_steps(self.submodels) if s.route == route and s.head]

    def replay(self, policy: Policy) -> Outcome:
        return run_cascade(
            self.submodels,
            policy,
            self.shape,
            lambda submodel, rows: [_Replayed(self, submodel, rows)],
        )

    def flops(self, policy: Policy, outcome: Outcome) -> np.ndarray:
        """Count each row's FLOPs: every block up to where it stopped, and the heads read."""
        return self._spent(self._flops, policy, outcome)

    def time(self, policy: Policy) -> float:
        """Estimate a mean row's time, as FLOPs of a large matrix product that take as long."""
        return self._spent(self.times, policy, self.replay(policy)).mean()

    @cached_property
    def _flops(self) -> dict[str, StepCost]:
        return self._costs(as_time=False)

    @cached_property
    def times(self) -> dict[str, StepCost]:
        """Each step's estimated time, in the unit of `time`."""
        return self._costs(as_time=True)

    def _costs(self, as_time: bool) -> dict[str, StepCost]:
        """Compute each step's cost, from the tokens that really reached it."""
        costs = {}
        for submodel in self.submodels:
            tokens = self.tokens(submodel)
            for step in submodel.steps:
                kept = self.arrays.get(f"kept.{step.name}", tokens)
                parts = [step.block, *[submodel.embeddings] * (step is submodel.steps[0])]
                block = sum(part.cost(tokens) + as_time * part.overhead * tokens for part in parts)
                head = step.head.cost(kept) if step.head else 0 * kept
                costs[step.name] = StepCost(
                    block - step.block.saved_by_drop * (tokens - kept),
                    head * (_HEAD_SURCHARGE if as_time else 1),
                )
                tokens = kept
        return costs

    def _spent(self, costs: dict[str, StepCost], policy: Policy, outcome: Outcome) -> np.ndarray:
        run = {step.name for submodel in self.submodels for step in steps_run(policy, submodel)}
        total = np.zeros(self.shape[0])
        for index, step in enumerate(outcome.steps):
            if step.name in run:
                block, head = costs[step.name]
                total += (block + head * policy.reads(step)) * (outcome.stopped_at >= index)
        return total


def load_recordings(folder: Path, submodels: Sequence[Submodel]) -> dict[str, Recording]:
    """Load each split's recording. A split with no rows has none."""
    return {path.stem: Recording.load(path, submodels) for path in folder.glob("*.npz")}


class _Replayed:
    """A batch that reads its heads' outputs from a recording."""

    def __init__(self, recording: Recording, submodel: Submodel, rows: np.ndarray) -> None:
        self.rows = rows
        self.truncated = recording.arrays[f"truncated.{submodel.name}"][rows]
        self._arrays = recording.arrays

    def advance(self, step: Step) -> None:
        """There is no state to advance: the blocks ran when the recording was made."""

    def read(self, step: Step) -> HeadOutput:
        scalar = self._arrays.get(f"scalar.{step.name}")
        logits = self._arrays[f"logits.{step.name}"]
        return logits[self.rows], None if scalar is None else scalar[self.rows]

    def keep(self, running: np.ndarray) -> None:
        self.rows = self.rows[running]

    def release(self) -> None:
        """There is no state to free."""
