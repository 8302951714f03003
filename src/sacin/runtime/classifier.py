"""The Python interface: `sacin.load(folder).predict(texts)`."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from sacin.config import BackendName, Settings
from sacin.errors import SacinError, require_extra
from sacin.hardware import usable_cpus
from sacin.routing.calibration import Point
from sacin.routing.climb import Outcome
from sacin.routing.ladder import Chain
from sacin.runtime.addresses import model_folder
from sacin.runtime.backend import Backend
from sacin.runtime.hashing import Hasher
from sacin.runtime.manifest import Manifest
from sacin.runtime.ngrams import NgramHasher
from sacin.runtime.onnx_backend import OnnxBackend
from sacin.runtime.scheduler import Engine, Scheduler
from sacin.runtime.tokens import Subwords, Text

log = logging.getLogger(__name__)

# Enough rows to sort into batches with little padding, and few enough to bound memory.
_ROWS_AT_ONCE = 4096

# What a table of predictions holds.
FIELDS = {"label": str, "confidence": float, "route": str, "layers": int, "truncated": bool}


@dataclass(frozen=True, slots=True)
class Prediction:
    label: str
    confidence: float
    route: str
    layers: int
    truncated: bool
    probabilities: dict[str, float]

    def row(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in FIELDS}


class Classifier:
    def __init__(self, manifest: Manifest, scheduler: Scheduler) -> None:
        self.manifest = manifest
        self.scheduler = scheduler

    @property
    def labels(self) -> list[str]:
        return list(self.manifest.labels)

    def predict(self, texts: Iterable[Text], point: str | None = None) -> list[Prediction]:
        """One prediction for each text, or 2-tuple of texts, in order."""
        return list(chain.from_iterable(self.windows(texts, point, _ROWS_AT_ONCE)))

    def stream(self, texts: Iterable[Text], point: str | None = None) -> Iterator[Prediction]:
        """As `predict`, but holds only a few thousand rows at a time."""
        return chain.from_iterable(self.windows(texts, point))

    def windows(
        self, texts: Iterable[Text], point: str | None = None, rows: int = 1
    ) -> Iterator[list[Prediction]]:
        """Predictions, as they are ready. Windows grow from `rows`, so the first comes at once."""
        if isinstance(texts, str | bytes):
            raise SacinError("predict takes a list of texts: put a single one in a list")
        policy = self._point(point).policy
        checked = (self._checked(text, row) for row, text in enumerate(texts))
        while window := list(islice(checked, rows)):
            yield list(self._predictions(self.scheduler.route(window, policy)))
            rows = min(4 * rows, _ROWS_AT_ONCE)

    def _point(self, name: str | None) -> Point:
        points = self.manifest.points
        name = self.manifest.default_point if name is None else name
        if name not in points:
            raise SacinError(f"this model has no point '{name}'; it has {', '.join(points)}")
        return points[name]

    def _checked(self, text: object, row: int) -> Text:
        takes_pairs = len(self.manifest.text_columns) == 2
        match text:
            case str() if not takes_pairs:
                return text
            case (str() as first, str() as second) if takes_pairs:
                return first, second
        wanted = "a pair of strings" if takes_pairs else "a string"
        raise SacinError(f"input {row} is a {type(text).__name__}, and this model takes {wanted}")

    def _predictions(self, outcome: Outcome) -> Iterator[Prediction]:
        labels = self.manifest.labels
        columns = [
            outcome.classes,
            np.exp(outcome.log_probs),
            outcome.routes,
            outcome.layers,
            outcome.truncated,
        ]
        for best, odds, route, layers, cut in zip(*(c.tolist() for c in columns), strict=True):
            by_label = dict(zip(labels, odds, strict=True))
            yield Prediction(labels[best], odds[best], route, layers, cut, by_label)


def load(
    model: str | os.PathLike[str],
    *,
    threads: int | None = None,
    device: str = "cpu",
    backend: BackendName | None = None,
) -> Classifier:
    """Open a model folder, by its path, as `s3://…` or as `models:/name@alias`.

    `threads` defaults to the CPUs that the process may use. `backend` defaults to int8 ONNX
    Runtime on the CPU, and to torch on any other `device`.
    """
    folder = model_folder(model)
    manifest = Manifest.load(folder)
    backend = backend or ("onnx" if device == "cpu" else "torch")
    if backend not in ("onnx", "torch") or (backend == "onnx" and device != "cpu"):
        raise SacinError(f"there is no back end '{backend}' for the device '{device}'")
    if threads is not None and threads < 1:
        raise SacinError("threads must be at least 1")
    if manifest.calibrated_on not in (None, backend):
        log.warning(
            "the points were fitted on the %s back end, so on %s their shares are uncertified",
            manifest.calibrated_on,
            backend,
        )
    scheduler = open_ladder(folder, manifest.chains, len(manifest.labels), threads, backend, device)
    return Classifier(manifest, scheduler)


def load_as_configured(folder: Path, settings: Settings) -> Classifier:
    """`device` applies to the torch back end alone: a GPU may train what a CPU will serve."""
    device = settings.device if settings.backend == "torch" else "cpu"
    return load(folder, threads=settings.threads, device=device, backend=settings.backend)


def open_ladder(
    folder: Path,
    chains: Sequence[Chain],
    classes: int,
    threads: int | None,
    backend: BackendName,
    device: str,
    half: bool | None = None,
) -> Scheduler:
    threads = threads or usable_cpus()
    os.environ.setdefault("RAYON_NUM_THREADS", str(threads))  # the tokenizer's only switch
    engines = {c.name: _engine(folder / c.name, c, backend, device, threads, half) for c in chains}
    return Scheduler(chains, engines, classes)


def _engine(
    folder: Path, chain: Chain, name: BackendName, device: str, threads: int, half: bool | None
) -> Engine:
    backend: Backend
    try:
        if name == "onnx":
            backend = OnnxBackend(folder, chain, threads)
        else:
            require_extra("torch", "The torch back end")
            from sacin.runtime.torch_backend import TorchBackend

            backend = TorchBackend(folder, chain, device, threads, half)
        reader = NgramHasher if chain.is_bag else Hasher if chain.is_tiny else Subwords
        return Engine(reader.load(folder), backend)
    except SacinError:
        raise
    except Exception as error:  # ONNX Runtime and tokenizers have no narrower base class
        raise SacinError(f"cannot load {folder}, which may be damaged: {error}") from error
