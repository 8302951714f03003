"""CascadeBERT's recipe for the small model, which must be less sure of hard rows than of easy."""

from torch import Tensor

from sacin.training.batches import TrainingBatch
from sacin.training.losses import least_sure
from sacin.training.recipes.dual_loss import DualLoss

_MARGIN = 0.3  # of top probability
_WEIGHT = 0.5


class DifficultyAware(DualLoss):
    """A batch's `targets` say which rows are hard."""

    def head_losses(
        self, inner: list[Tensor], last: Tensor, batch: TrainingBatch
    ) -> dict[str, Tensor]:
        assert batch.targets is not None
        confidence = least_sure(last, batch.classes).softmax(-1).amax(-1)
        gaps = confidence[~batch.targets, None] - confidence[batch.targets]  # (easy, hard)
        shortfall = (_MARGIN - gaps).relu().sum() / max(1, gaps.numel())
        return super().head_losses(inner, last, batch) | {"difficulty_loss": _WEIGHT * shortfall}
