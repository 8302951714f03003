"""Running one function in a process for each GPU of this machine, joined in a process group."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch.multiprocessing.spawn import ProcessException, ProcessExitedException

from sacin.errors import SacinError, log_to_standard_error


def process_count(setting: int | str, device: torch.device) -> int:
    gpus = torch.cuda.device_count() if device.type == "cuda" else None
    if isinstance(setting, str):
        return gpus or 1
    if gpus is not None and setting > gpus:
        raise SacinError(f"train.processes is {setting}, and torch finds {gpus} GPUs")
    return setting


def launch(work: Callable[[], None], processes: int, device: torch.device) -> None:
    """Run `work` in each process. If one fails, the others are ended, so none waits for ever."""
    if processes == 1:
        work()
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            torch.multiprocessing.spawn(_member, (work, processes, device, Path(folder)), processes)
        except ProcessException as error:
            # The others fail too when one leaves, so prefer what the first one said.
            for path in Path(folder).glob("*.error"):
                raise SacinError(path.read_text("utf-8")) from None
            if isinstance(error, ProcessExitedException):  # such as a kill for memory
                raise SacinError(f"training {error}") from None
            raise


def _member(
    rank: int, work: Callable[[], None], processes: int, device: torch.device, folder: Path
) -> None:
    """Join the process group and run `work`, leaving any message for the parent."""
    place, size = str(rank), str(processes)
    os.environ.update(RANK=place, LOCAL_RANK=place, WORLD_SIZE=size, LOCAL_WORLD_SIZE=size)
    if sys.platform == "linux":  # all are on this machine, so none need listen beyond it
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    if rank == 0:
        log_to_standard_error()
    torch.distributed.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        init_method=(folder / "meeting").as_uri(),
        rank=rank,
        world_size=processes,
    )
    try:
        work()
    except (SacinError, OSError) as error:
        (folder / f"{rank}.error").write_text(str(error), "utf-8")
        sys.exit(1)
    torch.distributed.destroy_process_group()
