"""BERT, and the models that share its code, such as MiniLM."""

from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel

from sacin.nn.encoder import Anatomy, Block, Embeddings


def take_apart(encoder: PreTrainedModel) -> Anatomy:
    embeddings = Embeddings(encoder.get_submodule("embeddings"), encoder.config.type_vocab_size > 1)
    layers = encoder.get_submodule("encoder.layer").children()
    return Anatomy(embeddings, [Block(layer) for layer in layers])


def max_tokens(config: PreTrainedConfig) -> int:
    return config.max_position_embeddings


def head_layers(classifier: PreTrainedModel) -> list[nn.Module]:
    part = classifier.get_submodule
    return [part("bert.pooler.dense"), nn.Tanh(), part("classifier")]
