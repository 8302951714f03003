"""The paper's rule: t (Eq. 16), the summed entropy of the last λ heads, from half the depth on."""

from collections.abc import Sequence

import numpy as np

from sacin.routing.cascade import Answer
from sacin.routing.rules import ExitRule
from sacin.routing.scores import normalised_entropy


class Rule(ExitRule):
    def uncertainty(self, answers: Sequence[Answer]) -> np.ndarray:
        if len(answers) < self.window:
            return np.full(len(answers[-1].log_probs), np.inf)
        return np.sum([normalised_entropy(a.log_probs) for a in answers[-self.window :]], axis=0)

    def first_layer(self, depth: int) -> int:
        return max(1, depth // 2)
