"""What the scheduler needs of an inference engine."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import numpy as np

from sacin.errors import SacinError
from sacin.nn.checked_path import ModelPath

Loaded = TypeVar("Loaded")


class LazyParts(dict[str, Loaded]):
    """Loads each part when it is first asked for, so a part that never runs takes no memory."""

    def __init__(self, load: Callable[[str], Loaded]) -> None:
        self._load, self._lock = load, threading.Lock()

    def __missing__(self, name: str) -> Loaded:
        with self._lock:
            if name not in self:
                self[name] = self._load(name)
            return self[name]


class Backend(Protocol):
    """Runs the parts of one submodel. Its arrays stay on its device, and index like NumPy's."""

    workers: int  # batches to run at once
    batch_tokens: int  # the best size for one call, padding included
    parts: LazyParts[Any]

    def run(self, part: str, *inputs: Any) -> Sequence[Any]: ...
    def to_device(self, array: np.ndarray) -> Any: ...
    def to_host(self, array: Any) -> np.ndarray: ...


@contextmanager
def loading(path: ModelPath) -> Iterator[None]:
    """Report a library's failure to load from `path` as a damaged model."""
    try:
        yield
    except SacinError:
        raise
    except Exception as error:  # ONNX Runtime and tokenizers have no narrower base class
        raise SacinError(f"cannot load {path}, which may be damaged: {error}") from error
