"""One minus the latest head's top probability."""

from collections.abc import Sequence

import numpy as np

from sacin.routing.cascade import Answer
from sacin.routing.rules import ExitRule
from sacin.routing.scores import chance_of_others


class Rule(ExitRule):
    def uncertainty(self, answers: Sequence[Answer]) -> np.ndarray:
        return chance_of_others(answers[-1].log_probs)
