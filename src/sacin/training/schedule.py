"""How long to train, and how fast."""

import math

import numpy as np

_USUAL_EPOCHS, _MOST_EPOCHS = 2, 12
_ROWS_FOR_ONE_EPOCH = 200_000
# A head starts from nothing, and so needs some steps whatever the number of rows.
_LEAST_STEPS, _STEPS_A_CLASS = 200, 30


def auto_epochs(classes: np.ndarray, batch_size: int) -> int:
    """Choose the number of epochs, from the numbers of rows and of classes."""
    if len(classes) >= _ROWS_FOR_ONE_EPOCH:
        return 1
    count = classes.shape[1] if classes.ndim == 2 else classes.max() + 1
    wanted = max(_LEAST_STEPS, _STEPS_A_CLASS * count) / math.ceil(len(classes) / batch_size)
    return min(max(_USUAL_EPOCHS, math.ceil(wanted)), _MOST_EPOCHS)


def rate_factor(step: int, steps: int, warmup_share: float) -> float:
    """Scale the learning rate: a linear rise over the warm-up, then a linear fall to zero."""
    warmup = round(steps * warmup_share)
    return (step + 1) / warmup if step < warmup else (steps - step) / (steps - warmup)
