"""Dropping the tokens that matter least to the answer."""

import torch
from torch import Tensor, nn

from sacin.nn.attention import padding_bias

# Of a text, or of each text of a pair. In a shorter one, every token matters.
LEAST_TOKENS = 24
_PRIORITY = 1e3  # above any learned score, and under the bias of padding


class TokenDropper(nn.Module):
    """Keeps a share of each row's own tokens, by a linear score, so a batch changes no answer.

    The first token always stays first. The others lose their order, and `positions` has it.
    """

    def __init__(self, size: int, keep: float, is_pair: bool) -> None:
        super().__init__()
        self.is_pair = is_pair
        self.keep = nn.Buffer(torch.tensor(keep))
        self.score = nn.Parameter(torch.zeros(size), requires_grad=False)

    def forward(
        self, hidden: Tensor, mask: Tensor, positions: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        present = mask.float()
        scores = (self.score[None] @ hidden.mT)[
            :, 0
        ]  # far faster in ONNX Runtime than its transpose
        scores = scores.float() + 2 * _PRIORITY * (positions[..., 0] == 0)
        if self.is_pair:
            second = present * positions[..., 1]
            chosen = self._best(scores, present - second) + self._best(scores, second)
            scores, counts = scores + _PRIORITY * chosen, chosen.sum(1, keepdim=True)
        else:
            counts = self._quota(present)
        width = counts.max().long().item()
        torch._check(width >= 1)
        order = (scores + padding_bias(present)).topk(width).indices  # type: ignore[arg-type]
        kept = torch.arange(order.shape[0], device=order.device)[:, None], order
        new_mask = torch.arange(width, device=order.device) < counts
        return hidden[kept], new_mask.to(mask.dtype), positions[kept]

    def _quota(self, present: Tensor) -> Tensor:
        lengths = present.sum(1, keepdim=True)
        return (lengths * self.keep).ceil().clamp(min=LEAST_TOKENS).minimum(lengths)

    def _best(self, scores: Tensor, present: Tensor) -> Tensor:
        """1 for the tokens that one text of a pair keeps."""
        ranks = (scores + padding_bias(present)).argsort(descending=True).argsort()
        return (ranks < self._quota(present)).float()
