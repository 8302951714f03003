"""PABEE's rule: how many heads in a row give the same class."""

from collections.abc import Sequence

import numpy as np

from sacin.routing.cascade import Answer
from sacin.routing.correctness import differ
from sacin.routing.rules import ExitRule
from sacin.routing.scores import least_sure


class Rule(ExitRule):
    def uncertainty(self, answers: Sequence[Answer]) -> np.ndarray:
        """1 / (that count + the top probability), so a threshold of 1/k is a patience of k.

        The probability only breaks ties, without which most share targets would be out of reach.
        """
        latest = answers[-1].log_probs
        agrees = [~differ(a.log_probs.argmax(-1), latest.argmax(-1)) for a in reversed(answers)]
        in_a_row, top = np.cumprod(agrees, axis=0).sum(0), np.exp(least_sure(latest).max(-1))
        return 1 / (in_a_row + top.clip(max=1 - 1e-9))
