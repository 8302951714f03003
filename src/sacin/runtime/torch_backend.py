"""The fp32 back end, for GPUs and as the reference for int8."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from sacin.nn.devices import prepare_device
from sacin.nn.saved import load_network
from sacin.routing.ladder import Chain


class TorchBackend:
    workers = 1  # torch spreads each operation over the threads itself

    def __init__(self, folder: Path, chain: Chain, device: str, threads: int) -> None:
        self._device = prepare_device(device, threads)
        network = load_network(folder).to(self._device)
        self._parts = {name: network.part(name) for name in chain.parts}
        self.batch_tokens = 16384 if self._device.type == "cuda" else 1024

    @torch.inference_mode()
    def run(self, part: str, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        outputs = self._parts[part](*inputs)
        return outputs if isinstance(outputs, tuple) else [outputs]

    def to_device(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)

    def to_host(self, array: torch.Tensor) -> np.ndarray:
        return array.cpu().numpy()
