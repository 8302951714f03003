"""The running mean of all the heads so far, which also gives the answer."""

from collections.abc import Sequence

import numpy as np

from sacin.routing.cascade import Answer
from sacin.routing.rules import ExitRule
from sacin.routing.scores import chance_of_others


class Rule(ExitRule):
    def uncertainty(self, answers: Sequence[Answer]) -> np.ndarray:
        return chance_of_others(self.verdict(answers))

    def verdict(self, answers: Sequence[Answer]) -> np.ndarray:
        total = np.sum([np.exp(answer.log_probs) for answer in answers], axis=0)
        return np.log((total / len(answers)).clip(min=np.finfo(float).tiny))
