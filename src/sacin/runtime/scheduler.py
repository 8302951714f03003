"""Groups rows into batches bounded by tokens, and runs them up the ladder on a back end."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sacin.routing.climb import HeadOutput, Outcome, climb
from sacin.routing.ladder import Chain, Step
from sacin.routing.policies import Policy
from sacin.routing.recording import Recording
from sacin.runtime.backend import Backend
from sacin.runtime.tokens import Reader, Text, Tokens

Result = TypeVar("Result")


class Engine(NamedTuple):
    """What runs one chain."""

    reader: Reader
    backend: Backend


class LiveBatch:
    """Holds a hidden state from its first step on, and shrinks it as rows leave."""

    def __init__(
        self, chain: Chain, backend: Backend, tokens: Tokens, members: np.ndarray, rows: np.ndarray
    ) -> None:
        """`members` index `tokens`; `rows` are the same rows' positions in the whole input."""
        self.rows = rows
        self.lengths = tokens.lengths[members]
        self.truncated = tokens.truncated[members]
        self._chain, self._backend, self._tokens, self._members = chain, backend, tokens, members
        self._hidden: Any = None
        self._mask: Any = None

    def advance(self, step: Step) -> None:
        if self._hidden is None:
            padded = [array for array in self._tokens.padded(self._members) if array is not None]
            ids, segments, self._mask, *words = map(self._backend.to_device, padded)
            (self._hidden,) = self._backend.run(self._chain.embeddings.name, ids, segments, *words)
        (self._hidden,) = self._backend.run(step.block.name, self._hidden, self._mask)

    def read(self, step: Step) -> HeadOutput:
        assert step.head is not None
        outputs = self._backend.run(step.head.name, self._hidden, self._mask)
        logits, *scalar = map(self._backend.to_host, outputs)
        return logits, scalar[0] if scalar else None

    def keep(self, running: np.ndarray) -> None:
        self.rows, self.lengths = self.rows[running], self.lengths[running]
        kept = self._backend.to_device(np.flatnonzero(running))
        width = self.lengths.max(initial=0)
        self._hidden, self._mask = self._hidden[kept, :width], self._mask[kept, :width]


def group_by_length(lengths: np.ndarray, batch_tokens: int, workers: int) -> list[np.ndarray]:
    """Longest first, each at most `batch_tokens` with padding, unless one row alone is longer."""
    budget = min(batch_tokens, -(-int(lengths.sum()) // workers))
    order = np.argsort(-lengths, kind="stable")
    descending = lengths[order]
    groups, start = [], 0
    while start < len(order):
        candidates = descending[start : start + max(1, budget // descending[start])]
        # Stop before padding costs more than starting another batch would.
        padding = np.cumsum(candidates[0] - candidates)
        size = int(np.searchsorted(padding, batch_tokens // 16, side="right"))
        groups.append(order[start : start + size])
        start += size
    return groups


class Scheduler:
    def __init__(
        self, chains: Sequence[Chain], engines: Mapping[str, Engine], classes: int
    ) -> None:
        self._chains, self._engines, self._classes = chains, engines, classes
        self._workers = min(engine.backend.workers for engine in engines.values())

    def route(self, texts: Sequence[Text], policy: Policy) -> Outcome:
        return climb(
            self._chains,
            policy,
            (len(texts), self._classes),
            lambda chain, rows: self._batches(chain, texts, rows),
            self._run_each,
        )

    def record(self, texts: Sequence[Text]) -> Recording:
        """Run every step and every head on every row."""
        arrays = {}
        for chain in self._chains:
            batches = self._batches(chain, texts, np.arange(len(texts)))
            input_order = np.argsort(np.concatenate([batch.rows for batch in batches]))
            pieces = self._run_each(lambda batch, chain=chain: _record(batch, chain), batches)
            for name in pieces[0]:
                arrays[name] = np.concatenate([piece[name] for piece in pieces])[input_order]
        return Recording(self._chains, arrays)

    def _batches(self, chain: Chain, texts: Sequence[Text], rows: np.ndarray) -> list[LiveBatch]:
        reader, backend = self._engines[chain.name]
        tokens = reader([texts[row] for row in rows.tolist()])
        groups = group_by_length(tokens.lengths, backend.batch_tokens, backend.workers)
        return [LiveBatch(chain, backend, tokens, group, rows[group]) for group in groups]

    def _run_each(self, work: Callable[..., Result], batches: Iterable[LiveBatch]) -> list[Result]:
        batches = list(batches)
        if min(self._workers, len(batches)) <= 1:
            return [work(batch) for batch in batches]
        # A pool for each call costs microseconds, and leaves no thread for a fork to lose.
        with ThreadPoolExecutor(self._workers) as pool:
            return list(pool.map(work, batches))


def _record(batch: LiveBatch, chain: Chain) -> dict[str, np.ndarray]:
    arrays = {f"tokens.{chain.name}": batch.lengths, f"truncated.{chain.name}": batch.truncated}
    for step in chain.steps:
        batch.advance(step)
        if step.head is None:
            continue
        arrays[f"logits.{step.name}"], scalar = batch.read(step)
        if scalar is not None:
            arrays[f"scalar.{step.name}"] = scalar
    batch.keep(np.zeros(len(batch.rows), bool))
    return arrays
