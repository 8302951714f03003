"""XLM-R, which is RoBERTa with another vocabulary."""

from sacin.nn.families.roberta import head_layers, layer_anatomy, max_tokens, take_apart

__all__ = ["head_layers", "layer_anatomy", "max_tokens", "take_apart"]
