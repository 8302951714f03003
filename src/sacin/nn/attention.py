"""Attention with few queries, and Attention on Attention (AoA)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def padding_bias(mask: Tensor) -> Tensor:
    """0 for a token and, for padding, a score that softmax maps to zero in half precision too."""
    return (mask - 1.0) * 1e4


class Attention(nn.Module):
    """Eq. 3, with one head."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(size, width)
        self.key = nn.Linear(size, width, bias=False)
        self.value = nn.Linear(size, width)

    def forward(self, queries: Tensor, states: Tensor, mask: Tensor) -> Tensor:
        """Map queries (rows, queries, size) over states to (rows, queries, width)."""
        return self.attend(self.query(queries), states, mask)

    def attend(self, query: Tensor, states: Tensor, mask: Tensor) -> Tensor:
        # The key and value maps are linear, so they can act once a query instead of once a token.
        probe = query @ self.key.weight * self.key.out_features**-0.5
        weights = (probe @ states.transpose(1, 2) + padding_bias(mask)[:, None]).softmax(-1)
        return self.value(weights @ states)


class AttentionOnAttention(Attention):
    """Eq. 4: attend, then gate the result by how well it fits the query."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__(size, width)
        self.information_and_gate = nn.Linear(2 * width, 2 * width)

    def forward(self, queries: Tensor, states: Tensor, mask: Tensor) -> Tensor:
        query = self.query(queries)
        attended = self.attend(query, states, mask)
        return F.glu(self.information_and_gate(torch.cat([query, attended], -1)))


ATTENTION = {"aoa": AttentionOnAttention, "attention": Attention}
