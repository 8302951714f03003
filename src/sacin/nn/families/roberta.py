"""RoBERTa: BERT's layout, with positions that count from after the padding id."""

from transformers import PreTrainedConfig

from sacin.nn.families.bert import take_apart

__all__ = ["max_tokens", "take_apart"]


def max_tokens(config: PreTrainedConfig) -> int:
    return config.max_position_embeddings - config.pad_token_id - 1
