"""Policies read the heads' answers and say which rows stop."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from sacin.routing.ladder import Answer, Step
from sacin.routing.scores import log_enhance_score, normalised_entropy


class FullDepth(BaseModel, frozen=True):
    """Every row takes the whole backbone and its last head."""

    rule: Literal["full"] = "full"

    def reads(self, step: Step) -> bool:
        return step.route == "full"

    def stops(self, answers: Sequence[Answer]) -> np.ndarray:
        return np.ones(len(answers[-1].log_probs), bool)


class SampleAdaptive(BaseModel, frozen=True):
    """The paper's rule: sure rows exit, and rows still unsure at the last layer are enhanced."""

    rule: Literal["sample_adaptive"] = "sample_adaptive"
    first_layer: int
    window: int  # λ
    exit_threshold: float = 0.0  # T1; at 0 nothing exits
    enhance_threshold: float | None = None  # log10 T2; at None nothing is enhanced

    def reads(self, step: Step) -> bool:
        return step.route != "exit" or step.layer >= self.first_layer

    def stops(self, answers: Sequence[Answer]) -> np.ndarray:
        """For the rows still running, given every answer read so far."""
        latest = answers[-1]
        if latest.step.route == "exit":
            return self.exit_score(answers) < self.exit_threshold
        if latest.step.route == "full":
            threshold = -np.inf if self.enhance_threshold is None else self.enhance_threshold
            return log_enhance_score(latest.log_probs) >= threshold
        return _has_halted(answers)

    def exit_score(self, answers: Sequence[Answer]) -> np.ndarray:
        """t (Eq. 16), or infinity until the window is full."""
        if len(answers) < self.window:
            return np.full(len(answers[-1].log_probs), np.inf)
        return np.sum([normalised_entropy(a.log_probs) for a in answers[-self.window :]], axis=0)


def _has_halted(answers: Sequence[Answer]) -> np.ndarray:
    """β is the median of the learned depth distribution."""
    gates = np.array([answer.scalar for answer in answers if answer.step.route == "enhanced"])
    log_goes_on = -np.logaddexp(0, gates).sum(0)
    return log_goes_on <= np.log(0.5)


Policy = Annotated[FullDepth | SampleAdaptive, Field(discriminator="rule")]
