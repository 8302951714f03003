"""The server's Prometheus metrics."""

from collections import deque
from collections.abc import Callable
from functools import cache, partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from sacin.routing.cascade import all_steps
from sacin.runtime.manifest import Manifest
from sacin.runtime.predictions import Prediction

RECENT_TEXTS = 2000


class Metrics:
    """Counts requests and routes, and shows each route's live share beside its calibrated one."""

    def __init__(self, manifest: Manifest, queued: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter = partial(Counter, namespace="sacin", registry=registry)
        gauge = partial(Gauge, namespace="sacin", registry=registry)
        # Looking a label up takes longer than counting it.
        self._requests = cache(counter("requests", "Answers to /predict.", ["status"]).labels)
        self._seconds = Histogram("sacin_request_seconds", "Time to answer.", registry=registry)
        gauge("queued_texts", "Texts that wait, or are being run.").set_function(queued)

        by_route = ["point", "route"]
        self._texts = cache(counter("predictions", "Texts answered.", by_route).labels)
        live = gauge("route_share", f"Of the last {RECENT_TEXTS} texts.", by_route)
        calibrated = gauge("calibrated_route_share", "Of the calibration rows.", by_route)
        self._recent = {name: deque[str](maxlen=RECENT_TEXTS) for name in manifest.points}
        for name, point in manifest.points.items():
            for route in dict.fromkeys(step.route for step in all_steps(manifest.submodels)):
                live.labels(name, route).set_function(
                    partial(recent_share, self._recent[name], route)
                )
            shares = point.shares or {route: aim.share for route, aim in point.targets.items()}
            for route_name, share in shares.items():
                calibrated.labels(name, route_name).set(share)

    def count_request(self, status: int, seconds: float) -> None:
        self._requests(status).inc()
        self._seconds.observe(seconds)

    def count_predictions(self, point: str, predictions: list[Prediction]) -> None:
        routes = [prediction.route for prediction in predictions]
        self._recent[point].extend(routes)
        for route in set(routes):
            self._texts(point, route).inc(routes.count(route))


def recent_share(recent: deque, value: object) -> float:
    """Return the share of the items that equal `value`, or NaN if there are none."""
    return recent.count(value) / len(recent) if recent else float("nan")
