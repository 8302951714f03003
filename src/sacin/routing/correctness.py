"""How right answers are.

`classes` are indices (rows,), or for multi-label data 0 or 1 for each label (rows, labels). The
truth may have labels that the model lacks, which come last.
"""

import numpy as np


def row_scores(classes: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Score each row: 1 or 0, or the F1 of its labels. Accuracy is the mean."""
    if classes.ndim == 1:
        return (classes == truth).astype(float)
    shared, sizes = (classes * truth[:, : classes.shape[1]]).sum(1), classes.sum(1) + truth.sum(1)
    return np.where(sizes, 2 * shared / sizes.clip(min=1), 1.0)


def differ(classes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Tell which rows have another answer in `others`."""
    unequal = classes != others
    return unequal if unequal.ndim == 1 else unequal.any(1)


def memberships(classes: np.ndarray, width: int) -> np.ndarray:
    """Tell whether each row has each label, as (rows, width)."""
    if classes.ndim == 1:
        return classes[:, None] == np.arange(width)
    return np.pad(classes.astype(bool), [(0, 0), (0, max(0, width - classes.shape[1]))])[:, :width]


def fixed_and_broken(own: np.ndarray, reference: np.ndarray) -> tuple[float, float]:
    """Sum the gains and the losses between two models' per-row scores.

    Parts of a row vary less than whole rows do, so tests that count rows stay valid.
    """
    gains = np.subtract(own, reference, dtype=float)
    return float(gains.clip(min=0).sum()), float(-gains.clip(max=0).sum())


def chance_of_truth(log_probs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Give each row's probability of its true class, or of its worst label's true value."""
    if truth.ndim == 1:
        return (np.exp(log_probs) * memberships(truth, log_probs.shape[1])).sum(1)
    chosen = truth[:, : log_probs.shape[1], None]
    return np.exp(np.take_along_axis(log_probs, chosen, -1).min((1, 2)))
