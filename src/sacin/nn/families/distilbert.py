"""DistilBERT, which has no segments."""

from torch import nn
from transformers import PreTrainedModel

from sacin.nn.encoder import Anatomy, Block, Embeddings
from sacin.nn.families.bert import max_tokens

__all__ = ["head_layers", "max_tokens", "take_apart"]


def take_apart(encoder: PreTrainedModel) -> Anatomy:
    embeddings = Embeddings(encoder.get_submodule("embeddings"), has_segments=False)
    layers = encoder.get_submodule("transformer.layer").children()
    return Anatomy(embeddings, [Block(layer) for layer in layers])


def head_layers(classifier: PreTrainedModel) -> list[nn.Module]:
    part = classifier.get_submodule
    return [part("pre_classifier"), nn.ReLU(), part("classifier")]
