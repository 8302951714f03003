"""`sacin serve`: loads a model, and runs the HTTP server until a signal stops it."""

import hashlib
import logging
import math
import os
import signal
import socket

import uvicorn
from starlette.types import ASGIApp

from sacin.config import ServeSettings, Settings
from sacin.errors import SacinError
from sacin.hardware import usable_cpus
from sacin.runtime.classifier import load_to_serve
from sacin.runtime.manifest import Manifest
from sacin.serving.app import make_app
from sacin.serving.connections import (
    ACCEPTS_AT_ONCE,
    Connection,
    ConnectionLimits,
    allow_connections,
)

log = logging.getLogger(__name__)

_GRACE_SECONDS = 120
_BACKLOG = 2048


class _Server(uvicorn.Server):
    """uvicorn, with limits on its connections and without the features that we do not use."""

    def __init__(self, app: ASGIApp, settings: ServeSettings) -> None:
        self._limits = ConnectionLimits(settings, allow_connections())

        class LimitedConnection(Connection):
            limits = self._limits

        config = uvicorn.Config(
            app,
            http=LimitedConnection,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            access_log=False,
            log_level="warning",
            backlog=ACCEPTS_AT_ONCE,
            timeout_keep_alive=math.ceil(settings.timeout_seconds),
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or []:  # asyncio has cut the kernel's queue to `config.backlog`
            listener.listen(_BACKLOG)
        self._limits.close_overdue()


def serve(model: str, host: str, port: int, point: str | None, settings: Settings) -> None:
    """Load the model, and answer over HTTP until the process is told to stop."""
    if (api_key := os.environ.get("SACIN_API_KEY")) is not None and not api_key.strip():
        raise SacinError("SACIN_API_KEY is empty: give it a value, or unset it")
    # A batch on each core beats one batch on all. torch spreads a batch by itself.
    on_onnx = settings.backend == "onnx" and settings.device != "cuda"
    workers = (settings.threads or usable_cpus()) if on_onnx else 1
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # each worker tokenises its own batch
    classifier = load_to_serve(model, settings.model_copy(update={"threads": 1} if on_onnx else {}))
    name, point = _name(classifier.manifest), classifier.point_name(point)
    classifier.scheduler.load(classifier.manifest.points[point].policy)
    app = make_app(classifier, name, point, workers, settings.serve, api_key and api_key.strip())
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        raise SacinError(f"cannot listen on {host}, port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"[{host}]" if family == socket.AF_INET6 else host
    server = _Server(app, settings.serve)
    # uvicorn raises the signal again once it has answered what was in flight: that is a clean end.
    signal.signal(signal.SIGTERM, server.handle_exit)
    log.info(
        "serving %s at the %s point on http://%s:%d",
        name,
        point,
        address,
        listener.getsockname()[1],
    )
    server.run([listener])


def _name(manifest: Manifest) -> str:
    """Name a model by its data set, and a hash that changes with any training or calibration."""
    digest = hashlib.sha256(manifest.model_dump_json().encode()).hexdigest()[:8]
    return f"{manifest.provenance.get('data', {}).get('name', 'model')}@{digest}"
