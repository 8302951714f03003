"""The int8 CPU back end: an ONNX Runtime session for each part."""

from collections.abc import Sequence

import numpy as np
import onnxruntime as ort

from sacin.nn.checked_path import HeldFile, ModelPath
from sacin.nn.packing import PACKED_FILE
from sacin.routing.cascade import Submodel
from sacin.runtime.backend import LazyParts, loading

# Small enough for a call's activations to stay in a core's cache.
_BATCH_TOKENS = {"ngrams": 1536, "projection": 1536, "student": 1024, "encoder": 256}


class OnnxBackend:
    """Sessions are single-threaded and workers share them: a thread pool each is far slower."""

    def __init__(self, folder: ModelPath, submodel: Submodel, threads: int) -> None:
        self.workers = threads
        self.batch_tokens = _BATCH_TOKENS[submodel.kind]
        files = {name: HeldFile(folder / f"{name}.onnx") for name in submodel.parts}
        packed = (folder / PACKED_FILE).read_bytes() if (folder / PACKED_FILE).exists() else None

        def load(name: str) -> tuple[ort.InferenceSession, list[str]]:
            loaded = _session(files[name], packed)
            del files[name]  # which closes it
            return loaded

        self.parts = LazyParts(load)

    def run(self, part: str, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        session, names = self.parts[part]
        return session.run(None, dict(zip(names, inputs, strict=True)))

    def to_device(self, array: np.ndarray) -> np.ndarray:
        return array

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return array


def _session(file: HeldFile, packed: bytes | None) -> tuple[ort.InferenceSession, list[str]]:
    """Load a graph, and list the names of its inputs."""
    options = ort.SessionOptions()
    if packed:  # by path, ONNX Runtime would refuse the links that a DVC cache can leave
        options.add_external_initializers_from_files_in_memory(
            [PACKED_FILE], [packed], [len(packed)]
        )
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it keeps a plan for each shape, and shapes rarely repeat
    # An arena hands a worker the buffers that lie in another core's cache. The C library does not.
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 3
    with loading(file.path):
        session = ort.InferenceSession(
            file.read_bytes(),
            options,
            providers=["CPUExecutionProvider"],
            # The fused kernel is several times slower than the Add and the norm that it replaces.
            disabled_optimizers=["SkipLayerNormFusion"],
            enable_fallback=False,
        )
    session._model_bytes = None  # a second copy of the weights, kept only for that fallback
    return session, [node.name for node in session.get_inputs()]
