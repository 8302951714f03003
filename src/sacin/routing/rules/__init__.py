"""A module for each exit rule, named as in `calibrate.rule`, with a class `Rule`."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module

import numpy as np

from sacin.routing.cascade import Answer

RULES = [module.name for module in pkgutil.iter_modules(__path__)]


@dataclass(frozen=True)
class ExitRule(ABC):
    """`answers` are the inner heads read so far, in order, on the rows still running."""

    window: int

    @abstractmethod
    def uncertainty(self, answers: Sequence[Answer]) -> np.ndarray:
        """Score each row, from zero up. A row exits when this is under the threshold."""

    def verdict(self, answers: Sequence[Answer]) -> np.ndarray:
        """The log-probabilities that a row exits with."""
        return answers[-1].log_probs

    def first_layer(self, depth: int) -> int:
        """Earlier heads never run."""
        return 1


@cache
def exit_rule(name: str, window: int) -> ExitRule:
    return import_module(f"{__name__}.{name}").Rule(window)
