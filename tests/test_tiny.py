import subprocess
import sys
from hashlib import shake_128

import numpy as np
import pytest
import torch

from sacin.nn.blueprint import TinyBlueprint
from sacin.nn.tiny import Prado, QuasiRecurrent, TinyNetwork
from sacin.runtime.hashing import Hasher, words_of


def projections(text, max_length=16):
    return Hasher(max_length)([text]).padded(np.arange(1))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's  GREAT,\tＢＵＴ… 42x", ["it", "'", "s", "great", ",", "but", ".", ".", ".", "42x"]),
        ("这本书ok很好！", ["这", "本", "书", "ok", "很", "好", "!"]),
        ("Отличный Straße😀😀", ["отличный", "strasse", "😀", "😀"]),
        ("हिन्दी फ़िल्म।", ["हिन्दी", "फ़िल्म", "।"]),
        ("cafe\u0301\u3000\0", ["café"]),
        (" \n", [""]),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


@pytest.mark.parametrize("word", ["wonderful", "书", "", "отличный"])
def test_the_projection_follows_its_specification(word):
    digest = shake_128(word.encode()).digest(64) + shake_128(f"{word[:5]} ".encode()).digest(64)
    bits = "".join(f"{byte:08b}" for byte in digest)
    expected = [int(bits[2 * n]) - int(bits[2 * n + 1]) for n in range(512)]
    assert projections(word).words[0].tolist() == expected


def test_the_projection_is_the_same_in_another_process():
    # FIPS 202 gives 7f 9c for the empty message: 01 11 11 11, 10 01 11 00.
    code = (
        "import numpy; from sacin.runtime.hashing import Hasher;"
        "print(Hasher(8)(['']).padded(numpy.arange(1)).words[0, :8].tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == "[-1, 0, 0, 0, 1, -1, 0, 0]"


def test_pairs_mark_their_sides_and_shared_words_and_are_cut_evenly():
    assert projections(("你好吗", "好")).segments.tolist() == [[0, 2, 0, 3]]
    tokens = Hasher(8)([("a " * 20, "b"), ("a " * 20, "b " * 20), ("a", "b " * 7), ("", "\ud800")])
    sides = tokens.padded(np.arange(4)).segments.sum(1)
    assert (tokens.lengths.tolist(), sides.tolist()) == ([8, 8, 8, 2], [1, 4, 7, 1])
    assert tokens.truncated.tolist() == [True, True, False, False]


@pytest.mark.parametrize("behind", [-1, 1])
def test_the_scan_is_the_recurrence(behind):
    torch.manual_seed(0)
    layer, hidden = QuasiRecurrent(4, 3, behind, max_length=16), torch.randn(1, 11, 4)
    cell, before, expected = torch.zeros(3), torch.zeros(4), {}
    for t in range(11)[::-behind]:
        z, f, o = layer.gates(torch.cat([before, hidden[0, t]])).chunk(3)
        cell = f.sigmoid() * cell + (1 - f.sigmoid()) * z.tanh()
        before, expected[t] = hidden[0, t], o.sigmoid() * cell
    states = layer(hidden, torch.ones(1, 11))[0]
    torch.testing.assert_close(states, torch.stack([expected[t] for t in range(11)]))


def test_a_skip_gram_is_a_dilated_convolution():
    torch.manual_seed(0)
    grams, hidden = Prado().features, torch.randn(2, 9, 64)
    skip = grams.kernels[-1]
    kernel = skip.weight.view(32, 2, 64).mT
    padded = torch.nn.functional.pad(hidden.mT, (0, 2))
    expected = torch.nn.functional.conv1d(padded, kernel, skip.bias, dilation=2).mT
    torch.testing.assert_close(grams(hidden)[..., -32:], expected)


@pytest.mark.parametrize("kind", ["prado", "pqrnn"])
def test_even_a_hundred_classes_fit_in_200k_parameters(kind):
    network = TinyNetwork(TinyBlueprint(kind=kind, classes=100, max_length=64))
    assert sum(weight.numel() for weight in network.parameters()) <= 200_000
