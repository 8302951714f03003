"""XLM-R, which is RoBERTa with another vocabulary."""

from sacin.nn.families.roberta import head_layers, max_tokens, take_apart

__all__ = ["head_layers", "max_tokens", "take_apart"]
