"""Runs batches of rows up the cascade, on as many workers as the back end has."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from sacin.routing.cascade import Submodel
from sacin.routing.inference import Callback, Outcome, run_cascade
from sacin.routing.policies import Policy
from sacin.routing.recording import Recording
from sacin.runtime.backend import Backend
from sacin.runtime.batches import LiveBatch, pools_of
from sacin.runtime.tokens import Reader, Text

Result = TypeVar("Result")


class Engine(NamedTuple):
    """What runs one submodel."""

    reader: Reader
    backend: Backend


class Scheduler:
    def __init__(
        self, submodels: Sequence[Submodel], engines: Mapping[str, Engine], classes: int
    ) -> None:
        self._submodels, self._engines, self._classes = submodels, engines, classes
        self._workers = min(engine.backend.workers for engine in engines.values())

    def route(
        self, texts: Sequence[Text], policy: Policy, callback: Callback | None = None
    ) -> Outcome:
        return run_cascade(
            self._submodels,
            policy,
            (len(texts), self._classes, *[2] * self._submodels[0].multi_label),
            lambda submodel, rows: self._batches(submodel, texts, rows),
            self._run_each,
            callback,
        )

    def record(self, texts: Sequence[Text]) -> Recording:
        """Run every step and every head on every row."""
        arrays = {}
        for submodel in self._submodels:
            batches = self._batches(submodel, texts, np.arange(len(texts)))
            input_order = np.argsort(np.concatenate([batch.rows for batch in batches]))
            pieces = self._run_each(
                lambda batch, submodel=submodel: _record(batch, submodel), batches
            )
            for name in pieces[0]:
                arrays[name] = np.concatenate([piece[name] for piece in pieces])[input_order]
        return Recording(self._submodels, arrays)

    def _batches(
        self, submodel: Submodel, texts: Sequence[Text], rows: np.ndarray
    ) -> list[LiveBatch]:
        reader, backend = self._engines[submodel.name]
        tokens = reader([texts[row] for row in rows.tolist()])
        pools = pools_of(tokens.lengths, backend, rows_leave=len(submodel.steps) > 1)
        return [LiveBatch(submodel, backend, tokens, pool, rows[pool]) for pool in pools]

    def _run_each(self, work: Callable[..., Result], batches: Iterable[LiveBatch]) -> list[Result]:
        batches = list(batches)
        if min(self._workers, len(batches)) <= 1:
            return [work(batch) for batch in batches]
        # A pool for each call costs microseconds, and leaves no thread for a fork to lose.
        with ThreadPoolExecutor(self._workers) as pool:
            return list(pool.map(work, batches))


def _record(batch: LiveBatch, submodel: Submodel) -> dict[str, np.ndarray]:
    arrays = {
        f"tokens.{submodel.name}": batch.lengths,
        f"truncated.{submodel.name}": batch.truncated,
    }
    for step in submodel.steps:
        batch.advance(step)
        if step.head is None:
            continue
        arrays[f"logits.{step.name}"], scalar = batch.read(step)
        if scalar is not None:
            arrays[f"scalar.{step.name}"] = scalar
    batch.keep(np.zeros(len(batch.rows), bool))
    return arrays
