"""Every head's output on every row, so that any policy can be replayed with no model run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from sacin.routing.cascade import Answer, Step, Submodel, all_steps
from sacin.routing.inference import HeadOutput, Outcome, run_cascade, takes
from sacin.routing.policies import Policy, full_depth
from sacin.routing.scores import log_softmax

ORIGINAL = "original"  # the classes that a kept checkpoint gives in fp32


@dataclass(frozen=True)
class Recording:
    """`arrays` has logits.<step>, scalar.<step>, tokens.<submodel> and truncated.<submodel>."""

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

    def answers(self, route: str) -> list[Answer]:
        """What the heads of one route, other than `enhanced`, said of all rows."""
        return [
            Answer(
                step,
                log_softmax(self.arrays[f"logits.{step.name}"]),
                self.arrays.get(f"scalar.{step.name}"),
            )
            for step in all_steps(self.submodels)
            if step.route == route and step.head
        ]

    def replay(self, policy: Policy) -> Outcome:
        return run_cascade(
            self.submodels,
            policy,
            self.shape,
            lambda submodel, rows: [_Replayed(self, submodel, rows)],
        )

    def flops(self, policy: Policy, outcome: Outcome) -> np.ndarray:
        """For each row: every block up to where it stopped, and the heads that were read."""
        total = np.zeros(self.shape[0])
        in_order = [(submodel, step) for submodel in self.submodels for step in submodel.steps]
        for index, (submodel, step) in enumerate(in_order):
            if not takes(policy, submodel):
                continue
            parts = [step.block, step.head if policy.reads(step) else None]
            parts += [submodel.embeddings] if step is submodel.steps[0] else []
            cost = sum(part.cost(self.tokens(submodel)) for part in parts if part)
            total += cost * (outcome.stopped_at >= index)
        return total


def load_recordings(folder: Path, submodels: Sequence[Submodel]) -> dict[str, Recording]:
    """By split. One with no rows has none."""
    return {path.stem: Recording.load(path, submodels) for path in folder.glob("*.npz")}


class _Replayed:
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
