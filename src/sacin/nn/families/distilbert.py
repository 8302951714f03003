"""DistilBERT, which has no segments."""

from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel

from sacin.nn.blueprint import LayerDesign
from sacin.nn.encoder import Anatomy, Block, Embeddings, LayerAnatomy, SublayerWeights
from sacin.nn.families.bert import max_tokens

__all__ = ["head_layers", "layer_anatomy", "max_tokens", "take_apart"]


def take_apart(encoder: PreTrainedModel) -> Anatomy:
    embeddings = Embeddings(encoder.get_submodule("embeddings"), has_segments=False)
    layers = encoder.get_submodule("transformer.layer").children()
    return Anatomy(embeddings, [Block(layer) for layer in layers])


def layer_anatomy(block: Block, config: PreTrainedConfig) -> LayerAnatomy:
    """Point to a layer's weights, for pruning."""
    part = block.inner.get_submodule
    return LayerAnatomy(
        LayerDesign(
            head_size=config.dim // config.n_heads, activation=config.activation, norm_epsilon=1e-12
        ),
        SublayerWeights(
            [part(f"attention.{name}_lin") for name in "qkv"],
            part("attention.out_lin"),
            part("sa_layer_norm"),
        ),
        SublayerWeights([part("ffn.lin1")], part("ffn.lin2"), part("output_layer_norm")),
    )


def head_layers(classifier: PreTrainedModel) -> list[nn.Module]:
    part = classifier.get_submodule
    return [part("pre_classifier"), nn.ReLU(), part("classifier")]
