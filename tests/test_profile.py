import numpy as np
import pytest

from sacin.data import profile
from sacin.nn.pretrained import load_tokenizer


@pytest.mark.parametrize(
    ("lengths", "limit", "expected"),
    [([10] * 100, 512, 64), ([100] * 999 + [5000], 512, 112), ([900], 512, 256), ([100], 48, 48)],
)
def test_the_automatic_length(lengths, limit, expected):
    assert profile.choose_max_length(np.array(lengths), limit) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a fine film about a café, " + "and about much else " * 8, profile.ENGLISH_BACKBONE),
        ("这本书很好", profile.MULTILINGUAL_BACKBONE),
        ("pesanan saya belum sampai sejak minggu lalu", profile.MULTILINGUAL_BACKBONE),
        ("отличный фильм", profile.MULTILINGUAL_BACKBONE),
    ],
)
def test_the_automatic_backbone(text, expected):
    assert profile.choose_backbone(profile.sample_of([text])) == expected


def test_lengths_and_unknown_tokens(backbone):
    sample = [("the spy",), ("the unheard", "agent")]
    lengths, unknown_share = profile.count_tokens(*load_tokenizer(str(backbone)), sample)
    assert (lengths.tolist(), unknown_share) == ([4, 6], 0.1)
