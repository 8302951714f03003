"""Complex sample extraction (Eq. 7-8): the learned threshold, and the buffer."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ComplexityThreshold(nn.Module):
    """α, learned so that `share` of the rows have ‖P‖₂ < α.

    No gradient reaches α through an index, so it follows a pinball loss, whose minimum is that
    quantile. It is kept as -ln(1 - α), because norms crowd towards 1 as rows are memorised.
    """

    def __init__(self, classes: int, share: float) -> None:
        super().__init__()
        self.share = share
        uniform = -math.log1p(-(classes**-0.5))
        self.stretched = nn.Parameter(torch.tensor(uniform, dtype=torch.float64))
        # The norms' spread changes a hundredfold in training, so it sets the size of α's steps.
        self.spread = nn.Buffer(torch.zeros((), dtype=torch.float64))

    @property
    def alpha(self) -> float:
        return -math.expm1(-self.stretched.item())

    def forward(self, logits: Tensor) -> Tensor:
        """Say which rows are complex, and take one step on α."""
        norms = logits.detach().double().softmax(-1).norm(dim=-1)
        excess = -(1 - norms).clamp(min=1e-15).log() - self.stretched
        pinball = torch.maximum(self.share * excess, (self.share - 1) * excess).mean()
        (gradient,) = torch.autograd.grad(pinball, self.stretched)
        with torch.no_grad():
            update = torch.stack([gradient, excess.abs().mean()])
            if torch.distributed.is_initialized():  # all processes keep the same α
                torch.distributed.all_reduce(update)
                update /= torch.distributed.get_world_size()
            self.stretched.sub_(self.spread * update[0])
            self.spread.lerp_(update[1], 0.2)  # afterwards, or it would bias the step
        return excess < 0


class ComplexRows(NamedTuple):
    """Rows on their way to the enhancer."""

    hidden: Tensor  # (rows, tokens, size), from the backbone's last layer
    mask: Tensor  # (rows, tokens)
    logits: Tensor  # (rows, classes), from its last head
    classes: Tensor  # (rows,)

    def take(self, rows: Tensor | slice) -> "ComplexRows":
        """Select rows, detached, with no more padding than the longest of them needs."""
        hidden, mask, logits, classes = (tensor[rows].detach() for tensor in self)
        width = int(mask.any(0).sum())
        return ComplexRows(hidden[:, :width], mask[:, :width], logits, classes)

    def widened(self, width: int) -> "ComplexRows":
        extra = width - self.mask.shape[1]
        hidden, mask = F.pad(self.hidden, (0, 0, 0, extra)), F.pad(self.mask, (0, extra))
        return self._replace(hidden=hidden, mask=mask)


class ComplexBuffer:
    """Rows wait here, oldest first, until they make a batch."""

    def __init__(self) -> None:
        self.waiting: ComplexRows | None = None

    def __len__(self) -> int:
        return 0 if self.waiting is None else len(self.waiting.classes)

    def add(self, rows: ComplexRows) -> None:
        parts = [rows] if self.waiting is None else [self.waiting, rows]
        width = max(part.mask.shape[1] for part in parts)
        columns = zip(*(part.widened(width) for part in parts), strict=True)
        self.waiting = ComplexRows(*map(torch.cat, columns))

    def pop(self, count: int) -> ComplexRows:
        assert self.waiting is not None
        popped, self.waiting = (
            self.waiting.take(slice(count)),
            self.waiting.take(slice(count, None)),
        )
        return popped
