"""Where torch runs."""

import torch

from sacin.errors import SacinError
from sacin.hardware import usable_cpus


def prepare_device(name: str, threads: int | None) -> torch.device:
    """Size torch's thread pool and resolve `name`: auto, cpu, cuda or cuda:N."""
    torch.set_num_threads(threads or usable_cpus())
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.partition(":")[0] not in ("cpu", "cuda"):
        raise SacinError(f"unknown device '{name}': use cpu or cuda")
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise SacinError("device is cuda, but torch finds no GPU")
    return torch.device(name)
