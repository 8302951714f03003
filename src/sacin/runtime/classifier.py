"""The Python interface: `sacin.load(folder).predict(texts)`."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from sacin.config import BackendName, Settings
from sacin.errors import SacinError
from sacin.hardware import usable_cpus
from sacin.nn.checked_path import ModelPath
from sacin.routing.cascade import Submodel
from sacin.runtime.addresses import model_folder
from sacin.runtime.engine import open_engines
from sacin.runtime.manifest import Manifest
from sacin.runtime.predictions import Explanations, Prediction, predictions
from sacin.runtime.scheduler import Scheduler
from sacin.runtime.tokens import Text
from sacin.shape import joined

log = logging.getLogger(__name__)

# Enough rows to sort into batches with little padding, and few enough to bound memory.
_ROWS_AT_ONCE = 4096

Input = str | Sequence[str]
Item = TypeVar("Item")


class Classifier:
    """A loaded model. Make one with `sacin.load`."""

    def __init__(self, manifest: Manifest, scheduler: Scheduler) -> None:
        self.manifest = manifest
        self.scheduler = scheduler
        self._shape = manifest.shape

    @property
    def labels(self) -> list[str]:
        return list(self.manifest.labels)

    def predict(
        self, texts: Iterable[Input], point: str | None = None, *, explain: bool = False
    ) -> list[Prediction]:
        """Predict each text, or tuple of texts, in order."""
        return list(chain.from_iterable(self._windows(texts, point, explain, _ROWS_AT_ONCE)))

    def predict_proba(self, texts: Iterable[Input], point: str | None = None) -> np.ndarray:
        """Give probabilities (texts, labels), with the columns in the order of `labels`."""
        predicted = chain.from_iterable(self._windows(texts, point, False, _ROWS_AT_ONCE))
        rows = (list(prediction.probabilities.values()) for prediction in predicted)
        return np.fromiter(rows, np.dtype((float, (len(self.manifest.labels),))))

    def stream(
        self, texts: Iterable[Input], point: str | None = None, *, explain: bool = False
    ) -> Iterator[Prediction]:
        """Predict lazily, holding only a few thousand rows at a time."""
        return chain.from_iterable(self._windows(texts, point, explain, 1))

    def point_name(self, name: str | None) -> str:
        points = self.manifest.points
        name = self.manifest.default_point if name is None else name
        if name not in points:
            raise SacinError(f"this model has no point '{name[:40]}'; it has {', '.join(points)}")
        return name

    def checked(self, text: object, row: int) -> Text:
        """Check an input's type, and return it as the model reads it."""
        shape = self._shape
        if isinstance(text, str) and not shape.is_pair:
            return text
        parts = text if isinstance(text, tuple | list) else ()
        if len(parts) == len(shape.columns) > 1 and all(isinstance(part, str) for part in parts):
            return joined(parts) if shape.is_joined else (parts[0], parts[1])
        wanted = "a pair of strings" if shape.is_pair else "a string"
        if shape.is_joined:
            wanted += f", or {len(shape.columns)} to join ({', '.join(shape.columns)})"
        raise SacinError(f"input {row} is a {type(text).__name__}, and this model takes {wanted}")

    def _windows(
        self, texts: Iterable[Input], point: str | None, explain: bool, rows: int
    ) -> Iterator[list[Prediction]]:
        """Predict the texts in windows, the first of which has `rows` rows."""
        # Each of these would give something else than its texts: characters, keys or column names.
        if isinstance(texts, str | bytes | Mapping) or hasattr(texts, "columns"):
            kind = "a single one" if isinstance(texts, str | bytes) else "those of one column"
            raise SacinError(f"predict takes a list of texts: put {kind} in a list")
        policy, labels = self.manifest.points[self.point_name(point)].policy, self.manifest.labels
        checked = (self.checked(text, row) for row, text in enumerate(texts))
        for window in growing_windows(checked, rows):
            callback = Explanations(len(window), labels, policy) if explain else None
            yield predictions(self.scheduler.route(window, policy, callback), labels, callback)


def growing_windows(items: Iterator[Item], rows: int = 1) -> Iterator[list[Item]]:
    """Cut items into lists that grow from `rows`, so that the first answer comes at once."""
    while window := list(islice(items, rows)):
        yield window
        rows = min(4 * rows, _ROWS_AT_ONCE)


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
    scheduler = open_cascade(
        manifest.checked(folder), manifest.submodels, len(manifest.labels), threads, backend, device
    )
    return Classifier(manifest, scheduler)


def load_as_configured(folder: Path, settings: Settings) -> Classifier:
    """Load a model for a stage. `device` applies to torch alone: a GPU may train for a CPU."""
    device = settings.device if settings.backend == "torch" else "cpu"
    return load(folder, threads=settings.threads, device=device, backend=settings.backend)


def load_to_serve(model: str | Path, settings: Settings) -> Classifier:
    """Load a model on the CPU unless the settings say otherwise, with a back end to suit."""
    backend = settings.backend if "backend" in settings.model_fields_set else None
    device = "cpu" if settings.device == "auto" and backend != "torch" else settings.device
    return load(model, threads=settings.threads, device=device, backend=backend)


def open_cascade(
    folder: ModelPath,
    submodels: Sequence[Submodel],
    classes: int,
    threads: int | None,
    backend: BackendName,
    device: str,
    half: bool | None = None,
) -> Scheduler:
    """Open the scheduler that runs these submodels of a model folder."""
    threads = threads or usable_cpus()
    os.environ.setdefault("RAYON_NUM_THREADS", str(threads))  # the tokenizer's only switch
    return Scheduler(open_engines(folder, submodels, backend, device, threads, half), classes)
