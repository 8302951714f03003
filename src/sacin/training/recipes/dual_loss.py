"""The paper's recipe (Eq. 14): loss1 trains the backbone, and loss2 the enhancer alone.

The other recipes for an encoder replace loss1 and the inner heads' loss. With neither inner heads
nor an enhancer, this is an ordinary fine-tune.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sacin.config import TrainSettings
from sacin.nn.network import Network
from sacin.training.batches import TrainingBatch
from sacin.training.complex_rows import ComplexBuffer, ComplexityThreshold, ComplexRows
from sacin.training.losses import cross_entropy, decisions, for_all_labels, least_sure
from sacin.training.recipe import Group, Losses, Recipe

_COST_OF_DEPTH = 0.01  # nats for each enhancer layer; with none, β has no reason to be small
_RATE_TIMES_SIZE = 0.03  # the `auto` learning rate: about 8e-5 for MiniLM and 4e-5 for BERT-base


class DualLoss(Recipe):
    """Trains the encoder on its last head, and the inner heads and enhancer on detached states."""

    heads_train_the_encoder = False

    def __init__(
        self, network: Network, settings: TrainSettings, processes: int = 1, adaptive: bool = True
    ) -> None:
        """Unless `adaptive`, every row counts as complex."""
        super().__init__(settings)
        self.network, self.adaptive = network, adaptive or not network.enhancer
        options = 2 if network.blueprint.multi_label else network.blueprint.classes
        self.threshold = ComplexityThreshold(options, settings.complex_share)
        self.buffer = ComplexBuffer()  # each process has its own
        self.batch_size = math.ceil(settings.batch_size / processes)

    def extra_repr(self) -> str:
        return f"{self.network.config}, adaptive={self.adaptive}"

    def groups(self) -> list[Group]:
        """Give the encoder, each head and the enhancer their own learning rates."""
        network, head_rate = self.network, self.settings.head_learning_rate
        rate = self.settings.learning_rate
        if rate == "auto":
            rate = _RATE_TIMES_SIZE / network.config.hidden_size
        groups = [Group(_trainable(network.embeddings, network.blocks), rate)]
        groups += [Group(_trainable(head), head_rate) for head in network.heads.values()]
        if network.exit_unit:
            groups.append(Group(_trainable(network.exit_unit), head_rate))
        if network.enhancer:
            # Its last step comes after the schedule has reached zero, so it takes the schedule's
            # mean throughout.
            groups.append(Group(_trainable(network.enhancer.blocks), rate / 2, scheduled=False))
            groups.append(Group(_trainable(network.enhancer.head), head_rate / 2, scheduled=False))
        return groups

    def forward(self, batch: TrainingBatch | None) -> Losses:
        if batch is None:
            return Losses({"loss2": self._enhancer_loss()} if len(self.buffer) else {}, {})

        network = self.network
        *states, last_state = self.states(batch)
        last = network.last_head(last_state, batch.mask)
        inner = [
            head(state if self.heads_train_the_encoder else state.detach(), batch.mask)
            for head, state in zip(network.exit_heads, states, strict=False)
        ]
        # An unlabelled row takes the last head's class.
        classes = torch.where(batch.classes < 0, decisions(last, batch.classes), batch.classes)
        terms = self.head_losses(inner, last, batch)
        if network.exit_unit:
            terms["exit_unit_loss"] = _exit_unit_loss(network.exit_unit, states, inner, classes)
        if not network.enhancer:
            return Losses(terms, {})

        is_complex = self.threshold(least_sure(last, classes)) | (not self.adaptive)
        is_complex &= for_all_labels(batch.classes >= 0)
        self.buffer.add(ComplexRows(last_state, batch.mask, last, classes).take(is_complex))
        if len(self.buffer) >= self.batch_size:
            terms["loss2"] = self._enhancer_loss()
        share = is_complex.float().mean().item()
        return Losses(terms, {"alpha": self.threshold.alpha, "complex_share": share})

    def states(self, batch: TrainingBatch) -> list[Tensor]:
        return self.network(batch.ids, batch.segments, batch.mask)

    def head_losses(
        self, inner: list[Tensor], last: Tensor, batch: TrainingBatch
    ) -> dict[str, Tensor]:
        """Compute the losses on the logits of each inner head and of the last."""
        terms = {"loss1": cross_entropy(last, batch.classes).mean()}
        if inner:
            losses = [cross_entropy(logits, batch.classes).mean() for logits in inner]
            terms["inner_heads_loss"] = torch.stack(losses).mean()
        return terms

    def _enhancer_loss(self) -> Tensor:
        """The cross-entropy expected under the learned depth, plus the cost of that depth."""
        assert self.network.enhancer is not None
        rows = self.buffer.pop(self.batch_size)
        corrections, depth_odds = self.network.enhancer(rows.hidden, rows.mask)
        losses = [cross_entropy(rows.logits + each, rows.classes) for each in corrections.unbind(1)]
        by_depth = torch.stack(losses, 1)
        depths = torch.arange(1, by_depth.shape[1] + 1, device=by_depth.device)
        return (depth_odds * (by_depth + _COST_OF_DEPTH * depths)).sum(1).mean()

    def logits(self, batch: TrainingBatch) -> Tensor:
        return self.network.last_head(self.states(batch)[-1], batch.mask)

    def memory(self) -> dict[str, Tensor]:
        return {} if self.buffer.waiting is None else self.buffer.waiting._asdict()

    def restore_memory(self, memory: dict[str, Tensor]) -> None:
        self.buffer.waiting = ComplexRows(**memory) if memory else None


def _exit_unit_loss(
    unit: nn.Module, states: list[Tensor], inner: list[Tensor], classes: Tensor
) -> Tensor:
    pairs = zip(states, inner, strict=True)
    odds = torch.stack([unit(state.detach(), logits.detach()) for state, logits in pairs])
    is_right = torch.stack([for_all_labels(decisions(each, classes) == classes) for each in inner])
    return F.binary_cross_entropy_with_logits(odds, is_right.to(odds.dtype))


def _trainable(*modules: nn.Module) -> list[nn.Parameter]:
    return [p for module in modules for p in module.parameters() if p.requires_grad]
