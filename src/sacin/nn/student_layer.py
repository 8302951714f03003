"""A Transformer layer with widths of its own, into which any family's layer can be pruned."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.activations import ACT2FN

from sacin.nn.attention import padding_bias
from sacin.nn.blueprint import LayerBlueprint, LayerDesign, NormPlace
from sacin.nn.token_dropping import TokenDropper


class State(NamedTuple):
    """What a student's layer reads and gives. It may give fewer tokens than it read."""

    hidden: Tensor  # (rows, tokens, size)
    mask: Tensor  # (rows, tokens)
    positions: Tensor  # (rows, tokens, 2): a token's place in its row, and 1 in a second text


class Clip(nn.Module):
    """Clips a linear map's input to a fixed range, so int8 needs no pass over it for a scale."""

    def __init__(self) -> None:
        super().__init__()
        self.low, self.high = nn.Buffer(torch.tensor(-1e4)), nn.Buffer(torch.tensor(1e4))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs if self.training else inputs.clamp(self.low, self.high)


class Sublayer(nn.Module):
    """hidden + project(mix(expand(hidden))), with a norm. At width 0 it only adds a bias."""

    def __init__(
        self, size: int, width: int, parts: int, design: LayerDesign, norm: NormPlace
    ) -> None:
        """`parts` is how many values `expand` gives for each channel."""
        super().__init__()
        self.design, self.size, self.width, self.parts = design, size, width, parts
        self.norm_before, self.norm_after = (
            nn.LayerNorm(size, design.norm_epsilon) if norm == place else nn.Identity()
            for place in ("before", "after")
        )
        if width:
            self.expand = nn.ModuleList(nn.Linear(size, width) for _ in range(parts))
            self.project = nn.Linear(width, size)
            self.input_clip, self.feature_clip = Clip(), Clip()
        else:
            self.bias = nn.Parameter(torch.zeros(size))

    def mix(self, parts: list[Tensor], state: State) -> Tensor:
        raise NotImplementedError

    def features(self, state: State) -> Tensor:
        """The input of `project`: (rows, tokens, width)."""
        if not self.width:
            return state.hidden[..., :0]
        normed = self.input_clip(self.norm_before(state.hidden))
        return self.feature_clip(self.mix([linear(normed) for linear in self.expand], state))

    def residual_sum(self, state: State, features: Tensor) -> Tensor:
        return state.hidden + (self.project(features) if self.width else self.bias)

    def forward(self, state: State) -> State:
        total = self.residual_sum(state, self.features(state))
        return state._replace(hidden=self.norm_after(total))


class SelfAttention(Sublayer):
    def __init__(self, size: int, width: int, design: LayerDesign) -> None:
        super().__init__(size, width, 3, design, design.norms[0])
        if design.rotary_frequencies:
            self.frequencies = nn.Buffer(torch.tensor(design.rotary_frequencies))

    def mix(self, parts: list[Tensor], state: State) -> Tensor:
        rows, tokens = state.mask.shape
        query, key, value = (
            part.view(rows, tokens, -1, self.design.head_size).transpose(1, 2) for part in parts
        )
        visible, places = state.mask[:, None, None], state.positions[:, None, :, :1]
        if self.design.window is not None:
            visible = visible * ((places - places.mT).abs() <= self.design.window)
        if self.design.rotary_frequencies:
            query, key = (_rotated(each, places * self.frequencies) for each in (query, key))
        bias = padding_bias(visible)
        if self.training and not query.is_cuda:  # the fused kernel trains slower on a CPU
            attended = (query * self.design.head_size**-0.5 @ key.mT + bias).softmax(-1) @ value
        else:
            attended = F.scaled_dot_product_attention(query, key, value, bias)
        # `reshape` would put this layer's width into a trace that other layers share.
        return attended.transpose(1, 2).contiguous().view(rows, tokens, -1)


def _rotated(heads: Tensor, angles: Tensor) -> Tensor:
    """Rotary position embedding: channel i and channel i + half turn together by angle i."""
    first, second = heads.chunk(2, -1)
    cos, sin = angles.cos().to(heads.dtype), angles.sin().to(heads.dtype)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


class FeedForward(Sublayer):
    def __init__(self, size: int, width: int, design: LayerDesign) -> None:
        super().__init__(size, width, 1 + design.is_gated, design, design.norms[1])
        self.activation = ACT2FN[design.activation]

    def mix(self, parts: list[Tensor], state: State) -> Tensor:
        active = self.activation(parts[0])
        return active * parts[1] if self.design.is_gated else active


class StudentLayer(nn.Module):
    """Tokens are dropped after attention, when the others have read them once more."""

    def __init__(self, size: int, blueprint: LayerBlueprint, is_pair: bool) -> None:
        super().__init__()
        self.attention = SelfAttention(size, blueprint.widths[0], blueprint.design)
        self.dropper = TokenDropper(size, blueprint.keep, is_pair) if blueprint.keep < 1 else None
        self.feed_forward = FeedForward(size, blueprint.widths[1], blueprint.design)

    @property
    def sublayers(self) -> tuple[Sublayer, Sublayer]:
        return self.attention, self.feed_forward

    def structure(self) -> Any:
        """Layers for which this is equal run the same operations, on weights of other sizes."""
        widths = [bool(sublayer.width) for sublayer in self.sublayers]
        size = self.attention.size
        return size, self.attention.design, widths, self.dropper and self.dropper.is_pair

    def forward(self, hidden: Tensor, mask: Tensor, positions: Tensor) -> tuple[Tensor, ...]:
        state = self.attention(State(hidden, mask, positions))
        if self.dropper:
            state = State(*self.dropper(*state))
        return tuple(self.feed_forward(state))
