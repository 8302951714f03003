"""The routes, and what stands before them: the key and the limits."""

import asyncio
import hmac
import json
import logging
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sacin.config import ServeSettings
from sacin.errors import SacinError
from sacin.runtime.classifier import Classifier
from sacin.serving.audit import Audit
from sacin.serving.metrics import Metrics
from sacin.serving.pool import Kind, Pool, QueueFullError
from sacin.serving.schemas import Problem, Question, Reply

log = logging.getLogger(__name__)

_PAGE = Path(__file__).with_name("page.html")
_KEYED_PATHS = ("/predict", "/model", "/metrics")
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    401: {"model": Problem, "description": "The API key is missing or wrong."},
    413: {"description": "The body is over serve.max_body_bytes."},
    422: {"model": Problem, "description": "Bad input, or over serve.max_texts."},
    503: {"model": Problem, "description": "The queue is full. Try again shortly."},
}
# FastAPI would send traces and exceptions wherever the environment's OTEL_ variables point.
_NO_TELEMETRY = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)


def make_app(
    classifier: Classifier,
    name: str,
    default_point: str,
    workers: int,
    limits: ServeSettings,
    api_key: str | None,
) -> FastAPI:
    manifest = classifier.manifest
    pool = Pool(
        lambda texts, kind: classifier.predict(texts, kind.point, explain=kind.explain),
        workers,
        limits.max_queue,
    )
    metrics = Metrics(manifest, lambda: pool.queued)
    audit = Audit(manifest, pool, limits.audit_share, metrics.registry)
    app = FastAPIOffline(
        title="sacin", version=version("sacin"), redoc_url=None, telemetry=_NO_TELEMETRY
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=limits.max_body_bytes)
    app.add_middleware(_Door, api_key=api_key, metrics=metrics)
    app.add_exception_handler(RequestValidationError, _invalid)
    needs_key: dict[str, Any] | None = {"security": [{"key": []}]} if api_key else None

    @app.post("/predict", response_model=Reply, responses=_PROBLEMS, openapi_extra=needs_key)
    async def predict(question: Question) -> Response:
        """A prediction for each text, in order."""
        if len(question.texts) > limits.max_texts:
            return _problem(422, f"send at most {limits.max_texts} texts (serve.max_texts)")
        try:
            point = classifier.point_name(question.point or default_point)
            texts = [classifier.checked(text, row) for row, text in enumerate(question.texts)]
            answers = await asyncio.wrap_future(pool.submit(texts, Kind(point, question.explain)))
        except SacinError as error:
            return _problem(422, str(error))
        except QueueFullError:
            return _problem(503, "the queue is full (serve.max_queue)", {"Retry-After": "1"})
        except Exception as error:
            # Not its words, which may quote a text.
            log.error("a request failed with %s", type(error).__name__)
            return _problem(500, "the model failed on these texts")
        metrics.count(point, answers)
        audit.sample(point, texts, answers)
        rows = [answer.row() | {"probabilities": answer.probabilities} for answer in answers]
        return _json(200, {"model": name, "point": point, "predictions": rows})

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded, and needs no key."""
        return {"status": "ok"}

    @app.get("/model", openapi_extra=needs_key)
    async def model() -> dict[str, Any]:
        """What the model takes and gives."""
        return manifest.model_dump(include={"labels", "text_columns", "joins_text"}) | {
            "model": name,
            "multi_label": manifest.multi_label,
            "points": list(manifest.points),
            "default_point": default_point,
        }

    @app.get("/metrics", response_class=Response, openapi_extra=needs_key)
    async def scrape() -> Response:
        """For Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return HTMLResponse(_PAGE.read_bytes())

    if api_key:
        app.openapi()["components"]["securitySchemes"] = {
            "key": {"type": "http", "scheme": "bearer"}
        }
    return app


class _Door:
    """Checks the key before any of the body is read, and counts the answers."""

    def __init__(self, app: ASGIApp, api_key: str | None, metrics: Metrics) -> None:
        self._app, self._key, self._metrics = app, api_key, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, app = scope.get("path"), self._app
        if self._key and path in _KEYED_PATHS:
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.encode("latin-1"), self._key.encode())
            if scheme.lower() != "bearer" or not is_right:
                hint = "send the header 'Authorization: Bearer <API key>'"
                app = _problem(401, hint, {"WWW-Authenticate": "Bearer"})
        await app(scope, receive, self._counting(send) if path == "/predict" else send)

    def _counting(self, send: Send) -> Callable[[Message], Any]:
        started = time.monotonic()

        def counted(message: Message) -> Any:
            if message["type"] == "http.response.start":
                self._metrics.requests.labels(message["status"]).inc()
                self._metrics.seconds.observe(time.monotonic() - started)
            return send(message)

        return counted


async def _invalid(request: Request, error: Exception) -> Response:
    """FastAPI's own answer would repeat the input."""
    assert isinstance(error, RequestValidationError)
    problem = error.errors()[0]
    if isinstance(error.body, bytes):
        return _problem(422, "send JSON, with the header 'Content-Type: application/json'")
    return _problem(422, f"{'.'.join(map(str, problem['loc'][:3]))[:80]}: {problem['msg']}")


def _problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return _json(status, {"detail": detail}, headers)


def _json(status: int, content: Any, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")
