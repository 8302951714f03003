"""The int8 CPU back end: an ONNX Runtime session for each part."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort

from sacin.nn.checked_path import ModelPath
from sacin.nn.packing import PACKED_FILE
from sacin.routing.cascade import Submodel


class OnnxBackend:
    """Sessions are single-threaded and workers share them: a thread pool each is far slower."""

    def __init__(self, folder: ModelPath, submodel: Submodel, threads: int) -> None:
        self.workers = threads
        # Small enough for the activations to stay in a core's cache.
        self.batch_tokens = 1536 if submodel.is_tiny else 256
        names = submodel.parts
        packed = (folder / PACKED_FILE).read_bytes() if (folder / PACKED_FILE).exists() else None
        with ThreadPoolExecutor(threads) as pool:
            sessions = pool.map(lambda name: _session(folder / f"{name}.onnx", packed), names)
        self._sessions = {
            name: (session, [node.name for node in session.get_inputs()])
            for name, session in zip(names, sessions, strict=True)
        }

    def run(self, part: str, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        session, names = self._sessions[part]
        return session.run(None, dict(zip(names, inputs, strict=True)))

    def to_device(self, array: np.ndarray) -> np.ndarray:
        return array

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return array


def _session(path: ModelPath, packed: bytes | None) -> ort.InferenceSession:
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
    session = ort.InferenceSession(
        path.read_bytes(),
        options,
        providers=["CPUExecutionProvider"],
        # The fused kernel is several times slower than the Add and LayerNormalization it replaces.
        disabled_optimizers=["SkipLayerNormFusion"],
        enable_fallback=False,
    )
    session._model_bytes = None  # a second copy of the weights, kept only for that fallback
    return session
