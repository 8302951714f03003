"""Opening what runs each submodel: its tokenizer and its back end."""

from collections.abc import Sequence
from typing import NamedTuple

from sacin.config import BackendName
from sacin.errors import require_extra
from sacin.nn.checked_path import ModelPath
from sacin.routing.cascade import Submodel
from sacin.runtime.backend import Backend, loading
from sacin.runtime.hashing import Hasher
from sacin.runtime.ngrams import NgramHasher
from sacin.runtime.onnx_backend import OnnxBackend
from sacin.runtime.tokens import Reader, Subwords

_READERS: dict[str, type[NgramHasher | Hasher | Subwords]] = {
    "ngrams": NgramHasher,
    "projection": Hasher,
    "encoder": Subwords,
}


class Engine(NamedTuple):
    """What runs one submodel. One that has a base shares the base's `reader` and `embedder`."""

    submodel: Submodel
    reader: Reader
    embedder: Backend
    backend: Backend


def open_engines(
    folder: ModelPath,
    submodels: Sequence[Submodel],
    name: BackendName,
    device: str,
    threads: int,
    half: bool | None,
) -> list[Engine]:
    """Open an engine for each submodel, in order. Their parts are loaded when first run."""
    backends, readers = dict[str, Backend](), dict[str, Reader]()
    for submodel in submodels:
        with loading(own := folder / submodel.name):
            if name == "onnx":
                backends[submodel.name] = OnnxBackend(own, submodel, threads)
            else:
                require_extra("torch", "The torch back end")
                from sacin.runtime.torch_backend import TorchBackend

                backends[submodel.name] = TorchBackend(own, submodel, device, threads, half)
            if not submodel.base:
                readers[submodel.name] = _READERS[submodel.kind].load(own)
    return [
        Engine(each, readers[base], backends[base], backends[each.name])
        for each in submodels
        for base in [each.base or each.name]
    ]
