"""Rows on their way through a submodel, pooled so that a layer's calls stay full as rows leave."""

from typing import Any

import numpy as np

from sacin.routing.cascade import Step
from sacin.routing.inference import HeadOutput
from sacin.runtime.engine import Engine
from sacin.runtime.tokens import Tokens, positions_of

_MAX_CALLS_A_POOL = 12
_LEAST_CALL_TOKENS = 128  # under this, reading the weights costs more than using them


class LiveBatch:
    """Holds a state from its first step on, and shrinks it as rows leave.

    The state is the hidden vectors and the mask and, for a student, the tokens' positions.
    """

    def __init__(
        self, engine: Engine, tokens: Tokens, members: np.ndarray, rows: np.ndarray
    ) -> None:
        """`members` index `tokens`, longest first; `rows` are their places in the whole input."""
        self.rows = rows
        self.lengths = tokens.lengths[members]
        self.truncated = tokens.truncated[members]
        self._engine, self._tokens, self._members = engine, tokens, members
        self._state: list[Any] = []

    def advance(self, step: Step) -> None:
        """Run a step's block, in as many calls as the rows need."""
        backend, block = self._engine.backend, step.block.name
        state = self._state = self._state or self._embedded()
        several = len(self.rows) > 1 and self._engine.submodel.kind == "encoder"
        calls = calls_for(self.lengths, backend.batch_tokens) if several else ()
        if len(calls) > 1:
            for rows in calls:
                cut = rows, slice(self.lengths[rows.start])
                (state[0][cut],) = backend.run(block, state[0][cut], state[1][cut])
            return
        outputs = backend.run(block, *state)
        state[: len(outputs)] = outputs
        if step.drops_tokens:
            self.lengths = backend.to_host(state[1]).sum(1).astype(int)

    def _embedded(self) -> list[Any]:
        submodel, backend = self._engine.submodel, self._engine.backend
        padded = self._tokens.padded(self._members)
        ids, segments, mask, *words = (backend.to_device(a) for a in padded if a is not None)
        (hidden,) = self._engine.embedder.run(submodel.embeddings.name, ids, segments, *words)
        if submodel.kind == "student":
            return [hidden, mask, backend.to_device(positions_of(padded.ids, self.lengths))]
        return [hidden, mask]

    def read(self, step: Step) -> HeadOutput:
        assert step.head is not None
        backend = self._engine.backend
        logits, *scalar = map(backend.to_host, backend.run(step.head.name, *self._state[:2]))
        return self._engine.submodel.task.as_choices(logits), scalar[0] if scalar else None

    def keep(self, running: np.ndarray) -> None:
        self.rows, self.lengths = self.rows[running], self.lengths[running]
        kept = self._engine.backend.to_device(np.flatnonzero(running))
        width = self.lengths.max()
        self._state = [array[kept, :width] for array in self._state]

    def release(self) -> None:
        self._state = []


def calls_for(descending: np.ndarray, batch_tokens: int, workers: int = 1) -> list[slice]:
    """Split rows into calls of at most `batch_tokens` with padding, unless one row is longer.

    For several workers the last calls are smaller, so that all finish together.
    """
    shares = -(-descending[::-1].cumsum()[::-1] // workers)  # of the tokens from each row on
    calls, start = [], 0
    while start < len(descending):
        budget = batch_tokens
        if workers > 1:
            budget = min(budget, shares[0], max(shares[start], _LEAST_CALL_TOKENS))
        candidates = descending[start : start + max(1, budget // descending[start])]
        # Stop before padding costs more than another call would.
        padding = (candidates[0] - candidates).cumsum()
        size = int(padding.searchsorted(batch_tokens // 16, side="right"))
        calls.append(slice(start, start + size))
        start += size
    return calls


def pools_of(
    lengths: np.ndarray, batch_tokens: int, workers: int, repacks: bool
) -> list[np.ndarray]:
    """Group rows of like length. The last pools are small, so that the workers finish together.

    A pool is one call, unless it `repacks` its rows into fewer calls as they leave.
    """
    if len(lengths) == 1:
        return [np.zeros(1, int)]
    order = np.argsort(-lengths, kind="stable")
    calls = calls_for(lengths[order], batch_tokens, workers)
    if not repacks:
        return [order[call] for call in calls]
    ends = np.array([call.stop for call in calls])
    pools, first = [], 0
    while first < len(calls):
        start = calls[first].start
        # A pool is held padded, so one long row must not widen many short ones.
        room = 2 * _MAX_CALLS_A_POOL * batch_tokens // lengths[order[start]]
        fitting = int(ends.searchsorted(start + room, side="right")) - first
        first += max(1, min(_MAX_CALLS_A_POOL, fitting, (len(calls) - first) // (2 * workers - 1)))
        pools.append(order[start : ends[first - 1]])
    return pools
