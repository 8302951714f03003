"""What a training method gives the loop."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

from sacin.config import TrainSettings
from sacin.training.batches import TrainingBatch


class Group(NamedTuple):
    """Parameters whose gradients are clipped together, and apart from all others."""

    parameters: list[nn.Parameter]
    learning_rate: float
    scheduled: bool = True  # warm up, then decay to zero


class Losses(NamedTuple):
    terms: dict[str, Tensor]  # their sum is minimised
    figures: dict[str, float]  # only logged


class Recipe(nn.Module, ABC):
    """Its `repr`, weights and settings must hold all that decides what it learns from some rows."""

    def __init__(self, settings: TrainSettings) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def groups(self) -> list[Group]: ...

    @abstractmethod
    def forward(self, batch: TrainingBatch | None) -> Losses:
        """Compute a batch's losses. A last call with None is for whatever was held back."""

    @abstractmethod
    def logits(self, batch: TrainingBatch) -> Tensor:
        """The answer that is scored on the validation split after each epoch."""

    def memory(self) -> dict[str, Tensor]:
        """State that a checkpoint needs beside the trained parameters."""
        return {}

    def restore_memory(self, memory: dict[str, Tensor]) -> None:
        """Takes back what `memory` gave."""
