"""TernaryBERT's recipe: match the teacher's logits, hidden states and attention scores."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from sacin.config import TrainSettings
from sacin.nn.network import Network
from sacin.training.batches import TrainingBatch
from sacin.training.losses import divergence
from sacin.training.recipe import Group, Losses, Recipe

# Four times a fine-tune's, because a weight changes only when its latent value crosses the cut.
_RATE_TIMES_SIZE = 0.12


class TernaryDistillation(Recipe):
    """It needs no labels."""

    def __init__(self, student: Network, teacher: Network, settings: TrainSettings) -> None:
        super().__init__(settings)
        self.student, self.teacher = student, teacher.requires_grad_(False)

    def extra_repr(self) -> str:
        return str(self.student.config)

    def train(self, mode: bool = True) -> Self:
        """Never with dropout: the student struggles to fit, and is in no danger of overfitting."""
        return super().train(False)

    def groups(self) -> list[Group]:
        rate = self.settings.learning_rate
        if rate == "auto":
            rate = _RATE_TIMES_SIZE / self.student.config.hidden_size
        return [Group([p for p in self.student.parameters() if p.requires_grad], rate)]

    def forward(self, batch: TrainingBatch | None) -> Losses:
        if batch is None:
            return Losses({}, {})
        logits, states, scores = _observe(self.student, batch)
        with torch.no_grad():
            wanted_logits, wanted_states, wanted_scores = _observe(self.teacher, batch)
        tokens = batch.mask[..., None]
        pairs = batch.mask[:, None, :, None] * batch.mask[:, None, None]
        terms = {
            "logits_loss": divergence(logits, wanted_logits, batch.classes),
            "hidden_loss": _relative_error(states, wanted_states, tokens),
            "attention_loss": _relative_error(scores, wanted_scores, pairs),
        }
        return Losses(terms, {})

    def logits(self, batch: TrainingBatch) -> Tensor:
        return self.student.logits(batch.ids, batch.segments, batch.mask)


def _relative_error(actual: list[Tensor], wanted: list[Tensor], mask: Tensor) -> Tensor:
    """Summed over the layers. Each is over the teacher's own size, which differs by encoder."""
    errors = [
        ((a - w) * mask).square().sum() / (w * mask).square().sum().clamp(min=1e-12)
        for a, w in zip(actual, wanted, strict=True)
    ]
    return torch.stack(errors).sum()


def _observe(network: Network, batch: TrainingBatch) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    with _attention_scores(network) as scores:
        states = network(batch.ids, batch.segments, batch.mask)
    return network.last_head(states[-1], batch.mask), states, scores


@contextmanager
def _attention_scores(network: Network) -> Iterator[list[Tensor]]:
    """Collects each layer's scores before the softmax, which no layer of transformers returns."""
    scores: list[Tensor] = []

    def attend(module: nn.Module, query: Tensor, key: Tensor, *rest: Any, **options: Any) -> Any:
        scores.append(query @ key.mT)
        return sdpa_attention_forward(module, query, key, *rest, **options)

    AttentionInterface.register("observed", attend)
    usual, network.config._attn_implementation = network.config._attn_implementation, "observed"
    try:
        yield scores
    finally:
        network.config._attn_implementation = usual
