"""The int8 CPU back end: an ONNX Runtime session for each part."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime as ort

from sacin.routing.ladder import Chain


class OnnxBackend:
    """Sessions are single-threaded and workers share them: a thread pool each is far slower."""

    batch_tokens = 384  # small enough for the activations to stay in a core's cache

    def __init__(self, folder: Path, chain: Chain, threads: int) -> None:
        self.workers = threads
        parts = [chain.embeddings, *(p for step in chain.steps for p in (step.block, step.head))]
        names = list(dict.fromkeys(part.name for part in parts))
        _share_one_arena()
        with ThreadPoolExecutor(threads) as pool:
            sessions = pool.map(_session, [folder / f"{name}.onnx" for name in names])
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


@cache
def _share_one_arena() -> None:
    """Each layer then reuses the buffers of the one before, and memory does not grow with depth."""
    memory = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))


def _session(path: Path) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it keeps a plan for each shape, and shapes rarely repeat
    options.log_severity_level = 3
    options.add_session_config_entry("session.use_env_allocators", "1")
    return ort.InferenceSession(
        path,
        options,
        providers=["CPUExecutionProvider"],
        # The fused kernel is several times slower than the Add and LayerNormalization it replaces.
        disabled_optimizers=["SkipLayerNormFusion"],
    )
