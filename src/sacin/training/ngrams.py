"""Fitting the n-gram model. The problem is convex, so a solver takes the loop's place."""

import numpy as np
import pandas as pd
import torch
from scipy import optimize, sparse, special
from sklearn.feature_extraction.text import TfidfTransformer

from sacin.data.svm import fit_svm
from sacin.nn.blueprint import NgramBlueprint
from sacin.nn.ngrams import NgramNetwork
from sacin.routing.correctness import memberships
from sacin.runtime.hashing import words_of
from sacin.runtime.ngrams import MAX_COUNT, NgramHasher
from sacin.runtime.tokens import Text, Tokens
from sacin.task import task_of

Labelled = tuple[list[Text], np.ndarray]  # texts, and their classes

# An n-gram in fewer distinct texts is dropped: its weight would show that it was in the data.
MIN_TEXTS = 3
_MAX_BUCKETS = 2**18
_MAX_WEIGHTS = 2**22
_BUCKETS_A_ROW = 128
_USUAL_MIX = np.array([2.0, 0.5])  # the weights of the SVM's margins and of naive Bayes'
_SMOOTHING = 0.1


def bucket_count(rows: int, classes: int) -> int:
    return min(_MAX_BUCKETS, _MAX_WEIGHTS // classes, _BUCKETS_A_ROW * rows)


def fit_ngrams(
    reader: NgramHasher, classes: int, train: Labelled, validation: Labelled
) -> NgramNetwork:
    """Fit a linear SVM and naive Bayes on TF-IDF, and their mix on the `validation` rows."""
    (texts, targets), buckets = train, reader.buckets
    common, rare = _common_and_rare_counts(reader, texts)
    # A rare n-gram is treated as an unseen one is at prediction: it has the highest IDF, adds to
    # its row's length, and has no vote. So no weight depends on which n-gram it was.
    tf_idf = TfidfTransformer(sublinear_tf=True)
    tf_idf.fit(sparse.hstack([common, sparse.csr_matrix(rare.shape)]))
    features = tf_idf.transform(sparse.hstack([common, rare]))[:, :buckets]
    svm, bias = fit_svm(features, targets, classes, c=0.5)
    # A pair's label is about how its sides relate, which the frequency of a word does not show.
    bayes = _naive_bayes(features, targets, classes) if isinstance(texts[0], str) else 0 * svm
    mix = _USUAL_MIX
    if validation[0]:
        counts = _counts(reader(validation[0]), common.shape[1] + rare.shape[1])
        held_out = tf_idf.transform(counts)[:, :buckets]
        margins = [
            task_of(targets).as_choices(m) for m in (held_out @ svm + bias, held_out @ bayes)
        ]
        mix = _fit_mix(np.stack(margins, -1), validation[1])
    weights = {
        "embeddings.votes.weight": mix[0] * svm + mix[1] * bayes,
        "embeddings.rarity": tf_idf.idf_[:buckets],
        "head.bias": mix[0] * bias,
    }
    network = NgramNetwork(NgramBlueprint(classes=classes, buckets=buckets))
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return network


def _common_and_rare_counts(
    reader: NgramHasher, texts: list[Text]
) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Count each row's n-grams: the common ones by bucket, and each rare one in its own column."""
    numbers, rows, sides, _ = reader.ngrams(texts)
    columns, distinct = pd.factorize(numbers)  # unsorted, so not even rounding depends on a hash
    occurrences = np.ones(len(numbers)), (_text_ids(texts)[rows, sides], columns)
    is_common = (sparse.csr_matrix(occurrences).getnnz(0) >= MIN_TEXTS)[columns]

    def counted(which: np.ndarray, places: np.ndarray, width: int) -> sparse.csr_matrix:
        cells = np.ones(which.sum()), (rows[which], places[which])
        return sparse.csr_matrix(cells, (len(texts), width)).minimum(MAX_COUNT)

    common = counted(is_common, reader.bucket_of(numbers), reader.buckets)
    return common, counted(~is_common, columns, len(distinct))


def _text_ids(texts: list[Text]) -> np.ndarray:
    """Number each text, or each side of a pair. Texts with the same words share a number."""
    ids: dict[str, int] = {}
    rows = ((text,) if isinstance(text, str) else text for text in texts)
    return np.array([[ids.setdefault(" ".join(words_of(t)), len(ids)) for t in r] for r in rows])


def _counts(tokens: Tokens, width: int) -> sparse.csr_matrix:
    ends = np.concatenate([[0], tokens.lengths.cumsum()])
    return sparse.csr_matrix(
        (tokens.segments.astype(float), tokens.ids, ends), (len(tokens.lengths), width)
    )


def _naive_bayes(features: sparse.csr_matrix, targets: np.ndarray, classes: int) -> np.ndarray:
    """Give each n-gram's log-ratio of frequency in a class and outside it, or zero if unseen."""
    members, is_seen = memberships(targets, classes), features.getnnz(0) > 0
    inside, outside = (features[:, is_seen].T @ rows + _SMOOTHING for rows in (members, ~members))
    ratios = np.zeros((len(is_seen), classes))
    ratios[is_seen] = np.log(inside / inside.sum(0)) - np.log(outside / outside.sum(0))
    return ratios


def _fit_mix(margins: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Fit the weights that turn both margins into probabilities. Few rows keep the usual ones."""
    wanted = classes[..., None] == np.arange(margins.shape[-2])  # none, for an unseen class

    def loss(log_ratios: np.ndarray) -> float:
        log_probs = special.log_softmax(margins @ (_USUAL_MIX * np.exp(log_ratios)), -1)
        return log_ratios @ log_ratios - log_probs[wanted].sum()

    return _USUAL_MIX * np.exp(optimize.minimize(loss, [0, 0], bounds=[(-5, 5)] * 2).x)
