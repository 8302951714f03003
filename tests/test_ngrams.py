from collections import Counter
from hashlib import shake_128
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy import sparse, special
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from toys import TOPICS, make_rows

from sacin.nn.blueprint import NgramBlueprint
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


@pytest.mark.parametrize("classes", [2, 3])
def test_the_network_is_scikit_learns_svm_with_a_fitted_temperature(classes):
    def examples(seed):
        texts, labels = zip(*make_rows(300, seed), strict=True)
        numbers = np.array([list(TOPICS).index(label) % classes for label in labels])
        return Examples(NgramHasher(64, BUCKETS)(texts), numbers)

    def counts(rows):
        owners = np.repeat(np.arange(300), rows.tokens.lengths)
        cells = rows.tokens.segments.astype(float), (owners, rows.tokens.ids)
        return sparse.csr_matrix(cells, (300, BUCKETS))

    train, selection, test = map(examples, range(3))
    network = fit_ngrams(NgramBlueprint(classes=classes, buckets=BUCKETS), train, selection)
    batch = test.batch(np.arange(300), torch.device("cpu"))
    pooled = network.block(network.embeddings(batch.ids, batch.segments), batch.mask)
    logits = network.head(pooled, batch.mask).detach().numpy()

    svm = make_pipeline(TfidfTransformer(sublinear_tf=True), LinearSVC(C=0.5, random_state=0))
    margins = svm.fit(counts(train), train.classes).decision_function(counts(test))
    ours = logits[:, 1] - logits[:, 0] if classes == 2 else logits
    np.testing.assert_allclose(ours / ours.std(), margins / margins.std(), atol=1e-4)
    confidence = special.softmax(logits, -1).max(-1).mean()
    assert confidence == pytest.approx(np.mean(logits.argmax(-1) == test.classes), abs=0.06)


def test_many_classes_get_fewer_buckets():
    assert (bucket_count(10**6, 2), bucket_count(10**6, 128)) == (2**18, 2**15)


def test_only_fast_consults_it(classifier):
    tiny = all_steps(classifier.manifest.submodels)[0]
    reading = {name for name, p in classifier.manifest.points.items() if p.policy.reads(tiny)}
    assert (tiny.route, reading) == ("tiny", {"fast"})
