"""Checking that a checkpoint, as sacin runs it, is the model that transformers runs."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from sacin.errors import SacinError
from sacin.nn.network import Network
from sacin.nn.pretrained import load_auto_tokenizer
from sacin.runtime.tokens import MAX_CHARACTERS_PER_TOKEN, Subwords, Text

_TOKENISED_ROWS, _RUN_ROWS = 1000, 16
_TOLERANCE = 1e-3  # on fp32 logits


@torch.no_grad()
def check_against_transformers(
    source: dict[str, Any],
    original: PreTrainedModel,
    network: Network,
    reader: Subwords,
    texts: Sequence[Text],
) -> None:
    """Refuse a checkpoint whose own tokenizer or model treats some of `texts` differently.

    The guarantee cannot see such a difference, because its original is sacin's own fp32 network.
    """
    name, max_length = source["name"], source["max_length"]
    tokenizer = load_auto_tokenizer(name)
    rows = _rows_to_check(texts, max_length, tokenizer.all_special_tokens)
    columns = map(list, zip(*rows, strict=True))
    theirs = tokenizer(*columns, truncation=True, max_length=max_length)
    ours = reader([row if len(row) == 2 else row[0] for row in rows])
    device, refusal = original.device, f"sacin cannot run '{name}' as transformers does"
    if [ids.tolist() for ids in np.split(ours.ids, ours.lengths.cumsum()[:-1])] != theirs.input_ids:
        raise SacinError(f"{refusal}: its tokenizer gives other tokens")
    for row in range(min(_RUN_ROWS, len(rows))):
        inputs = {key: torch.tensor([values[row]], device=device) for key, values in theirs.items()}
        expected = original.eval()(**inputs).logits
        ids, segments, mask, _ = ours.padded(np.array([row]))
        actual = network.eval().logits(
            *(torch.from_numpy(a).to(device) for a in (ids, segments, mask))
        )
        if not torch.allclose(actual, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
            error = (actual - expected).abs().max()
            raise SacinError(f"{refusal}: the logits differ by {error:.2g} on {ids.size} tokens")


def _rows_to_check(
    texts: Sequence[Text], max_length: int, special_tokens: list[str]
) -> list[tuple[str, ...]]:
    """Choose a row too long for the model, one that spells special tokens, and a sample."""
    order = np.random.default_rng(0).permutation(len(texts))[:_TOKENISED_ROWS]
    sample = [(text,) if isinstance(text, str) else text for text in (texts[row] for row in order)]
    long = tuple(
        " ".join(text[:1000] for text in islice(cycle(side), max_length))
        for side in zip(*sample, strict=True)
    )
    special = tuple(f"{' '.join(special_tokens)} {text}" for text in sample[0])
    limit = max_length * MAX_CHARACTERS_PER_TOKEN  # sacin reads no more of any text
    return [tuple(text[:limit] for text in row) for row in (long, special, *sample)]
