"""Pools the texts of concurrent requests into batches, on a thread for each worker."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sacin.runtime.predictions import Prediction
from sacin.runtime.tokens import Text

# A batch is sized to take about this long, which is what a new request may have to wait.
_BATCH_SECONDS = 0.15
_LEAST_BATCH_COST = 2048
_MAX_TEXT_COST = 2000  # characters past this are seldom read
_CHARACTERS_A_PLACE = 10_000  # of the queue, so that its limit bounds memory too
_BULK_SHARE = 0.9  # of the queue; the rest is kept for requests of one text


class Kind(NamedTuple):
    """Texts of one kind can share a batch."""

    point: str
    explain: bool = False


class QueueFullError(Exception):
    """The request does not fit in the queue."""


class AbandonedError(Exception):
    """The request was dropped, because nobody waits for it any more."""


@dataclass(eq=False)
class _Job:
    """One request: the rows that still wait, and the answers so far."""

    texts: list[Text]
    kind: Kind
    is_abandoned: Callable[[], bool]
    future: Future[list[Prediction]] = field(default_factory=Future)
    answers: dict[int, Prediction] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sizes = [len(text) if isinstance(text, str) else sum(map(len, text)) for text in self.texts]
        self.costs = [16 + min(size, _MAX_TEXT_COST) for size in sizes]
        self.places = len(sizes) + sum(sizes) // _CHARACTERS_A_PLACE
        self.waiting = sorted(range(len(sizes)), key=sizes.__getitem__)  # like lengths go together


_Batch = dict[_Job, list[int]]


class Pool:
    """Runs small requests whole and large ones a piece at a time, from two queues in turn."""

    def __init__(
        self, predict: Callable[[list[Text], Kind], list[Prediction]], workers: int, max_queue: int
    ) -> None:
        self.queued = 0
        self._predict, self._max_queue = predict, max_queue
        self._small, self._large = deque[_Job](), deque[_Job]()
        self._turns = deque([self._small, self._large])
        self._budgets: dict[Kind, float] = defaultdict(lambda: _LEAST_BATCH_COST)
        self._changed = threading.Condition()
        for _ in range(workers):
            threading.Thread(target=self._work, daemon=True).start()

    def submit(
        self, texts: list[Text], kind: Kind, is_abandoned: Callable[[], bool] = lambda: False
    ) -> Future[list[Prediction]]:
        """Queue a request. Once `is_abandoned()` is true, no more of its texts are run."""
        job = _Job(texts, kind, is_abandoned)
        job.future.set_running_or_notify_cancel()
        if not texts:
            job.future.set_result([])
            return job.future
        room = self._max_queue * (1 if job.places == 1 else _BULK_SHARE)
        with self._changed:
            if self.queued and self.queued + job.places > room:
                raise QueueFullError
            self.queued += job.places
            (self._small if sum(job.costs) <= _LEAST_BATCH_COST else self._large).append(job)
            self._changed.notify_all()
        return job.future

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._small or self._large)
                batch = self._take()
            if batch:
                self._run(batch)

    def _take(self) -> _Batch:
        """Fill a batch from the queue whose turn it is, dropping abandoned requests."""
        self._turns.rotate()
        line = next(filter(None, self._turns))
        kind, batch = line[0].kind, _Batch()
        room = self._budgets[kind]
        for job in [job for job in line if job.kind == kind]:
            if room <= 0:
                break
            line.remove(job)
            if job.is_abandoned():
                self._finish(job, job.future.set_exception, AbandonedError())
                continue
            rows = batch[job] = []
            while job.waiting and (room > 0 or line is self._small):
                rows.append(job.waiting.pop())
                room -= job.costs[rows[-1]]
            if job.waiting:
                line.append(job)
        return batch

    def _run(self, batch: _Batch) -> None:
        """Predict a batch, size the next by its speed, and finish the requests that are whole."""
        kind, started = next(iter(batch)).kind, time.monotonic()
        members = [(job, row) for job, rows in batch.items() for row in rows]
        try:
            answers = self._predict([job.texts[row] for job, row in members], kind)
        except Exception as error:
            for job, rows in batch.items():  # so that a bad text fails only its own request
                if len(batch) > 1:
                    self._run({job: rows})
                else:
                    self._finish(job, job.future.set_exception, error)
            return
        rate = sum(job.costs[row] for job, row in members) / (time.monotonic() - started + 1e-4)
        for (job, row), answer in zip(members, answers, strict=True):
            job.answers[row] = answer
        with self._changed:
            self._budgets[kind] = max(
                _LEAST_BATCH_COST, (self._budgets[kind] + rate * _BATCH_SECONDS) / 2
            )
        for job in batch:
            if len(job.answers) == len(job.texts):
                self._finish(
                    job, job.future.set_result, [job.answers[n] for n in range(len(job.texts))]
                )

    def _finish(self, job: _Job, settle: Callable[[Any], None], outcome: Any) -> None:
        """Free a request's places in the queue and settle its future, once."""
        with self._changed:
            if not job.future.done():
                self.queued -= job.places
                if job in self._large:
                    self._large.remove(job)
                settle(outcome)
