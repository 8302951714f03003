"""Runs batches of rows through the cascade, on as many workers as the back end has."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np

from sacin.routing.cascade import Submodel
from sacin.routing.inference import Callback, Outcome, run_cascade, steps_run
from sacin.routing.policies import Policy
from sacin.routing.recording import Recording
from sacin.runtime.batches import LiveBatch, pools_of
from sacin.runtime.engine import Engine
from sacin.runtime.tokens import Reader, Text, Tokens

Result = TypeVar("Result")
_Tokenised = dict[Reader, tuple[np.ndarray, Tokens]]  # the rows that each reader has read


class Scheduler:
    """Tokenises and batches texts for each submodel, and spreads the batches over threads."""

    def __init__(self, engines: Sequence[Engine], classes: int) -> None:
        self.engines = {engine.submodel.name: engine for engine in engines}
        self._submodels = [engine.submodel for engine in engines]
        self._row_shape = self._submodels[0].task.choice_shape(classes)
        self._workers = min(engine.backend.workers for engine in engines)

    def route(
        self, texts: Sequence[Text], policy: Policy, callback: Callback | None = None
    ) -> Outcome:
        """Run each text until `policy` stops it."""
        batches = partial(self._batches, texts, _Tokenised())
        shape = (len(texts), *self._row_shape)
        return run_cascade(self._submodels, policy, shape, batches, self._run_each, callback)

    def record(self, texts: Sequence[Text], names: Iterable[str] = ()) -> Recording:
        """Run every step and head on every text, of the named submodels or else of all."""
        submodels = [self.engines[name].submodel for name in names] or self._submodels
        arrays, tokenised = {}, _Tokenised()
        for submodel in submodels:
            batches = self._batches(texts, tokenised, submodel, np.arange(len(texts)))
            input_order = np.argsort(np.concatenate([batch.rows for batch in batches]))
            pieces = self._run_each(partial(_record, submodel), batches)
            for name in pieces[0]:
                arrays[name] = np.concatenate([piece[name] for piece in pieces])[input_order]
        return Recording(submodels, arrays)

    def load(self, policy: Policy) -> None:
        """Load each part that `policy` can run, so that no later text has to wait for one."""
        for submodel, _, embedder, backend in self.engines.values():
            for step in steps_run(policy, submodel):
                embedder.parts[submodel.embeddings.name]
                backend.parts[step.block.name]
                if step.head and policy.reads(step):
                    backend.parts[step.head.name]

    def _batches(
        self, texts: Sequence[Text], tokenised: _Tokenised, submodel: Submodel, rows: np.ndarray
    ) -> list[LiveBatch]:
        """Batch `rows` for a submodel. Submodels that share a tokenizer tokenise once."""
        engine = self.engines[submodel.name]
        if engine.reader not in tokenised:
            tokenised[engine.reader] = rows, engine.reader([texts[row] for row in rows.tolist()])
        read, tokens = tokenised[engine.reader]
        members = read.searchsorted(rows)
        # Any other kind of block changes the state's shape, so it cannot work on a slice of it.
        repacks = submodel.kind == "encoder"
        pools = pools_of(
            tokens.lengths[members], engine.backend.batch_tokens, self._workers, repacks
        )
        return [LiveBatch(engine, tokens, members[pool], rows[pool]) for pool in pools]

    def _run_each(self, work: Callable[..., Result], batches: Sequence[LiveBatch]) -> list[Result]:
        if min(self._workers, len(batches)) <= 1:
            return [work(batch) for batch in batches]
        # A pool for each call costs microseconds, and leaves no thread for a fork to lose.
        with ThreadPoolExecutor(self._workers) as pool:
            return list(pool.map(work, batches))


def _record(submodel: Submodel, batch: LiveBatch) -> dict[str, np.ndarray]:
    """Run a batch through every step, and collect each head's outputs."""
    arrays = {
        f"tokens.{submodel.name}": batch.lengths,
        f"truncated.{submodel.name}": batch.truncated,
    }
    for step in submodel.steps:
        batch.advance(step)
        if step.drops_tokens:
            arrays[f"kept.{step.name}"] = batch.lengths
        if step.head is None:
            continue
        arrays[f"logits.{step.name}"], scalar = batch.read(step)
        if scalar is not None:
            arrays[f"scalar.{step.name}"] = scalar
    batch.release()
    return arrays
