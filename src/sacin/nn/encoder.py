"""A Hugging Face encoder, taken apart into transformers' own embeddings and layers."""

from torch import Tensor, nn
from transformers import PreTrainedModel

from sacin.nn.attention import padding_bias


class Embeddings(nn.Module):
    """Eq. 1: token ids and segment ids (rows, tokens) -> (rows, tokens, size)."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, ids: Tensor, segments: Tensor) -> Tensor:
        return self.inner(input_ids=ids, token_type_ids=segments)


class Block(nn.Module):
    """Eq. 2: one Transformer layer, (rows, tokens, size) -> the same."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        return self.inner(hidden, padding_bias(mask)[:, None, None])


def take_apart(encoder: PreTrainedModel) -> tuple[Embeddings, list[Block]]:
    layers = encoder.get_submodule("encoder.layer").children()
    return Embeddings(encoder.get_submodule("embeddings")), [Block(layer) for layer in layers]
