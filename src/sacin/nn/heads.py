"""Classifiers that read a state (rows, tokens, size), and the unit that judges them."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sacin.nn.attention import ATTENTION


class AttentionHead(nn.Module):
    """Eq. 5, for the first token alone."""

    def __init__(self, kind: str, size: int, width: int, classes: int, norm: nn.Module) -> None:
        super().__init__()
        self.norm = norm
        self.attention = ATTENTION[kind](size, width)
        self.output = nn.Linear(width, classes)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        hidden = self.norm(hidden)
        return self.output(self.attention(hidden[:, :1], hidden, mask)[:, 0])


class LinearHead(nn.Module):
    def __init__(self, size: int, classes: int, norm: nn.Module) -> None:
        super().__init__()
        self.norm = norm
        self.output = nn.Linear(size, classes)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        return self.output(self.norm(hidden[:, :1]))[:, 0]


class MeanLinearHead(LinearHead):
    """For inner layers, where the first token may know nothing yet: in MiniLM, up to layer 5."""

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        return self.output(_mean(self.norm(hidden), mask))[:, 0]


class OwnHead(nn.Module):
    """A fine-tuned checkpoint's head: its own layers, on the first token or on the mean."""

    def __init__(self, norm: nn.Module, layers: list[nn.Module], takes_mean: bool) -> None:
        super().__init__()
        self.norm, self.layers, self.takes_mean = norm, nn.Sequential(*layers), takes_mean

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        if self.takes_mean:
            return self.layers(_mean(self.norm(hidden), mask))[:, 0]
        return self.layers(self.norm(hidden[:, :1]))[:, 0]


def _mean(hidden: Tensor, mask: Tensor) -> Tensor:
    """Average each row's tokens, to (rows, 1, size)."""
    return (mask / mask.sum(1, keepdim=True))[:, None] @ hidden


def make_head(
    kind: str, size: int, width: int, classes: int, norm: nn.Module, is_inner: bool
) -> nn.Module:
    if kind == "linear":
        return (MeanLinearHead if is_inner else LinearHead)(size, classes, copy.deepcopy(norm))
    return AttentionHead(kind, size, width, classes, copy.deepcopy(norm))


class ExitUnit(nn.Module):
    """BERxiT's learning to exit: a logistic unit, shared by the layers, for "this head is right".

    It also reads the head's margin, which no linear function of the state can express.
    """

    def __init__(self, size: int, multi_label: bool = False) -> None:
        super().__init__()
        self.multi_label = multi_label
        self.state_weight = nn.Parameter(torch.zeros(size))
        self.margin_weight = nn.Parameter(torch.ones(1))
        self.bias = nn.Parameter(torch.zeros(1))

    def forward(self, hidden: Tensor, logits: Tensor) -> Tensor:
        """Give each row's log-odds that the head is right."""
        state = F.layer_norm(hidden[:, 0], hidden.shape[-1:])
        if self.multi_label:
            margin = logits.abs().amin(-1)
        else:
            best = logits.topk(2).values
            margin = best[:, 0] - best[:, 1]
        return (state * self.state_weight).sum(-1) + margin * self.margin_weight + self.bias


class JudgedHead(nn.Module):
    """A head and the exit unit, as one part."""

    def __init__(self, head: nn.Module, unit: ExitUnit) -> None:
        super().__init__()
        self.head, self.unit = head, unit

    def forward(self, hidden: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.head(hidden, mask)
        return logits, self.unit(hidden, logits)
