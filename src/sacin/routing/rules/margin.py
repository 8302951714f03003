"""One minus the gap between the latest head's two top probabilities."""

from collections.abc import Sequence

import numpy as np

from sacin.routing.cascade import Answer
from sacin.routing.rules import ExitRule
from sacin.routing.scores import chance_of_others, least_sure


class Rule(ExitRule):
    def uncertainty(self, answers: Sequence[Answer]) -> np.ndarray:
        log_probs = least_sure(answers[-1].log_probs)
        runner_up = np.exp(np.partition(log_probs, -2)[:, -2])
        return chance_of_others(log_probs) + runner_up
