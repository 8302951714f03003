"""PABEE's recipe: every head trains the encoder, with a weight that grows with its depth."""

import torch
from torch import Tensor

from sacin.training.batches import TrainingBatch
from sacin.training.losses import cross_entropy
from sacin.training.recipes.dual_loss import DualLoss


class JointLoss(DualLoss):
    heads_train_the_encoder = True

    def head_losses(
        self, inner: list[Tensor], last: Tensor, batch: TrainingBatch
    ) -> dict[str, Tensor]:
        losses = torch.stack(
            [cross_entropy(logits, batch.classes).mean() for logits in [*inner, last]]
        )
        depths = torch.arange(1, len(losses) + 1, device=losses.device)
        return {"joint_loss": (depths * losses).sum() / depths.sum()}
