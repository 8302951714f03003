"""BERT, and the models that share its code, such as MiniLM."""

from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel

from sacin.nn.blueprint import LayerDesign
from sacin.nn.encoder import Anatomy, Block, Embeddings, LayerAnatomy, SublayerWeights


def take_apart(encoder: PreTrainedModel) -> Anatomy:
    embeddings = Embeddings(encoder.get_submodule("embeddings"), encoder.config.type_vocab_size > 1)
    layers = encoder.get_submodule("encoder.layer").children()
    return Anatomy(embeddings, [Block(layer) for layer in layers])


def layer_anatomy(block: Block, config: PreTrainedConfig) -> LayerAnatomy:
    """Point to a layer's weights, for pruning."""
    part = block.inner.get_submodule
    return LayerAnatomy(
        LayerDesign(
            head_size=config.hidden_size // config.num_attention_heads,
            activation=config.hidden_act,
            norm_epsilon=config.layer_norm_eps,
        ),
        SublayerWeights(
            [part(f"attention.self.{name}") for name in ("query", "key", "value")],
            part("attention.output.dense"),
            part("attention.output.LayerNorm"),
        ),
        SublayerWeights(
            [part("intermediate.dense")], part("output.dense"), part("output.LayerNorm")
        ),
    )


def max_tokens(config: PreTrainedConfig) -> int:
    return config.max_position_embeddings


def head_layers(classifier: PreTrainedModel) -> list[nn.Module]:
    part = classifier.get_submodule
    return [part("bert.pooler.dense"), nn.Tanh(), part("classifier")]
