"""Rows on their way up a submodel: pooled, so that a layer's calls stay full as rows leave."""

from typing import Any

import numpy as np

from sacin.routing.cascade import Step, Submodel
from sacin.routing.inference import HeadOutput
from sacin.routing.scores import as_choices
from sacin.runtime.backend import Backend
from sacin.runtime.tokens import Tokens

_MAX_CALLS_A_POOL = 12


class LiveBatch:
    """Holds a hidden state from its first step on, and shrinks it as rows leave."""

    def __init__(
        self,
        submodel: Submodel,
        backend: Backend,
        tokens: Tokens,
        members: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        """`members` index `tokens`, longest first; `rows` are their places in the whole input."""
        self.rows = rows
        self.lengths = tokens.lengths[members]
        self.truncated = tokens.truncated[members]
        self._submodel, self._backend, self._tokens, self._members = (
            submodel,
            backend,
            tokens,
            members,
        )
        self._hidden: Any = None
        self._mask: Any = None

    def advance(self, step: Step) -> None:
        backend, block = self._backend, step.block.name
        if self._hidden is None:
            padded = [array for array in self._tokens.padded(self._members) if array is not None]
            ids, segments, self._mask, *words = map(backend.to_device, padded)
            (self._hidden,) = backend.run(self._submodel.embeddings.name, ids, segments, *words)
        # A tiny model's block changes the state's shape, so it cannot work on a slice.
        if len(self.rows) == 1 or self._submodel.is_tiny:
            (self._hidden,) = backend.run(block, self._hidden, self._mask)
            return
        for rows in calls_for(self.lengths, backend.batch_tokens):
            cut = rows, slice(self.lengths[rows.start])
            (self._hidden[cut],) = backend.run(block, self._hidden[cut], self._mask[cut])

    def read(self, step: Step) -> HeadOutput:
        assert step.head is not None
        outputs = self._backend.run(step.head.name, self._hidden, self._mask)
        logits, *scalar = map(self._backend.to_host, outputs)
        return as_choices(logits, self._submodel.multi_label), scalar[0] if scalar else None

    def keep(self, running: np.ndarray) -> None:
        self.rows, self.lengths = self.rows[running], self.lengths[running]
        if not len(self.rows):
            self._hidden = self._mask = None
            return
        kept = self._backend.to_device(np.flatnonzero(running))
        width = self.lengths[0]
        self._hidden, self._mask = self._hidden[kept, :width], self._mask[kept, :width]


def calls_for(descending: np.ndarray, batch_tokens: int, workers: int = 1) -> list[slice]:
    """Runs of rows, each at most `batch_tokens` with padding, unless one row alone is longer."""
    budget = batch_tokens
    if workers > 1:
        budget = min(budget, -(-int(descending.sum()) // workers))
    calls, start = [], 0
    while start < len(descending):
        candidates = descending[start : start + max(1, budget // descending[start])]
        # Stop before padding costs more than another call would.
        padding = (candidates[0] - candidates).cumsum()
        size = int(padding.searchsorted(batch_tokens // 16, side="right"))
        calls.append(slice(start, start + size))
        start += size
    return calls


def pools_of(lengths: np.ndarray, backend: Backend, rows_leave: bool) -> list[np.ndarray]:
    """Rows of like length. The last pools are small, so that the workers finish together."""
    if len(lengths) == 1:
        return [np.zeros(1, int)]
    order = np.argsort(-lengths, kind="stable")
    calls = calls_for(lengths[order], backend.batch_tokens, backend.workers)
    ends = np.array([call.stop for call in calls])
    most, shares = _MAX_CALLS_A_POOL if rows_leave else 1, 2 * backend.workers - 1
    pools, first = [], 0
    while first < len(calls):
        start = calls[first].start
        # A pool is held padded, so one long row must not widen many short ones.
        room = 2 * most * backend.batch_tokens // lengths[order[start]]
        fitting = int(ends.searchsorted(start + room, side="right")) - first
        first += max(1, min(most, fitting, (len(calls) - first) // shares))
        pools.append(order[start : ends[first - 1]])
    return pools
