"""Second stages: the fine-tuned encoder and last head are frozen, and the rest learns from them."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from sacin.training.batches import TrainingBatch
from sacin.training.losses import cross_entropy, divergence
from sacin.training.recipes.dual_loss import DualLoss


class HeadsFromLabels(DualLoss):
    """DeeBERT's: the inner heads' summed cross-entropy."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        for module in self._frozen():
            module.requires_grad_(False)

    def _frozen(self) -> list[nn.Module]:
        return [self.network.embeddings, self.network.blocks, self.network.last_head]

    def train(self, mode: bool = True) -> Self:
        """Keep dropout off in what is frozen, so the heads see the states they will serve."""
        super().train(mode)
        for module in self._frozen():
            module.eval()
        return self

    def head_losses(
        self, inner: list[Tensor], last: Tensor, batch: TrainingBatch
    ) -> dict[str, Tensor]:
        losses = [self.inner_loss(logits, last, batch) for logits in inner]
        return {"inner_heads_loss": torch.stack(losses).sum()} if losses else {}

    def inner_loss(self, logits: Tensor, last: Tensor, batch: TrainingBatch) -> Tensor:
        return cross_entropy(logits, batch.classes).mean()


class SelfDistillation(HeadsFromLabels):
    """FastBERT's: the inner heads learn the last head's distribution, and need no labels."""

    def inner_loss(self, logits: Tensor, last: Tensor, batch: TrainingBatch) -> Tensor:
        return divergence(logits, last, batch.classes)
