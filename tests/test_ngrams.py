from collections import Counter
from hashlib import shake_128
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy import special
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC
from toys import TOPICS, make_rows

from sacin.routing.cascade import all_steps
from sacin.runtime.ngrams import NgramHasher
from sacin.training.batches import Examples
from sacin.training.ngrams import bucket_count, fit_ngrams

BUCKETS, MIXER = 1009, 0x9E3779B97F4A7C15


def as_documented(words, segments):
    def number(data, segment):
        return int.from_bytes(shake_128(data.encode()).digest(8), "little") + segment

    whole = [number(word, segment) for word, segment in zip(words, segments, strict=True)]
    stems = [number(word[:5] + " ", segment) for word, segment in zip(words, segments, strict=True)]
    bigrams = [first * MIXER + second for first, second in pairwise(whole)]
    return Counter((value * MIXER % 2**64 >> 32) % BUCKETS for value in whole + stems + bigrams)


def test_buckets_are_as_documented_and_no_bigram_spans_two_rows():
    texts = ["Very very thrilling!", "", "好书", ("spy tag", "spy")]
    expected = [
        as_documented(["very", "very", "thrilling", "!"], [0] * 4),
        as_documented([""], [0]),
        as_documented(["好", "书"], [0, 0]),
        as_documented(["spy", "tag", "spy"], [2, 0, 3]),
    ]
    tokens = NgramHasher(64, BUCKETS)(texts)
    for row, counts in enumerate(expected):
        ids, found, *_ = tokens.padded(np.array([row]))
        assert dict(zip(ids[0], found[0], strict=True)) == counts


def labelled(seed, classes=3):
    texts, labels = zip(*make_rows(300, seed), strict=True)
    return list(texts), np.array([list(TOPICS).index(label) % classes for label in labels])


@pytest.mark.parametrize("classes", [2, 3])
def test_the_network_mixes_scikit_learns_svm_and_naive_bayes(classes):
    (texts, targets), validation, (new, truth) = (labelled(seed, classes) for seed in range(3))
    reader = NgramHasher(64, 2**20 + 7)  # so many buckets that no two of these n-grams share one
    network = fit_ngrams(reader, classes, (texts, targets), validation)
    batch = Examples(reader(new), truth).batch(np.arange(300), torch.device("cpu"))
    pooled = network.block(network.embeddings(batch.ids, batch.segments), batch.mask)
    logits = network.head(pooled, batch.mask).detach().numpy()

    def ngrams(text):
        words = text.split()
        return [*words, *(f"{word[:5]}-" for word in words), *map(" ".join, pairwise(words))]

    vectorizer = CountVectorizer(analyzer=ngrams).fit(texts + new)
    counts = vectorizer.transform(texts).toarray()
    is_common = (counts > 0).sum(0) >= 3
    tf_idf = TfidfTransformer(sublinear_tf=True).fit(counts * is_common)
    train, test = (tf_idf.transform(vectorizer.transform(t))[:, is_common] for t in (texts, new))
    margins = LinearSVC(C=0.5, random_state=0).fit(train, targets).decision_function(test)
    each = [MultinomialNB(alpha=0.1).fit(train, targets == c) for c in range(classes)]
    ratios = test @ np.transpose([np.diff(one.feature_log_prob_, axis=0)[0] for one in each])
    ours, ratios = (np.diff(a)[:, 0] if classes == 2 else a for a in (logits, ratios))
    both = np.stack([margins.ravel(), ratios.ravel()], 1)
    mix = np.linalg.lstsq(both, ours.ravel())[0]
    assert mix.min() > 0.01
    np.testing.assert_allclose(both @ mix, ours.ravel(), atol=1e-3)
    confidence = special.softmax(logits, -1).max(-1).mean()
    assert confidence == pytest.approx(np.mean(logits.argmax(-1) == truth), abs=0.06)


@pytest.mark.parametrize(
    ("rows", "is_kept"),
    [
        (["my pin is {}"], False),
        (["my pin is {}", "spy {} {} {}"], False),
        (["my pin is {}"] * 4 + ["My  PIN is {}", "spy {}"], False),
        ([("my pin is {}", question) for question in ("spy", "tag", "void", "bold")], False),
        (["my pin is {}", "spy {}", "{} tag"], True),
    ],
)
def test_no_weight_depends_on_an_ngram_of_fewer_than_three_texts(rows, is_kept):
    def weights(pin):
        texts, targets = labelled(0)
        if isinstance(rows[0], tuple):
            texts = [(text, "so") for text in texts] + [(a.format(pin), b) for a, b in rows]
        else:
            texts += [row.replace("{}", pin) for row in rows]
        train = texts, np.concatenate([targets, [0] * len(rows)])
        # So few buckets that rare n-grams fall among common ones, and among each other.
        network = fit_ngrams(NgramHasher(64, BUCKETS), 3, train, ([], targets[:0]))
        return torch.cat([array.flatten() for array in network.state_dict().values()])

    assert torch.equal(weights("4821"), weights("7305")) != is_kept


def test_many_classes_get_fewer_buckets():
    assert (bucket_count(10**6, 2), bucket_count(10**6, 128)) == (2**18, 2**15)


def test_only_fast_consults_it(classifier):
    tiny = all_steps(classifier.manifest.submodels)[0]
    reading = {name for name, p in classifier.manifest.points.items() if p.policy.reads(tiny)}
    assert (tiny.route, reading) == ("tiny", {"fast"})
