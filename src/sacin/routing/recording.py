"""Every head's output on every row, so that any policy can be replayed with no model run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from sacin.routing.climb import HeadOutput, Outcome, climb, takes
from sacin.routing.ladder import Answer, Chain, Step, all_steps
from sacin.routing.policies import Policy, full_depth
from sacin.routing.scores import log_softmax

ORIGINAL = "original"  # the classes that a kept checkpoint gives in fp32


@dataclass(frozen=True)
class Recording:
    """`arrays` has logits.<step>, scalar.<step>, tokens.<chain> and truncated.<chain>."""

    chains: Sequence[Chain]
    arrays: dict[str, np.ndarray]

    @classmethod
    def load(cls, path: Path, chains: Sequence[Chain]) -> Self:
        with np.load(path, allow_pickle=False) as arrays:
            return cls(chains, dict(arrays))

    def save(self, path: Path) -> None:
        np.savez(path, allow_pickle=False, **self.arrays)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.arrays[f"logits.{self.chains[0].last_step.name}"].shape

    @cached_property
    def reference(self) -> np.ndarray:
        """The classes that promises are measured against."""
        if ORIGINAL in self.arrays:
            return self.arrays[ORIGINAL]
        return self.replay(full_depth(self.chains)).classes

    def tokens(self, chain: Chain) -> np.ndarray:
        return self.arrays[f"tokens.{chain.name}"]

    def answers(self, route: str) -> list[Answer]:
        """What the heads of one route, other than `enhanced`, said of all rows."""
        return [
            Answer(
                step,
                log_softmax(self.arrays[f"logits.{step.name}"]),
                self.arrays.get(f"scalar.{step.name}"),
            )
            for step in all_steps(self.chains)
            if step.route == route and step.head
        ]

    def replay(self, policy: Policy) -> Outcome:
        return climb(
            self.chains, policy, self.shape, lambda chain, rows: [_Replayed(self, chain, rows)]
        )

    def flops(self, policy: Policy, outcome: Outcome) -> np.ndarray:
        """For each row: every block up to where it stopped, and the heads that were read."""
        total = np.zeros(self.shape[0])
        in_order = [(chain, step) for chain in self.chains for step in chain.steps]
        for index, (chain, step) in enumerate(in_order):
            if not takes(policy, chain):
                continue
            parts = [step.block, step.head if policy.reads(step) else None]
            parts += [chain.embeddings] if step is chain.steps[0] else []
            cost = sum(part.cost(self.tokens(chain)) for part in parts if part)
            total += cost * (outcome.stopped_at >= index)
        return total


def load_recordings(folder: Path, chains: Sequence[Chain]) -> dict[str, Recording]:
    """By split. One with no rows has none."""
    return {path.stem: Recording.load(path, chains) for path in folder.glob("*.npz")}


class _Replayed:
    def __init__(self, recording: Recording, chain: Chain, rows: np.ndarray) -> None:
        self.rows = rows
        self.truncated = recording.arrays[f"truncated.{chain.name}"][rows]
        self._arrays = recording.arrays

    def advance(self, step: Step) -> None:
        """There is no state to advance: the blocks ran when the recording was made."""

    def read(self, step: Step) -> HeadOutput:
        scalar = self._arrays.get(f"scalar.{step.name}")
        logits = self._arrays[f"logits.{step.name}"]
        return logits[self.rows], None if scalar is None else scalar[self.rows]

    def keep(self, running: np.ndarray) -> None:
        self.rows = self.rows[running]
