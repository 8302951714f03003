"""ModernBERT: pre-norm, with rotary positions, and most layers attending within a window."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from sacin.nn.attention import padding_bias
from sacin.nn.encoder import Anatomy, Block, Embeddings
from sacin.nn.families.bert import max_tokens

__all__ = ["head_layers", "max_tokens", "take_apart"]


class RotaryBlock(Block):
    def __init__(self, inner: nn.Module, rotary: nn.Module, kind: str, window: int) -> None:
        super().__init__(inner)
        self.rotary, self.kind, self.window = rotary, kind, window

    def extra_repr(self) -> str:
        return self.kind

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        positions = torch.arange(hidden.shape[1], device=hidden.device)
        visible = mask[:, None, None]
        if self.kind == "sliding_attention":
            visible = visible * ((positions[:, None] - positions).abs() <= self.window)
        rotation = self.rotary(hidden, positions[None], self.kind)
        return self.inner(hidden, padding_bias(visible), position_embeddings=rotation)


def take_apart(encoder: PreTrainedModel) -> Anatomy:
    config, rotary = encoder.config, encoder.get_submodule("rotary_emb")
    layers = zip(encoder.get_submodule("layers").children(), config.layer_types, strict=True)
    return Anatomy(
        Embeddings(encoder.get_submodule("embeddings"), has_segments=False),
        [RotaryBlock(layer, rotary, kind, config.sliding_window) for layer, kind in layers],
        encoder.get_submodule("final_norm"),
    )


def head_layers(classifier: PreTrainedModel) -> list[nn.Module]:
    part = classifier.get_submodule
    return [part("head"), part("classifier")]
