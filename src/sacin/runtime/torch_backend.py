"""The back end for GPUs and, in fp32, the reference for int8."""

from collections.abc import Sequence

import numpy as np
import torch

from sacin.nn.checked_path import ModelPath
from sacin.nn.devices import prepare_device
from sacin.nn.saved import load_network
from sacin.routing.cascade import Submodel
from sacin.runtime.backend import LazyParts


class TorchBackend:
    """Runs a submodel's torch modules. Only the parts that run are moved to the device."""

    workers = 1  # torch spreads each operation over the threads itself

    def __init__(
        self,
        folder: ModelPath,
        submodel: Submodel,
        device: str,
        threads: int,
        half: bool | None = None,
    ) -> None:
        """Unless told otherwise, an encoder runs in half precision on a GPU, and only there."""
        self._device = prepare_device(device, threads)
        on_gpu = self._device.type == "cuda"
        is_half = (on_gpu if half is None else half) and not submodel.is_tiny
        self._dtype = torch.float16 if is_half else torch.float32
        network = load_network(folder)
        self.parts = LazyParts(lambda name: _placed(network.part(name), self._device, self._dtype))
        self.batch_tokens = 16384 if on_gpu else 1024

    @torch.no_grad()
    def run(self, part: str, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        outputs = self.parts[part](*inputs)
        return outputs if isinstance(outputs, tuple) else [outputs]

    def to_device(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        dtype = self._dtype if tensor.is_floating_point() else tensor.dtype
        return tensor.to(self._device, dtype, non_blocking=True)

    def to_host(self, array: torch.Tensor) -> np.ndarray:
        """The one place where the host waits for the device."""
        return array.float().cpu().numpy()


def _placed(part: torch.nn.Module, device: torch.device, dtype: torch.dtype) -> torch.nn.Module:
    # Not the buffers: in fp16, rotary frequencies give a wrong angle at late positions.
    for weight in part.parameters():
        weight.data = weight.data.to(dtype)
    return part.to(device)
