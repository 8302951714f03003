"""A text as counts of hashed words, stems and bigrams.

docs/tiny-models.md specifies it. Saved models depend on every detail here.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from sacin.files import write_json
from sacin.nn.checked_path import ModelPath
from sacin.runtime.hashing import Hasher
from sacin.runtime.tokens import Text, Tokens

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio; products wrap around
MAX_COUNT = 127


class Ngrams(NamedTuple):
    """Each occurrence of an n-gram in some rows, before n-grams share buckets."""

    numbers: np.ndarray  # its 64-bit hash
    rows: np.ndarray
    sides: np.ndarray  # 1 if it starts in the second text of a pair, and else 0
    truncated: np.ndarray  # for each row


class NgramHasher:
    """A row's `ids` are its distinct buckets, and its `segments` say how often each occurs."""

    FILE_NAME = "ngrams.json"

    def __init__(self, max_length: int, buckets: int) -> None:
        self.max_length, self.buckets = max_length, buckets
        self._hasher = Hasher(max_length)

    @classmethod
    def load(cls, folder: ModelPath) -> Self:
        return cls(**json.loads((folder / cls.FILE_NAME).read_bytes()))

    def save(self, folder: Path) -> None:
        write_json(
            folder / self.FILE_NAME, {"max_length": self.max_length, "buckets": self.buckets}
        )

    def ngrams(self, texts: Sequence[Text]) -> Ngrams:
        words = self._hasher(texts)
        rows = np.repeat(np.arange(len(texts)), words.lengths)
        whole, stem = words.digests.view("<u8")[:, ::8][words.ids].T + words.segments.astype("u8")
        firsts = np.flatnonzero(rows[:-1] == rows[1:])
        numbers = np.concatenate([whole, stem, whole[firsts] * _MIXER + whole[firsts + 1]])
        owners, segments = (np.concatenate([a, a, a[firsts]]) for a in (rows, words.segments))
        return Ngrams(numbers, owners, segments & 1, words.truncated)

    def bucket_of(self, numbers: np.ndarray) -> np.ndarray:
        return (numbers * _MIXER >> 32).astype(int) % self.buckets

    def __call__(self, texts: Sequence[Text]) -> Tokens:
        numbers, rows, _, truncated = self.ngrams(texts)
        keys, counts = np.unique(rows * self.buckets + self.bucket_of(numbers), return_counts=True)
        owner, ids = np.divmod(keys, self.buckets)
        counts = counts.clip(max=MAX_COUNT).astype(np.int8)
        return Tokens(ids.astype(np.int32), counts, np.bincount(owner), truncated)
