"""A text as a bag of hashed words, stems and bigrams.

docs/tiny-models.md specifies it. Saved models depend on every detail here.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from sacin.files import write_json
from sacin.nn.checked_path import ModelPath
from sacin.runtime.hashing import Hasher
from sacin.runtime.tokens import Text, Tokens

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio; products wrap around
_MAX_COUNT = 127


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

    def __call__(self, texts: Sequence[Text]) -> Tokens:
        words = self._hasher(texts)
        rows = np.repeat(np.arange(len(texts)), words.lengths)
        whole, stem = words.digests.view("<u8")[:, ::8][words.ids].T + words.segments.astype("u8")
        in_one_row = rows[:-1] == rows[1:]
        bigrams = (whole[:-1] * _MIXER + whole[1:])[in_one_row]
        buckets = (np.concatenate([whole, stem, bigrams]) * _MIXER >> 32).astype(int) % self.buckets
        owners = np.concatenate([rows, rows, rows[1:][in_one_row]])
        keys, counts = np.unique(owners * self.buckets + buckets, return_counts=True)
        owner, ids = np.divmod(keys, self.buckets)
        counts = counts.clip(max=_MAX_COUNT).astype(np.int8)
        return Tokens(ids.astype(np.int32), counts, np.bincount(owner), words.truncated)
