"""From texts to padded token ids, the same way in training and in serving."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

Text = str | tuple[str, str]

TOKENIZER_FILE = "tokenizer.json"
# Tokenizers read a whole text before they cut it, so a huge one is first cut by characters.
MAX_CHARACTERS_PER_TOKEN = 100
# An encoding takes far more memory than its ids, so only this many exist at once.
_TEXTS_PER_CALL = 2048


class Padded(NamedTuple):
    """Each (rows, tokens). The mask is 1.0 for a token and 0.0 for padding."""

    ids: np.ndarray
    segments: np.ndarray
    mask: np.ndarray


@dataclass(frozen=True)
class Tokens:
    ids: list[list[int]]
    segments: list[list[int]]
    lengths: np.ndarray
    truncated: np.ndarray

    def padded(self, rows: np.ndarray) -> Padded:
        lengths = self.lengths[rows]
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids, segments = np.zeros((2, *mask.shape), np.int64)
        ids[mask] = [token for row in rows for token in self.ids[row]]
        segments[mask] = [segment for row in rows for segment in self.segments[row]]
        return Padded(ids, segments, mask.astype(np.float32))


def read_tokenizer(folder: Path) -> Tokenizer:
    return Tokenizer.from_buffer((folder / TOKENIZER_FILE).read_bytes())


def tokenize(tokenizer: Tokenizer, texts: Sequence[Text]) -> Tokens:
    """`tokenizer` must have truncation enabled, and no padding."""
    assert tokenizer.truncation is not None
    limit = tokenizer.truncation["max_length"] * MAX_CHARACTERS_PER_TOKEN
    ids, segments, truncated = [], [], []
    for start in range(0, len(texts), _TEXTS_PER_CALL):
        whole = texts[start : start + _TEXTS_PER_CALL]
        encodings = tokenizer.encode_batch_fast([_readable(text, limit) for text in whole])
        for text, encoding in zip(whole, encodings, strict=True):
            ids.append(encoding.ids)
            segments.append(encoding.type_ids)
            characters = len(text) if isinstance(text, str) else max(map(len, text))
            truncated.append(characters > limit or bool(encoding.overflowing))
    return Tokens(
        ids, segments, np.array([len(row) for row in ids], int), np.array(truncated, bool)
    )


def _readable(text: Text, limit: int) -> Text:
    """Cut to `limit` characters, and replace lone surrogates, which tokenizers refuse."""
    if isinstance(text, str):
        return text[:limit].encode(errors="replace").decode()
    first, second = (part[:limit].encode(errors="replace").decode() for part in text)
    return first, second
