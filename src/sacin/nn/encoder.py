"""A Hugging Face encoder, taken apart into transformers' own embeddings and layers."""

from typing import NamedTuple

from torch import Tensor, nn

from sacin.nn.attention import padding_bias
from sacin.nn.blueprint import LayerDesign


class Embeddings(nn.Module):
    """Eq. 1: token ids and segment ids (rows, tokens) -> (rows, tokens, size)."""

    def __init__(self, inner: nn.Module, has_segments: bool) -> None:
        super().__init__()
        self.inner = inner
        self.has_segments = has_segments

    def extra_repr(self) -> str:
        return f"has_segments={self.has_segments}"  # export traces modules of one repr once

    def forward(self, ids: Tensor, segments: Tensor) -> Tensor:
        if self.has_segments:
            return self.inner(input_ids=ids, token_type_ids=segments)
        return self.inner(input_ids=ids)


class Block(nn.Module):
    """Eq. 2: one Transformer layer, (rows, tokens, size) -> the same.

    Export traces blocks of one `repr` once, so blocks that compute differently must differ in it.
    """

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        return self.inner(hidden, padding_bias(mask)[:, None, None])


class SublayerWeights(NamedTuple):
    expand: list[nn.Module]  # linear maps: query, key and value, or those before the activation
    project: nn.Module
    norm: nn.Module


class LayerAnatomy(NamedTuple):
    """What pruning needs to know of one layer."""

    design: LayerDesign
    attention: SublayerWeights
    feed_forward: SublayerWeights


class Anatomy(NamedTuple):
    embeddings: Embeddings
    blocks: list[Block]
    final_norm: nn.Module = nn.Identity()  # a pre-norm encoder's; each head gets a copy
