"""The recipe of PRADO and pQRNN: from labels, and from a teacher's logits if there are any."""

import math

import torch
from torch import Tensor

from sacin.config import TrainSettings
from sacin.nn.tiny import TinyNetwork
from sacin.training.batches import TrainingBatch
from sacin.training.losses import cross_entropy, divergence
from sacin.training.recipe import Group, Losses, Recipe

_MISSPELT_SHARE = 0.2
_MISSPELLINGS = 64  # drawn for each batch
_TEMPERATURE = 2.0
_BATCH_SIZE = 64
_AUTO_EPOCHS = 16
_AUTO_STEPS = (300, 8000)


def tiny_schedule(settings: TrainSettings, rows: int) -> TrainSettings:
    """Give a tiny model more and larger steps than a fine-tune: it starts from nothing."""
    epochs = settings.tiny_epochs
    if epochs == "auto":
        least, most = _AUTO_STEPS
        steps_an_epoch = math.ceil(rows / _BATCH_SIZE)
        epochs = math.ceil(min(max(_AUTO_EPOCHS * steps_an_epoch, least), most) / steps_an_epoch)
    update = {"batch_size": _BATCH_SIZE, "head_learning_rate": 3e-3, "weight_decay": 0.2}
    return settings.model_copy(update=update | {"epochs": epochs})


class TinyRecipe(Recipe):
    """A batch's `targets` are the teacher's logits."""

    def __init__(self, network: TinyNetwork, settings: TrainSettings) -> None:
        super().__init__(settings)
        self.network = network

    def groups(self) -> list[Group]:
        return [Group(list(self.network.parameters()), self.settings.head_learning_rate)]

    def forward(self, batch: TrainingBatch | None) -> Losses:
        if batch is None:
            return Losses({}, {})
        logits = self.logits(_misspelt(batch))
        terms = {"label_loss": cross_entropy(logits, batch.classes).mean()}
        if batch.targets is not None:
            softened = divergence(
                logits / _TEMPERATURE, batch.targets / _TEMPERATURE, batch.classes
            )
            terms["teacher_loss"] = softened * _TEMPERATURE**2
        return Losses(terms, {})

    def logits(self, batch: TrainingBatch) -> Tensor:
        assert batch.words is not None
        return self.network.logits(batch.ids, batch.segments, batch.mask, batch.words)


def _misspelt(batch: TrainingBatch) -> TrainingBatch:
    """PRADO's character edits. An edited word has an unrelated hash, so that is what is drawn."""
    ids, words = batch.ids, batch.words
    assert words is not None
    shape = (2, _MISSPELLINGS, words.shape[1])
    first, second = torch.randint(2, shape, dtype=words.dtype, device=words.device)
    chosen = torch.rand(ids.shape, device=ids.device) < _MISSPELT_SHARE
    ids = torch.where(chosen, len(words) + torch.randint_like(ids, _MISSPELLINGS), ids)
    return batch._replace(ids=ids, words=torch.cat([words, first - second]))
