"""ModernBERT: pre-norm, with rotary positions, and most layers attending within a window."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel

from sacin.nn.attention import padding_bias
from sacin.nn.blueprint import LayerDesign
from sacin.nn.encoder import Anatomy, Block, Embeddings, LayerAnatomy, SublayerWeights
from sacin.nn.families.bert import max_tokens

__all__ = ["head_layers", "layer_anatomy", "max_tokens", "take_apart"]


class RotaryBlock(Block):
    """A layer that also needs rotary positions and, if it is local, a window."""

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


def layer_anatomy(block: RotaryBlock, config: PreTrainedConfig) -> LayerAnatomy:
    """Point to a layer's weights, for pruning."""
    part = block.inner.get_submodule
    return LayerAnatomy(
        LayerDesign(
            head_size=config.hidden_size // config.num_attention_heads,
            activation=config.hidden_activation,
            is_gated=True,
            norm_epsilon=config.norm_eps,
            norms=("none" if isinstance(part("attn_norm"), nn.Identity) else "before", "before"),
            rotary_frequencies=tuple(block.rotary.get_buffer(f"{block.kind}_inv_freq").tolist()),
            window=block.window if block.kind == "sliding_attention" else None,
        ),
        SublayerWeights([part("attn.Wqkv")], part("attn.Wo"), part("attn_norm")),
        SublayerWeights([part("mlp.Wi")], part("mlp.Wo"), part("mlp_norm")),
    )


def head_layers(classifier: PreTrainedModel) -> list[nn.Module]:
    part = classifier.get_submodule
    return [part("head"), part("classifier")]
