"""Running the real runtime on a fixed sample: for its speed, and to check it against replay."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sacin.errors import SacinError
from sacin.routing.correctness import differ
from sacin.routing.recording import Recording
from sacin.runtime.classifier import Classifier
from sacin.runtime.tokens import Text

_SAMPLE_TOKENS = 8_000
_REPEATS = 3
_TOLERATED_MISMATCH = 0.01  # rows within rounding of a threshold


def sample_rows(lengths: np.ndarray, tokens: int) -> np.ndarray:
    """Take a seeded sample of rows with about `tokens` tokens in all."""
    order = np.random.default_rng(0).permutation(len(lengths))
    return order[: np.searchsorted(lengths[order].cumsum(), tokens) + 1]


def interleaved_seconds(
    calls: Mapping[str, Callable[[], object]], repeats: int
) -> dict[str, list[float]]:
    """Time the calls in turns, so that a machine's changing load falls on all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            started = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - started)
    return seconds


def measure(
    classifier: Classifier, texts: Sequence[Text], recording: Recording
) -> dict[str, dict[str, Any]]:
    """Time each point from raw text, and check that it serves rows as they were replayed."""
    rows = sample_rows(recording.tokens(classifier.manifest.reference), _SAMPLE_TOKENS)
    sample = [texts[row] for row in rows]
    results = {}
    for name, point in classifier.manifest.points.items():
        served = classifier.scheduler.route(sample, point.policy)  # also the warm-up
        replayed = recording.replay(point.policy)
        same = served.stopped_at == replayed.stopped_at[rows]
        same &= ~differ(served.classes, replayed.classes[rows])
        if (~same).sum() > max(1, _TOLERATED_MISMATCH * len(rows)):
            raise SacinError(
                f"point {name}: the runtime and the recorded logits disagree on {(~same).sum()} "
                f"of {len(rows)} rows. Run the record stage again"
            )
        results[name] = {"replay_agreement": float(same.mean()), "timed_rows": len(rows)}
    calls = {name: partial(classifier.predict, sample, name) for name in results}
    for name, seconds in interleaved_seconds(calls, _REPEATS).items():
        results[name]["texts_per_second"] = len(rows) / statistics.median(seconds)
    return results
