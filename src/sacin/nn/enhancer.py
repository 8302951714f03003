"""The characteristic enhancement module, for complex rows (Eq. 9-12)."""

import copy
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sacin.nn.attention import ATTENTION
from sacin.nn.blueprint import Blueprint
from sacin.nn.encoder import Block
from sacin.nn.heads import AttentionHead


class LightweightConvolution(nn.Module):
    """Depthwise; each group of channels shares one kernel, whose taps sum to one."""

    def __init__(self, channels: int, groups: int = 8, taps: int = 5) -> None:
        super().__init__()
        self.channels_per_group = channels // groups
        self.kernels = nn.Parameter(torch.randn(groups, 1, taps))

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """Convolve along the tokens of (rows, tokens, channels)."""
        kernels = self.kernels.softmax(-1).repeat_interleave(self.channels_per_group, 0)
        channels, _, taps = kernels.shape
        signal = (hidden * mask[..., None]).mT
        return F.conv1d(signal, kernels, padding=taps // 2, groups=channels).mT


class EnhancerHead(nn.Module):
    """Fuses local with global features, and says whether the enhancer has gone deep enough."""

    def __init__(self, size: int, blueprint: Blueprint, final_norm: nn.Module) -> None:
        super().__init__()
        width, kind = blueprint.head_width, blueprint.fusion
        self.final_norm = copy.deepcopy(final_norm)
        self.convolves = blueprint.convolution
        if self.convolves:
            self.narrow = nn.Linear(size, width)
            self.convolution = LightweightConvolution(width)
            self.widen = nn.Linear(width, size)
            self.local_weight = nn.Parameter(torch.ones(1))  # ε
        self.fusion = ATTENTION[kind](size, width)
        self.norm = nn.LayerNorm(width)  # two gates in a row would leave too little to learn from
        self.classifier = AttentionHead(kind, width, width, blueprint.classes, nn.Identity())
        self.halting_gate = nn.Linear(size, 1)
        # The enhancer sees few batches, so it starts by changing nothing.
        nn.init.zeros_(self.classifier.output.weight)
        nn.init.zeros_(self.classifier.output.bias)

    def forward(self, hidden: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Give a correction to the last head's logits, and each row's halting logit."""
        queries = hidden = self.final_norm(hidden)
        if self.convolves:
            local = self.widen(self.convolution(self.narrow(hidden), mask))  # Eq. 10
            queries = self.local_weight * local
        fused = self.norm(self.fusion(queries, hidden, mask))  # Eq. 11
        return self.classifier(fused, mask), self.halting_gate(hidden[:, 0])[:, 0]  # Eq. 12


class Enhancer(nn.Module):
    """Copies of the backbone's top layers, with one head that can answer after any of them."""

    def __init__(self, backbone: Sequence[Block], layers: int, head: EnhancerHead) -> None:
        super().__init__()
        sources = [max(0, len(backbone) - layers + index) for index in range(layers)]
        self.blocks = nn.ModuleList(copy.deepcopy(backbone[source]) for source in sources)
        self.head = head

    def forward(self, hidden: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Give each depth's correction (rows, layers, classes), and its probability."""
        answers = []
        for block in self.blocks:
            hidden = block(hidden, mask)  # Eq. 9
            answers.append(self.head(hidden, mask))
        corrections, gates = (torch.stack(parts, 1) for parts in zip(*answers, strict=True))
        return corrections, depth_distribution(gates)


def depth_distribution(gates: Tensor) -> Tensor:
    """The chance of halting at each layer, from the gates' logits. The last layer always halts."""
    goes_on = torch.sigmoid(-gates[:, :-1].float()).cumprod(1)
    return F.pad(goes_on, (1, 0), value=1.0) - F.pad(goes_on, (0, 1), value=0.0)
