"""Estimates with 95% intervals."""

from typing import Any

import numpy as np
from scipy import stats

Z = float(stats.norm.ppf(0.975))
_RESAMPLES = 1000


def proportion(name: str, hits: np.ndarray) -> dict[str, Any]:
    """The share of true values, with Wilson's interval."""
    interval = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return {name: float(hits.mean()), f"{name}_interval": [float(end) for end in interval]}


def paired_difference(correct: np.ndarray, reference: np.ndarray) -> dict[str, Any]:
    """Accuracy less the reference's on the same rows, with Bonett and Price's interval."""
    fixed, broken = int((correct & ~reference).sum()), int((~correct & reference).sum())
    rows = len(correct)
    gain, loss = (fixed + 1) / (rows + 2), (broken + 1) / (rows + 2)
    margin = Z * ((gain + loss - (gain - loss) ** 2) / (rows + 2)) ** 0.5
    return {
        "difference": (fixed - broken) / rows,
        "difference_interval": [max(-1.0, gain - loss - margin), min(1.0, gain - loss + margin)],
        "fixed": fixed,
        "broken": broken,
        "rows": rows,
    }


def macro_f1(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """Over the classes that are true or predicted somewhere, with a bootstrap interval."""
    # Resampling rows is the same as resampling the cells of the confusion matrix, which are few.
    (true, guess), counts = np.unique(np.stack([truth, predicted]), axis=1, return_counts=True)
    classes = max(true.max(), guess.max()) + 1

    def score(cells: np.ndarray) -> float:
        hits = np.bincount(true, cells * (true == guess), classes)
        size = np.bincount(true, cells, classes) + np.bincount(guess, cells, classes)
        return float(np.mean(2 * hits[size > 0] / size[size > 0]))

    draws = np.random.default_rng(0).multinomial(len(truth), counts / len(truth), _RESAMPLES)
    interval = np.percentile([score(cells) for cells in draws], [2.5, 97.5])
    return {"macro_f1": score(counts), "macro_f1_interval": interval.tolist()}


def within_sampling_error(share: float, low: float, high: float, rows: tuple[int, int]) -> bool:
    """Could a threshold fitted into [low, high] on rows[0] rows give `share` on rows[1] others?"""
    nearest = min(max(share, low), high)
    variance = nearest * (1 - nearest) * (1 / rows[0] + 1 / rows[1])
    return abs(share - nearest) <= Z * variance**0.5
