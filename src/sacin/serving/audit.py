"""Sends a sample of live texts through `full` too, to check that the guarantee still holds."""

import random
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge

from sacin.runtime.manifest import Manifest
from sacin.runtime.predictions import Prediction
from sacin.runtime.tokens import Text
from sacin.serving.metrics import RECENT_TEXTS, recent_share
from sacin.serving.pool import Kind, Pool, QueueFullError

_BUSY_TEXTS = 256  # in the queue; past this, audits would only add to the clients' wait


class Audit:
    """Measures how often each operating point disagrees with `full` on live traffic."""

    def __init__(
        self, manifest: Manifest, pool: Pool, share: float, registry: CollectorRegistry
    ) -> None:
        self._pool, self._share = pool, share
        counter = partial(Counter, labelnames=["point"], namespace="sacin", registry=registry)
        gauge = partial(Gauge, labelnames=["point"], namespace="sacin", registry=registry)
        self._audited = counter("audited", "Texts that also took full.")
        self._differing = counter(
            "audit_disagreements", "Of those, the ones that full answered otherwise."
        )
        live = gauge("disagreement", f"With full, of the last {RECENT_TEXTS} audited texts.")
        budget = gauge("promised_disagreement", "The budget that the point was certified for.")
        self._recent = {
            name: deque[bool](maxlen=RECENT_TEXTS) for name in manifest.points if name != "full"
        }
        for name, recent in self._recent.items():
            live.labels(name).set_function(partial(recent_share, recent, True))
            if (
                guarantee := manifest.points[name].guarantee
            ) and guarantee.measure == "disagreement":
                budget.labels(name).set(guarantee.budget)

    def sample(self, point: str, texts: list[Text], answers: list[Prediction]) -> None:
        """Queue a random sample of the texts for `full`. The client does not wait for it."""
        rows = [row for row in range(len(texts)) if random.random() < self._share]
        if rows and point != "full" and self._pool.queued < _BUSY_TEXTS:
            with suppress(QueueFullError):
                future = self._pool.submit([texts[row] for row in rows], Kind("full"))
                future.add_done_callback(
                    partial(self._compare, point, [answers[row] for row in rows])
                )

    def _compare(
        self, point: str, served: list[Prediction], full: Future[list[Prediction]]
    ) -> None:
        if not full.exception():
            differ = [a.label != b.label for a, b in zip(served, full.result(), strict=True)]
            self._recent[point].extend(differ)
            self._differing.labels(point).inc(sum(differ))
            self._audited.labels(point).inc(len(differ))
