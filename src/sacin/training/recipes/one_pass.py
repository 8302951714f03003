"""Self-distillation in one pass of the encoder: its states are kept, for the heads' epochs."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sacin.training.batches import TrainingBatch
from sacin.training.recipes.frozen import SelfDistillation

_MAX_KEPT_BYTES = 3 * 2**30
_AUTO_EPOCHS, _AUTO_STEPS = 4, 500  # the least of each, if every row's states are kept


class OnePass(SelfDistillation):
    """A batch's `targets` number its rows."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._kept: dict[int, Tensor] = {}  # (tokens, layers, size)
        self._room = _MAX_KEPT_BYTES

    def settle_epochs(self, rows: int) -> None:
        """Resolve `auto` epochs. Call this once every row has been seen."""
        if self.settings.epochs == "auto":
            wanted = max(_AUTO_EPOCHS, _AUTO_STEPS // -(-rows // self.settings.batch_size))
            epochs = wanted if len(self._kept) == rows else 1
            self.settings = self.settings.model_copy(update={"epochs": epochs})

    def states(self, batch: TrainingBatch) -> list[Tensor]:
        """Give the rows' kept states, or compute them and keep those that fit."""
        assert batch.targets is not None
        rows = batch.targets.tolist()
        if all(row in self._kept for row in rows):
            padded = pad_sequence([self._kept[row] for row in rows], batch_first=True)
            return [layer.float() for layer in padded.to(batch.mask.device).unbind(2)]
        states = super().states(batch)
        stacked = torch.stack(states, 2).to("cpu", torch.bfloat16)
        for row, whole, length in zip(rows, stacked, batch.mask.sum(1).int().tolist(), strict=True):
            if row not in self._kept and self._room > 0:
                self._kept[row] = whole[:length].clone()
                self._room -= self._kept[row].nbytes
        return states
