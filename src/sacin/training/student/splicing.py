"""More texts to distil on: training texts with a span replaced by words from another."""

import numpy as np
import torch
from torch import Tensor, nn

from sacin.runtime.tokens import Tokens

_SPLICED_SHARE = 0.5  # of the rows
_LONGEST_SPAN = 0.6  # of a row's tokens
_LONGEST_SPAN_OF_A_PAIR = 0.15  # a longer one makes any two texts unrelated
_MAX_WORDS = 2_000_000


class Splicer(nn.Module):
    """Rows keep their length, and special tokens keep their place, so a pair stays a pair."""

    def __init__(self, tokens: Tokens, is_pair: bool) -> None:
        super().__init__()
        self.longest_span = _LONGEST_SPAN_OF_A_PAIR if is_pair else _LONGEST_SPAN
        ends = tokens.lengths.cumsum()
        special = np.unique(tokens.ids[np.concatenate([ends - tokens.lengths, ends - 1])])
        words = tokens.ids[:_MAX_WORDS][~np.isin(tokens.ids[:_MAX_WORDS], special)]
        self.special = nn.Buffer(torch.from_numpy(special).long(), persistent=False)
        self.words = nn.Buffer(torch.from_numpy(words).long(), persistent=False)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        if not len(self.words):
            return ids
        lengths = mask.sum(1, keepdim=True)
        sizes = torch.rand_like(lengths) * self.longest_span * lengths
        sizes *= torch.rand_like(lengths) < _SPLICED_SHARE
        starts = (torch.rand_like(lengths) * (lengths - sizes)).long()
        offsets = torch.arange(ids.shape[1], device=ids.device) - starts
        donors = (torch.randint_like(starts, len(self.words)) + offsets) % len(self.words)
        in_span = (offsets >= 0) & (offsets < sizes) & ~torch.isin(ids, self.special)
        return torch.where(in_span & mask.bool(), self.words[donors], ids)
