"""RoBERTa: BERT's layout, with positions that count from after the padding id."""

from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel

from sacin.nn.families.bert import layer_anatomy, take_apart

__all__ = ["head_layers", "layer_anatomy", "max_tokens", "take_apart"]


def max_tokens(config: PreTrainedConfig) -> int:
    return config.max_position_embeddings - config.pad_token_id - 1


def head_layers(classifier: PreTrainedModel) -> list[nn.Module]:
    part = classifier.get_submodule
    return [part("classifier.dense"), nn.Tanh(), part("classifier.out_proj")]
