"""DeeBERT's and FastBERT's rule: the latest head's entropy, over ln N."""

from collections.abc import Sequence

import numpy as np

from sacin.routing.cascade import Answer
from sacin.routing.rules import ExitRule
from sacin.routing.scores import normalised_entropy


class Rule(ExitRule):
    def uncertainty(self, answers: Sequence[Answer]) -> np.ndarray:
        return normalised_entropy(answers[-1].log_probs)
