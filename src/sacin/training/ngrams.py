"""Fitting the n-gram model. The problem is convex, so a solver takes the loop's place."""

import numpy as np
import torch
from scipy import optimize, sparse, special
from sklearn.feature_extraction.text import TfidfTransformer

from sacin.data.svm import fit_svm
from sacin.nn.blueprint import NgramBlueprint
from sacin.nn.ngrams import NgramNetwork
from sacin.routing.scores import as_choices
from sacin.runtime.tokens import Tokens
from sacin.training.batches import Examples

_MAX_BUCKETS = 2**18
_MAX_WEIGHTS = 2**22
_BUCKETS_A_ROW = 128
_USUAL_INVERSE_TEMPERATURE = 3.0


def bucket_count(rows: int, classes: int) -> int:
    return min(_MAX_BUCKETS, _MAX_WEIGHTS // classes, _BUCKETS_A_ROW * rows)


def fit_ngrams(blueprint: NgramBlueprint, train: Examples, selection: Examples) -> NgramNetwork:
    counts = _counts(train.tokens, blueprint.buckets)
    tf_idf = TfidfTransformer(sublinear_tf=True).fit(counts)
    votes, bias = fit_svm(tf_idf.transform(counts), train.classes, blueprint.classes, c=0.5)
    inverse_temperature = _USUAL_INVERSE_TEMPERATURE
    if len(selection.classes):
        margins = tf_idf.transform(_counts(selection.tokens, blueprint.buckets)) @ votes + bias
        inverse_temperature = _inverse_temperature(
            as_choices(margins, train.classes.ndim == 2), selection.classes
        )
    weights = {
        "embeddings.votes.weight": votes * inverse_temperature,
        "embeddings.rarity": tf_idf.idf_,
        "head.bias": bias * inverse_temperature,
    }
    network = NgramNetwork(blueprint)
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return network


def _counts(tokens: Tokens, buckets: int) -> sparse.csr_matrix:
    ends = np.concatenate([[0], tokens.lengths.cumsum()])
    return sparse.csr_matrix(
        (tokens.segments.astype(float), tokens.ids, ends), (len(tokens.lengths), buckets)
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
