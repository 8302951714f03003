"""The linear SVM of the TF-IDF baseline, and of the n-gram model."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC


def fit_svm(rows: Any, classes: np.ndarray, width: int, c: float) -> tuple[np.ndarray, np.ndarray]:
    """Weights (features, width) and a bias. A class with no row gets a margin that never wins."""
    weights, bias = np.zeros((rows.shape[1], width)), np.full(width, -10.0)
    if classes.ndim == 2:
        for label, column in enumerate(classes.T):
            pair, offsets = fit_svm(rows, column, 2, c)
            weights[:, label], bias[label] = pair[:, 1] - pair[:, 0], offsets[1] - offsets[0]
        return weights, bias
    seen = np.unique(classes)
    bias[seen] = 0
    if len(seen) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            svm = LinearSVC(C=c, random_state=0).fit(rows, classes)
        sides = [-0.5, 0.5] if len(seen) == 2 else 1  # for two it gives one margin, the second's
        weights[:, seen], bias[seen] = svm.coef_.T * sides, svm.intercept_ * sides
    return weights, bias
