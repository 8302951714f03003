"""The server's routes."""

import logging
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from sacin.config import ServeSettings
from sacin.errors import SacinError
from sacin.runtime.classifier import Classifier
from sacin.serving.audit import Audit
from sacin.serving.connections import CLIENT_LEFT
from sacin.serving.gateway import Gateway, json_response, problem
from sacin.serving.metrics import Metrics
from sacin.serving.pool import AbandonedError, Kind, Pool, QueueFullError
from sacin.serving.relay import Relay
from sacin.serving.schemas import Problem, Question, Reply

log = logging.getLogger(__name__)

_PAGE = Path(__file__).with_name("page.html")
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    401: {"model": Problem, "description": "The API key is missing or wrong."},
    408: {"model": Problem, "description": "It took over serve.timeout_seconds to arrive."},
    413: {"model": Problem, "description": "The body is over serve.max_body_bytes."},
    422: {"model": Problem, "description": "Bad input, or over serve.max_texts."},
    503: {"model": Problem, "description": "The server is overloaded. Try again shortly."},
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
) -> ASGIApp:
    """Build the application, and start the threads that run the model."""
    manifest = classifier.manifest
    pool = Pool(
        lambda texts, kind: classifier.predict(texts, kind.point, explain=kind.explain),
        workers,
        limits.max_queue,
    )
    metrics = Metrics(manifest, lambda: pool.queued)
    relay = Relay()
    audit = Audit(manifest, pool, limits.audit_share, metrics.registry)
    app = FastAPIOffline(
        title="sacin", version=version("sacin"), redoc_url=None, telemetry=_NO_TELEMETRY
    )
    needs_key: dict[str, Any] | None = {"security": [{"key": []}]} if api_key else None

    @app.post("/predict", response_model=Reply, responses=_PROBLEMS, openapi_extra=needs_key)
    async def predict(question: Question, request: Request) -> Response:
        """A prediction for each text, in order."""
        if len(question.texts) > limits.max_texts:
            return problem(422, f"send at most {limits.max_texts} texts (serve.max_texts)")
        try:
            point = classifier.point_name(question.point or default_point)
            texts = [classifier.checked(text, row) for row, text in enumerate(question.texts)]
            kind, client_left = Kind(point, question.explain), request.scope["state"][CLIENT_LEFT]
            answers = await relay.wait(pool.submit(texts, kind, client_left))
        except AbandonedError:
            raise ClientDisconnect from None
        except SacinError as error:
            return problem(422, str(error))
        except QueueFullError:
            return problem(503, "the queue is full (serve.max_queue)", {"Retry-After": "1"})
        except Exception as error:
            # Only the type, because the message may quote a text.
            log.error("a request failed with %s", type(error).__name__)
            return problem(500, "the model failed on these texts")
        metrics.count_predictions(point, answers)
        audit.sample(point, texts, answers)
        rows = [answer.row() | {"probabilities": answer.probabilities} for answer in answers]
        return json_response(200, {"model": name, "point": point, "predictions": rows})

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded, and needs no key."""
        return {"status": "ok"}

    @app.get("/model", openapi_extra=needs_key)
    async def model() -> dict[str, Any]:
        """What the model takes and gives."""
        return manifest.model_dump(include={"labels", "text_columns", "joins_text"}) | {
            "model": name,
            "multi_label": manifest.task.is_multi_label,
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
    return Gateway(app, predict, api_key, limits.max_body_bytes, metrics)
