"""The paper's recipe (Eq. 14): loss1 trains the backbone, and loss2 the enhancer alone."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sacin.config import TrainSettings
from sacin.nn.network import Network
from sacin.training.batches import TrainingBatch
from sacin.training.complex_rows import ComplexBuffer, ComplexityThreshold, ComplexRows
from sacin.training.recipe import Group, Losses, Recipe

_COST_OF_DEPTH = 0.01  # nats for each enhancer layer; with none, β has no reason to be small
_RATE_TIMES_SIZE = 0.03  # the `auto` learning rate: about 8e-5 for MiniLM and 4e-5 for BERT-base


class DualLoss(Recipe):
    def __init__(self, network: Network, settings: TrainSettings, processes: int = 1) -> None:
        super().__init__()
        self.network = network
        self.settings = settings
        self.threshold = ComplexityThreshold(network.shape["classes"], settings.complex_share)
        self.buffer = ComplexBuffer()  # each process has its own
        self.batch_size = math.ceil(settings.batch_size / processes)

    def groups(self) -> list[Group]:
        network, head_rate = self.network, self.settings.head_learning_rate
        rate = self.settings.learning_rate
        if rate == "auto":
            rate = _RATE_TIMES_SIZE / network.config.hidden_size
        return [
            Group(_trainable(network.embeddings, network.blocks), rate),
            *(Group(_trainable(head), head_rate) for head in network.heads),
            # The enhancer's last step comes after the schedule has reached zero, so it takes
            # the schedule's mean throughout.
            Group(_trainable(network.enhancer.blocks), rate / 2, scheduled=False),
            Group(_trainable(network.enhancer.head), head_rate / 2, scheduled=False),
        ]

    def forward(self, batch: TrainingBatch | None) -> Losses:
        if batch is None:
            return Losses({"loss2": self._enhancer_loss()} if len(self.buffer) else {}, {})

        *inner_states, last_state = self.network(batch.ids, batch.segments, batch.mask)
        *inner_heads, last_head = self.network.heads
        logits = last_head(last_state, batch.mask)
        terms = {"loss1": F.cross_entropy(logits, batch.classes)}
        if inner_heads:
            # Detached, so that the backbone stays a plain fine-tune.
            inner_losses = [
                F.cross_entropy(head(state.detach(), batch.mask), batch.classes)
                for head, state in zip(inner_heads, inner_states, strict=True)
            ]
            terms["inner_heads_loss"] = torch.stack(inner_losses).mean()

        is_complex = self.threshold(logits)
        self.buffer.add(ComplexRows(last_state, batch.mask, logits, batch.classes).take(is_complex))
        if len(self.buffer) >= self.batch_size:
            terms["loss2"] = self._enhancer_loss()
        share = is_complex.float().mean().item()
        return Losses(terms, {"alpha": self.threshold.alpha, "complex_share": share})

    def _enhancer_loss(self) -> Tensor:
        """The cross-entropy expected under the learned depth, plus the cost of that depth."""
        rows = self.buffer.pop(self.batch_size)
        corrections, depth_odds = self.network.enhancer(rows.hidden, rows.mask)
        logits = rows.logits[:, None] + corrections
        classes = rows.classes[:, None].expand_as(depth_odds)
        by_depth = F.cross_entropy(logits.mT, classes, reduction="none")
        depths = torch.arange(1, by_depth.shape[1] + 1, device=by_depth.device)
        return (depth_odds * (by_depth + _COST_OF_DEPTH * depths)).sum(1).mean()

    def logits(self, batch: TrainingBatch) -> Tensor:
        last_state = self.network(batch.ids, batch.segments, batch.mask)[-1]
        return self.network.heads[-1](last_state, batch.mask)

    def memory(self) -> dict[str, Tensor]:
        return {} if self.buffer.waiting is None else self.buffer.waiting._asdict()

    def restore_memory(self, memory: dict[str, Tensor]) -> None:
        self.buffer.waiting = ComplexRows(**memory) if memory else None


def _trainable(*modules: nn.Module) -> list[nn.Parameter]:
    return [p for module in modules for p in module.parameters() if p.requires_grad]
