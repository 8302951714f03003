"""PRADO's projection: from a word to 512 values of -1, 0 or 1, with no vocabulary.

docs/tiny-models.md specifies it. Saved models depend on every detail here.
"""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import shake_128
from itertools import chain, count
from pathlib import Path
from typing import Self

import numpy as np

from sacin.files import write_json
from sacin.nn.checked_path import ModelPath
from sacin.runtime.tokens import MAX_CHARACTERS_PER_TOKEN, Padded, Text, Tokens

_HALF_BYTES = 64
_STEM_CHARACTERS = 5

# Fixed ranges, because what \s and \w match changes with the version of Unicode.
_SPACE = r"\x00-\x20\x7f-\xa0\u1680\u2000-\u200b\u2028-\u202f\u3000\ufeff"
_STANDS_ALONE = (
    r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e\xa1-\xbf\u060c\u061f\u0964\u0e00-\u109f\u1780-\u17ff"
    r"\u2010-\u2bff\u2e00-\u9fff\uac00-\ud7af\uf900-\ufaff\ufe00-\ufe6f\U0001f000-\U0003ffff"
)
_WORD = re.compile(f"[^{_SPACE}{_STANDS_ALONE}]+|[^{_SPACE}]")

# A byte is four pairs of bits, highest first, and a pair's value is its first bit less its second.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)).reshape(256, 4, 2).astype(np.int8)
_FOUR_VALUES = (_BITS[..., 0] - _BITS[..., 1]).view(np.int32)[:, 0]


def words_of(text: str) -> list[str]:
    """Split a text into normalised words. A text with none has one, the empty word."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold()) or [""]


def _digest(word: str) -> bytes:
    """The second half is of the word's start, which its other forms share."""
    whole, stem = word.encode(errors="replace"), word[:_STEM_CHARACTERS].encode(errors="replace")
    return shake_128(whole).digest(_HALF_BYTES) + shake_128(stem + b" ").digest(_HALF_BYTES)


@dataclass(frozen=True)
class HashedTokens(Tokens):
    digests: np.ndarray  # (distinct words, bytes), which `ids` index

    def padded(self, rows: np.ndarray) -> Padded:
        """Pad the rows, and project each distinct word once, so the bottleneck runs less."""
        ids, segments, mask, _ = super().padded(rows)
        distinct, places = np.unique(ids, return_inverse=True)
        projections = _FOUR_VALUES.take(self.digests[distinct]).view(np.int8)
        return Padded(places.reshape(ids.shape), segments, mask, projections)


class Hasher:
    """Reads texts as hashed words, with no vocabulary."""

    FILE_NAME = "hasher.json"

    def __init__(self, max_length: int) -> None:
        self._max_length = max_length
        self._limit = max_length * MAX_CHARACTERS_PER_TOKEN

    @classmethod
    def load(cls, folder: ModelPath) -> Self:
        return cls(**json.loads((folder / cls.FILE_NAME).read_bytes()))

    def save(self, folder: Path) -> None:
        write_json(folder / self.FILE_NAME, {"max_length": self._max_length})

    def __call__(self, texts: Sequence[Text]) -> HashedTokens:
        numbers: dict[str, int] = defaultdict(count().__next__)
        ids, segments, truncated = [], [], []
        for text in texts:
            words, sides, cut = self._single(text) if isinstance(text, str) else self._pair(*text)
            ids.append(list(map(numbers.__getitem__, words)))
            segments.append(sides)
            truncated.append(cut)
        return HashedTokens(
            np.fromiter(chain.from_iterable(ids), np.int32),
            np.frombuffer(b"".join(segments), np.int8),
            np.fromiter(map(len, ids), int),
            np.array(truncated, bool),
            np.frombuffer(b"".join(map(_digest, numbers)), np.uint8).reshape(-1, 2 * _HALF_BYTES),
        )

    def _single(self, text: str) -> tuple[list[str], bytes, bool]:
        words = words_of(text[: self._limit])
        kept = words[: self._max_length]
        return kept, bytes(len(kept)), len(kept) < len(words) or len(text) > self._limit

    def _pair(self, first: str, second: str) -> tuple[list[str], bytes, bool]:
        """Read a pair. A word's segment is its side, plus 2 if the other side has it too."""
        (left, _, left_cut), (right, _, right_cut) = self._single(first), self._single(second)
        room = self._max_length
        cut = left_cut or right_cut or len(left) + len(right) > room
        left = left[: max(room // 2, room - len(right))]
        right = right[: room - len(left)]
        shared = set(left) & set(right)
        sides = [2 * (word in shared) for word in left] + [1 + 2 * (w in shared) for w in right]
        return left + right, bytes(sides), cut
