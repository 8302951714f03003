"""XLM-R, which is RoBERTa with another vocabulary."""

from sacin.nn.families.roberta import max_tokens, take_apart

__all__ = ["max_tokens", "take_apart"]
