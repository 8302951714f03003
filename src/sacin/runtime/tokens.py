"""From texts to padded token ids, the same way in training and in serving."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np
from tokenizers import Tokenizer

from sacin.nn.checked_path import ModelPath

Text = str | tuple[str, str]

# Tokenizers read a whole text before they cut it, so a huge one is first cut by characters.
MAX_CHARACTERS_PER_TOKEN = 100
# An encoding takes far more memory than its ids, so only this many exist at once.
_TEXTS_PER_CALL = 2048


class Padded(NamedTuple):
    """Each (rows, tokens). The mask is 1.0 for a token and 0.0 for padding."""

    ids: np.ndarray
    segments: np.ndarray
    mask: np.ndarray
    words: np.ndarray | None = None  # for a tiny model, the projections that `ids` index


def positions_of(ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Give each token's place in its row, and 1 if it is in a pair's second text.

    Some encoders have no segment ids, but all end the first text with the token that ends the row.
    """
    last = ids[np.arange(len(ids)), lengths - 1]
    positions = np.empty((*ids.shape, 2), np.int64)
    positions[..., 0] = np.arange(ids.shape[1])
    positions[..., 1] = positions[..., 0] > (ids == last[:, None]).argmax(1, keepdims=True)
    return positions


@dataclass(frozen=True)
class Tokens:
    """`ids` and `segments` hold all the rows, end to end."""

    ids: np.ndarray
    segments: np.ndarray
    lengths: np.ndarray
    truncated: np.ndarray

    @cached_property
    def _starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    def padded(self, rows: np.ndarray) -> Padded:
        places = np.arange(self.lengths[rows].max())
        mask = places < self.lengths[rows, None]
        positions = (self._starts[rows, None] + places) * mask
        ids, segments = (a[positions].astype(np.int64) * mask for a in (self.ids, self.segments))
        return Padded(ids, segments, mask.astype(np.float32))


class Reader(Protocol):
    """A submodel's way from raw text to its first part's inputs."""

    def __call__(self, texts: Sequence[Text]) -> Tokens: ...
    def save(self, folder: Path) -> None: ...


class Subwords:
    """An encoder's tokenizer, which must have truncation enabled and no padding."""

    FILE_NAME = "tokenizer.json"

    def __init__(self, tokenizer: Tokenizer) -> None:
        assert tokenizer.truncation is not None
        self._tokenizer = tokenizer
        self._limit = tokenizer.truncation["max_length"] * MAX_CHARACTERS_PER_TOKEN
        keeps_end = tokenizer.truncation["direction"] == "left"
        self._kept = slice(-self._limit, None) if keeps_end else slice(self._limit)

    @classmethod
    def load(cls, folder: ModelPath) -> Self:
        return cls(Tokenizer.from_buffer((folder / cls.FILE_NAME).read_bytes()))

    def save(self, folder: Path) -> None:
        self._tokenizer.save(str(folder / self.FILE_NAME), pretty=False)

    def __call__(self, texts: Sequence[Text]) -> Tokens:
        ids, segments, truncated, limit = [], [], [], self._limit
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            whole = texts[start : start + _TEXTS_PER_CALL]
            encodings = self._tokenizer.encode_batch_fast([_readable(t, self._kept) for t in whole])
            for text, encoding in zip(whole, encodings, strict=True):
                ids.append(encoding.ids)
                segments.append(encoding.type_ids)
                characters = len(text) if isinstance(text, str) else max(map(len, text))
                truncated.append(characters > limit or bool(encoding.overflowing))
        return Tokens(
            np.fromiter(chain.from_iterable(ids), np.int32),
            np.fromiter(chain.from_iterable(segments), np.int8),
            np.fromiter(map(len, ids), int),
            np.array(truncated, bool),
        )


def _readable(text: Text, kept: slice) -> Text:
    """Cut to the `kept` characters, and replace lone surrogates, which tokenizers refuse."""
    if isinstance(text, str):
        return text[kept].encode(errors="replace").decode()
    first, second = (part[kept].encode(errors="replace").decode() for part in text)
    return first, second
