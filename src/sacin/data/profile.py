"""How long and how foreign the texts are to an encoder, and the settings that follow from that."""

import math
import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from tokenizers import Tokenizer

ENGLISH_BACKBONE = "sentence-transformers/all-MiniLM-L12-v2"
MULTILINGUAL_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SMALL_ENGLISH_ENCODER = "sentence-transformers/paraphrase-MiniLM-L3-v2"
SMALL_ENGLISH_COST = 3 * 384**2  # layers × size²

# Short rows never pay for a higher limit, so the least is generous. Past the most, cost grows
# faster than accuracy.
AUTO_LENGTH_BOUNDS = (64, 256)
_LEAST_STOP_WORDS = 0.03  # of the words; headlines have about 0.1, and prose 0.4
_MOST_EMOJI = 0.05  # of the rows
_EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")
_SAMPLE_ROWS = 20_000
_SAMPLE_CHARACTERS = 20_000  # far more than any encoder reads of one text

Sample = list[tuple[str, ...]]


def sample_of(texts: list[Any]) -> Sample:
    """Take a seeded sample, with each row as a tuple of one or two strings."""
    rows = np.random.default_rng(0).permutation(len(texts))[:_SAMPLE_ROWS]
    tuples = ((texts[row],) if isinstance(texts[row], str) else texts[row] for row in rows)
    return [tuple(part[:_SAMPLE_CHARACTERS] for part in parts) for parts in tuples]


def choose_backbone(sample: Sample) -> str:
    """Choose the multilingual encoder, unless the texts are English and few of them have emoji."""
    text = unicodedata.normalize("NFC", " ".join(part[:200] for row in sample for part in row))
    letters = {letter: count for letter, count in Counter(text).items() if letter.isalpha()}
    foreign = sum(count for letter, count in letters.items() if not letter.isascii())
    words = re.findall(r"[^\W\d]{3,}", text.lower())  # shorter ones occur in many languages
    is_english = sum(map(ENGLISH_STOP_WORDS.__contains__, words)) >= _LEAST_STOP_WORDS * len(words)
    is_english &= foreign <= 0.01 * sum(letters.values())
    # To the English encoder every emoji is the same unknown token.
    has_emoji = sum(any(map(_EMOJI.search, row)) for row in sample) > _MOST_EMOJI * len(sample)
    return ENGLISH_BACKBONE if is_english and not has_emoji else MULTILINGUAL_BACKBONE


def count_tokens(
    tokenizer: Tokenizer, unknown_id: int | None, sample: Sample
) -> tuple[np.ndarray, float]:
    """Measure each row's length in tokens, and the share of all tokens that are unknown."""
    lengths, unknown = [], 0
    for start in range(0, len(sample), 1000):
        inputs = [row if len(row) == 2 else row[0] for row in sample[start : start + 1000]]
        for encoding in tokenizer.encode_batch_fast(inputs):
            lengths.append(len(encoding))
            unknown += 0 if unknown_id is None else encoding.ids.count(unknown_id)
    return np.array(lengths), unknown / sum(lengths)


def choose_max_length(lengths: np.ndarray, encoder_limit: int) -> int:
    """Room for 99% of the rows, in steps of 16."""
    wanted = 16 * math.ceil(np.percentile(lengths, 99) / 16)
    least, most = AUTO_LENGTH_BOUNDS
    return min(max(wanted, least), most, encoder_limit)
