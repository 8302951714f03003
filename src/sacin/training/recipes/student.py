"""The student's recipe: follow the encoder's answer at each head, and its state at each layer."""

from typing import Self

import torch
from torch import Tensor

from sacin.config import TrainSettings
from sacin.nn.network import Network
from sacin.nn.student import StudentNetwork
from sacin.nn.student_layer import State
from sacin.runtime.tokens import positions_of
from sacin.training.batches import TrainingBatch
from sacin.training.losses import cross_entropy, divergence
from sacin.training.recipe import Group, Losses, Recipe
from sacin.training.student.pruning import at_positions
from sacin.training.student.splicing import Splicer

_TEMPERATURE = 2.0
_LABEL_WEIGHT = 0.5
_STATE_WEIGHT = 15.0
_RATE_TIMES_SIZE = 0.04  # about 1e-4 for MiniLM and 5e-5 for BERT-base


class StudentDistillation(Recipe):
    """The encoder labels each batch as it comes, because splicing makes every batch new."""

    def __init__(
        self,
        student: StudentNetwork,
        encoder: Network,
        state_metrics: Tensor,
        splicer: Splicer,
        settings: TrainSettings,
    ) -> None:
        """`state_metrics` (layers, size, size) weigh an error by its effect on the answer."""
        super().__init__(settings)
        self.student, self.encoder, self.splicer = student, encoder.requires_grad_(False), splicer
        self.state_metrics = torch.nn.Buffer(state_metrics, persistent=False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.eval()
        return self

    def groups(self) -> list[Group]:
        layers = [p for p in self.student.blocks.parameters() if p.requires_grad]
        return [
            Group(layers, _RATE_TIMES_SIZE / self.student.blueprint.hidden_size),
            Group(list(self.student.heads.parameters()), self.settings.head_learning_rate),
        ]

    def forward(self, batch: TrainingBatch | None) -> Losses:
        if batch is None:
            return Losses({}, {})
        spliced = self.splicer(batch.ids, batch.mask)
        labels = batch.classes.clone()
        labels[(spliced != batch.ids).any(1)] = -1  # a spliced row's label is not known
        batch = batch._replace(ids=spliced)
        with torch.no_grad():
            start = embedded(self.encoder, batch)
            wanted = self.encoder(batch.ids, batch.segments, batch.mask)
            soft_labels = self.encoder.last_head(wanted[-1], batch.mask) / _TEMPERATURE
        answer_losses, state_losses = [], []
        for index, state in enumerate(self.student(start)):
            logits = self.student.heads[index](state.hidden, state.mask)
            soft_loss = divergence(logits / _TEMPERATURE, soft_labels, labels) * _TEMPERATURE**2
            answer_losses.append(soft_loss + _LABEL_WEIGHT * cross_entropy(logits, labels).mean())
            errors = (state.hidden - at_positions(wanted[index], state)) @ self.state_metrics[index]
            state_losses.append(
                (errors.float().square().sum(-1) * state.mask).sum() / state.mask.sum()
            )
        # The deeper heads matter most: the rows that they miss go on to the encoder.
        weights = torch.arange(1.0, len(answer_losses) + 1, device=batch.mask.device).square()
        answer_loss = (torch.stack(answer_losses) * weights).sum() / weights.sum()
        terms = {
            "answer_loss": answer_loss,
            "state_loss": torch.stack(state_losses).mean() * _STATE_WEIGHT,
        }
        return Losses(terms, {})

    def logits(self, batch: TrainingBatch) -> Tensor:
        *_, state = self.student(embedded(self.encoder, batch))
        return self.student.heads[-1](state.hidden, state.mask)


def embedded(encoder: Network, batch: TrainingBatch) -> State:
    """The state that the student's first layer reads."""
    positions = positions_of(batch.ids.cpu().numpy(), batch.mask.sum(1).int().cpu().numpy())
    hidden = encoder.embeddings(batch.ids, batch.segments)
    return State(hidden, batch.mask, torch.from_numpy(positions).to(hidden.device))
