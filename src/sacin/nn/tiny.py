"""PRADO and pQRNN: a bottleneck on hashed words, a block that pools them, and a classifier."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sacin.nn.attention import padding_bias
from sacin.nn.blueprint import TinyBlueprint
from sacin.nn.heads import LinearHead

PROJECTION = 512  # B
_SEGMENTS = 4
_BOTTLENECK = 64
_DROPOUT = 0.1


class Bottleneck(nn.Module):
    """`ids` (rows, tokens) index the projections `words` (words, 512) -> (rows, tokens, size)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.dense = nn.Linear(PROJECTION, size, bias=False)
        self.segment_bias = nn.Parameter(torch.zeros(_SEGMENTS, size))
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, ids: Tensor, segments: Tensor, words: Tensor) -> Tensor:
        (by_word,) = self.dense(words[None].float())
        hidden = F.embedding(ids, by_word) + F.embedding(segments, self.segment_bias)
        return self.dropout(hidden.relu())


def shifted(hidden: Tensor, offset: int) -> Tensor:
    """Give each token the state `offset` tokens later, or zeros beyond the ends."""
    if offset == 0:
        return hidden
    if offset > 0:
        return F.pad(hidden, (0, 0, 0, offset))[:, offset:]
    return F.pad(hidden, (0, 0, -offset, 0))[:, :offset]


def pooled(features: Tensor, scores: Tensor, mask: Tensor) -> Tensor:
    """Σ_t softmax_t(scores)·features, as the state of one token: (rows, 1, channels)."""
    weights = (scores + padding_bias(mask)[..., None]).softmax(1)
    return (weights * features).sum(1, keepdim=True)


class Grams(nn.Module):
    """Convolutions over words, bigrams, trigrams and bigrams that skip a word."""

    OFFSETS = ((0,), (0, 1), (0, 1, 2), (0, 2))

    def __init__(self, size: int, channels: int) -> None:
        super().__init__()
        self.kernels = nn.ModuleList(nn.Linear(size * len(g), channels) for g in self.OFFSETS)

    def forward(self, hidden: Tensor) -> Tensor:
        later = [shifted(hidden, offset) for offset in range(3)]
        grams = (torch.cat([later[offset] for offset in gram], -1) for gram in self.OFFSETS)
        return torch.cat([kernel(g) for kernel, g in zip(self.kernels, grams, strict=True)], -1)


class Prado(nn.Module):
    """The features F and their attention W each read a bottleneck of their own."""

    inputs, outputs = 2 * _BOTTLENECK, 128

    def __init__(self) -> None:
        super().__init__()
        self.features = Grams(_BOTTLENECK, self.outputs // len(Grams.OFFSETS))
        self.attention = Grams(_BOTTLENECK, self.outputs // len(Grams.OFFSETS))

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        for_features, for_attention = (hidden * mask[..., None]).chunk(2, -1)
        return pooled(self.features(for_features), self.attention(for_attention), mask)


class QuasiRecurrent(nn.Module):
    """One direction of a QRNN layer: c_t = f·c_(t-1) + (1-f)·z, and h = o·c."""

    def __init__(self, size: int, width: int, behind: int, max_length: int) -> None:
        """`behind` is the offset of the token before: -1 forwards, and 1 backwards."""
        super().__init__()
        self.behind, self.max_length = behind, max_length
        self.gates = nn.Linear(2 * size, 3 * width)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """Padding must be zero in `hidden`, and is zero in the result."""
        z, f, o = self.gates(torch.cat([shifted(hidden, self.behind), hidden], -1)).chunk(3, -1)
        carried = f.sigmoid() * mask[..., None]
        cell = (1 - carried) * z.tanh() * mask[..., None]
        # Each round doubles the tokens that a cell has absorbed, so there is no loop over tokens.
        longest = self.max_length if torch.compiler.is_exporting() else hidden.shape[1]
        for doubling in range((longest - 1).bit_length()):
            offset = self.behind * 2**doubling
            cell = cell + carried * shifted(cell, offset)
            carried = carried * shifted(carried, offset)
        return o.sigmoid() * cell


class Pqrnn(nn.Module):
    inputs = outputs = 96

    def __init__(self, max_length: int, layers: int = 2) -> None:
        super().__init__()
        size = self.inputs
        self.forwards, self.backwards = (
            nn.ModuleList(QuasiRecurrent(size, size // 2, way, max_length) for _ in range(layers))
            for way in (-1, 1)
        )
        self.attention = nn.Linear(size, 1)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        hidden = hidden * mask[..., None]
        for pair in zip(self.forwards, self.backwards, strict=True):
            hidden = hidden + torch.cat([direction(hidden, mask) for direction in pair], -1)
        return pooled(hidden, self.attention(hidden), mask)


class TinyNetwork(nn.Module):
    """It has the methods that export and the back ends use of a `Network`."""

    def __init__(self, blueprint: TinyBlueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.block = Prado() if blueprint.kind == "prado" else Pqrnn(blueprint.max_length)
        self.embeddings = Bottleneck(self.block.inputs)
        self.head = LinearHead(self.block.outputs, blueprint.classes, nn.Identity())

    def logits(self, ids: Tensor, segments: Tensor, mask: Tensor, words: Tensor) -> Tensor:
        return self.head(self.block(self.embeddings(ids, segments, words), mask), mask)

    def part(self, name: str) -> nn.Module:
        return self.get_submodule(name)

    def example(self, part: str, rows: int, tokens: int) -> tuple[Tensor, ...]:
        if part == "embeddings":
            ids, segments = (torch.zeros(rows, tokens).long() for _ in range(2))
            return ids, segments, torch.zeros(rows * tokens, PROJECTION, dtype=torch.int8)
        shape = (tokens, self.block.inputs) if part == "block" else (1, self.block.outputs)
        return torch.zeros(rows, *shape), torch.ones(rows, tokens)

    def description(self) -> dict[str, Any]:
        return self.blueprint.model_dump()
