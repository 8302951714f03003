"""Fitting the n-gram model. The problem is convex, so a solver takes the loop's place."""

import numpy as np
import pandas as pd
import torch
from scipy import optimize, sparse, special
from sklearn.feature_extraction.text import TfidfTransformer

from sacin.data.svm import fit_svm
from sacin.nn.blueprint import NgramBlueprint
from sacin.nn.ngrams import NgramNetwork
from sacin.routing.scores import as_choices
from sacin.runtime.hashing import words_of
from sacin.runtime.ngrams import MAX_COUNT, NgramHasher
from sacin.runtime.tokens import Text, Tokens

Labelled = tuple[list[Text], np.ndarray]  # texts, and their classes

# An n-gram in fewer distinct texts is dropped: its weight would show that it was in the data.
MIN_TEXTS = 3
_MAX_BUCKETS = 2**18
_MAX_WEIGHTS = 2**22
_BUCKETS_A_ROW = 128
_USUAL_INVERSE_TEMPERATURE = 3.0


def bucket_count(rows: int, classes: int) -> int:
    return min(_MAX_BUCKETS, _MAX_WEIGHTS // classes, _BUCKETS_A_ROW * rows)


def fit_ngrams(
    reader: NgramHasher, classes: int, train: Labelled, validation: Labelled
) -> NgramNetwork:
    """Fit a linear SVM on TF-IDF, and then its temperature on the `validation` rows."""
    (texts, targets), buckets = train, reader.buckets
    common, rare = _common_and_rare_counts(reader, texts)
    # A rare n-gram is treated as an unseen one is at prediction: it has the highest IDF, adds to
    # its row's length, and has no vote. So no weight depends on which n-gram it was.
    tf_idf = TfidfTransformer(sublinear_tf=True)
    tf_idf.fit(sparse.hstack([common, sparse.csr_matrix(rare.shape)]))
    features = tf_idf.transform(sparse.hstack([common, rare]))[:, :buckets]
    votes, bias = fit_svm(features, targets, classes, c=0.5)
    inverse_temperature = _USUAL_INVERSE_TEMPERATURE
    if validation[0]:
        counts = _counts(reader(validation[0]), common.shape[1] + rare.shape[1])
        margins = tf_idf.transform(counts)[:, :buckets] @ votes + bias
        inverse_temperature = _inverse_temperature(
            as_choices(margins, targets.ndim == 2), validation[1]
        )
    weights = {
        "embeddings.votes.weight": votes * inverse_temperature,
        "embeddings.rarity": tf_idf.idf_[:buckets],
        "head.bias": bias * inverse_temperature,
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


def _inverse_temperature(margins: np.ndarray, classes: np.ndarray) -> float:
    """The factor that makes probabilities of margins, drawn towards the usual if rows are few."""
    wanted = classes[..., None] == np.arange(margins.shape[-1])  # none, for an unseen class

    def loss(log_ratio: float) -> float:
        log_probs = special.log_softmax(
            _USUAL_INVERSE_TEMPERATURE * np.exp(log_ratio) * margins, -1
        )
        return log_ratio**2 - log_probs[wanted].sum()

    return _USUAL_INVERSE_TEMPERATURE * np.exp(optimize.minimize_scalar(loss, bounds=(-5, 5)).x)
