"""`sacin serve`."""

import hashlib
import logging
import os
import signal
import socket

import uvicorn

from sacin.config import Settings
from sacin.errors import SacinError
from sacin.hardware import usable_cpus
from sacin.runtime.classifier import load_to_serve
from sacin.runtime.manifest import Manifest
from sacin.serving.app import make_app

log = logging.getLogger(__name__)

_GRACE_SECONDS = 120


def serve(model: str, host: str, port: int, point: str | None, settings: Settings) -> None:
    if (api_key := os.environ.get("SACIN_API_KEY")) is not None and not api_key.strip():
        raise SacinError("SACIN_API_KEY is empty: give it a value, or unset it")
    # A batch on each core beats one batch on all. torch spreads a batch by itself.
    on_onnx = settings.backend == "onnx" and settings.device != "cuda"
    workers = (settings.threads or usable_cpus()) if on_onnx else 1
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # each worker tokenises its own batch
    classifier = load_to_serve(model, settings.model_copy(update={"threads": 1} if on_onnx else {}))
    name, point = _name(classifier.manifest), classifier.point_name(point)
    app = make_app(classifier, name, point, workers, settings.serve, api_key and api_key.strip())
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise SacinError(f"cannot listen on {host}, port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"[{host}]" if family == socket.AF_INET6 else host
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, timeout_graceful_shutdown=_GRACE_SECONDS
    )
    server = uvicorn.Server(config)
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
    """Its data set, and a hash that changes with any new training or calibration."""
    digest = hashlib.sha256(manifest.model_dump_json().encode()).hexdigest()[:8]
    return f"{manifest.provenance.get('data', {}).get('name', 'model')}@{digest}"
