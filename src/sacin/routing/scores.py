"""How sure a head is. The scores take float64 log-probabilities (rows, classes) and give (rows,).

A multi-label head makes a choice between no and yes for each label: (rows, labels, 2). A row is
then as sure as its least sure label.
"""

import numpy as np

SCORE_OFFSET = 0.1  # C in Eq. 18


def least_sure(log_probs: np.ndarray) -> np.ndarray:
    """Pick each row's least certain choice, as (rows, classes)."""
    if log_probs.ndim == 2:
        return log_probs
    return log_probs[np.arange(len(log_probs)), log_probs.min(-1).argmax(-1)]


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Normalise logits in float64. In float32, confident rows would tie at zero entropy."""
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.logaddexp.reduce(shifted, axis=-1, keepdims=True)


def blend(logits: np.ndarray, front: np.ndarray, front_weight: float) -> np.ndarray:
    """The logits of a weighted geometric mean of two answers."""
    return (1 - front_weight) * logits + front_weight * front


def probability_norm(log_probs: np.ndarray) -> np.ndarray:
    """‖P‖₂ (Eq. 7)."""
    return np.linalg.norm(np.exp(least_sure(log_probs)), axis=-1)


def normalised_entropy(log_probs: np.ndarray) -> np.ndarray:
    """H(P) / ln N, one term of t (Eq. 16)."""
    log_probs = least_sure(log_probs)
    return -(np.exp(log_probs) * log_probs).sum(-1) / np.log(log_probs.shape[-1])


def log_enhance_score(log_probs: np.ndarray) -> np.ndarray:
    """log10 of Eq. 18's score, whose product overflows with many classes. Higher is surer."""
    log_product = np.log10(np.exp(least_sure(log_probs)) + SCORE_OFFSET).sum(-1)
    return -np.log10(np.log10(log_probs.shape[-1])) - log_product


def chance_of_others(log_probs: np.ndarray) -> np.ndarray:
    """Sum all but the top probability. Subtracting that from one would make rows tie."""
    return np.exp(np.partition(least_sure(log_probs), -1)[:, :-1]).sum(-1)
