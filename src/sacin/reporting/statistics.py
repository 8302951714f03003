"""Estimates with 95% intervals."""

from typing import Any

import numpy as np
from scipy import sparse, stats

from sacin.routing.correctness import fixed_and_broken, memberships

Z = float(stats.norm.ppf(0.975))
_RESAMPLES = 1000


def proportion(name: str, hits: np.ndarray) -> dict[str, Any]:
    """The mean of per-row scores from 0 to 1, with Wilson's interval."""
    interval = stats.binomtest(round(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return {name: float(hits.mean()), f"{name}_interval": [float(end) for end in interval]}


def paired_difference(correct: np.ndarray, reference: np.ndarray) -> dict[str, Any]:
    """Subtract the reference's accuracy on the same rows, with Bonett and Price's interval."""
    fixed, broken = fixed_and_broken(correct, reference)
    rows = len(correct)
    gain, loss = (fixed + 1) / (rows + 2), (broken + 1) / (rows + 2)
    margin = Z * ((gain + loss - (gain - loss) ** 2) / (rows + 2)) ** 0.5
    return {
        "difference": (fixed - broken) / rows,
        "difference_interval": [max(-1.0, gain - loss - margin), min(1.0, gain - loss + margin)],
        "fixed": round(fixed),
        "broken": round(broken),
        "rows": rows,
    }


def macro_f1(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """Average F1 over the classes that are true or predicted, with a bootstrap interval."""
    # Resampling rows is the same as resampling the cells of the confusion matrix, which are few.
    _, examples, counts = np.unique(
        np.column_stack([truth, predicted]), axis=0, return_index=True, return_counts=True
    )
    width = truth.shape[1] if truth.ndim == 2 else max(truth.max(), predicted.max()) + 1
    true, guess = (memberships(classes[examples], width).T for classes in (truth, predicted))
    both, either = sparse.csr_array(true & guess), sparse.csr_array(true.astype(int) + guess)

    def score(cells: np.ndarray) -> float:
        hits, size = both @ cells, either @ cells
        return float(np.mean(2 * hits[size > 0] / size[size > 0])) if size.any() else 1.0

    draws = np.random.default_rng(0).multinomial(len(truth), counts / len(truth), _RESAMPLES)
    interval = np.percentile([score(cells) for cells in draws], [2.5, 97.5])
    return {"macro_f1": score(counts), "macro_f1_interval": interval.tolist()}


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """Measure how far confidence is from accuracy, over ten bins of confidence (ECE)."""
    bins = np.minimum(confidence * 10, 9).astype(int).ravel()
    return float(np.abs(np.bincount(bins, (confidence - is_right).ravel())).sum() / len(bins))


def within_sampling_error(share: float, low: float, high: float, rows: tuple[int, int]) -> bool:
    """Could a threshold fitted into [low, high] on rows[0] rows give `share` on rows[1] others?"""
    nearest = min(max(share, low), high)
    variance = nearest * (1 - nearest) * (1 / rows[0] + 1 / rows[1])
    return abs(share - nearest) <= Z * variance**0.5
