"""BERxiT's rule: the exit unit's estimate that the latest head is wrong."""

from collections.abc import Sequence

import numpy as np

from sacin.routing.cascade import Answer
from sacin.routing.rules import ExitRule


class Rule(ExitRule):
    def uncertainty(self, answers: Sequence[Answer]) -> np.ndarray:
        log_odds_right = np.asarray(answers[-1].scalar, float)
        return np.exp(-np.logaddexp(0, log_odds_right))
