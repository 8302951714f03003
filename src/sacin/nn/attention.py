"""Attention on Attention (AoA) and the classifier built on it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def padding_bias(mask: Tensor) -> Tensor:
    """0 for a token and, for padding, a score that softmax maps to zero in half precision too."""
    return (mask - 1.0) * 1e4


class AttentionOnAttention(nn.Module):
    """Eq. 3-4: attend, then gate the result by how well it fits the query."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(size, width)
        self.key = nn.Linear(size, width, bias=False)
        self.value = nn.Linear(size, width)
        self.information_and_gate = nn.Linear(2 * width, 2 * width)

    def forward(self, queries: Tensor, states: Tensor, mask: Tensor) -> Tensor:
        """(rows, queries, size), (rows, tokens, size), (rows, tokens) -> (rows, queries, width)."""
        query = self.query(queries)
        # The key and value maps are linear, so they can act once a query instead of once a token.
        probe = query @ self.key.weight * self.key.out_features**-0.5
        weights = (probe @ states.transpose(1, 2) + padding_bias(mask)[:, None]).softmax(-1)
        attended = self.value(weights @ states)
        return F.glu(self.information_and_gate(torch.cat([query, attended], -1)))


class AoAHead(nn.Module):
    """Eq. 5, for the first token alone: (rows, tokens, size) -> logits (rows, outputs)."""

    def __init__(self, size: int, width: int, outputs: int) -> None:
        super().__init__()
        self.attention = AttentionOnAttention(size, width)
        self.output = nn.Linear(width, outputs)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        return self.output(self.attention(hidden[:, :1], hidden, mask)[:, 0])
