"""Saves and restores all that a killed run needs to resume exactly, in one safetensors file."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from sacin import storage
from sacin.files import staged
from sacin.training.recipe import Recipe

log = logging.getLogger(__name__)

Tensors = dict[str, Tensor]


@dataclass
class TrainingState:
    recipe: Recipe
    optimizer: torch.optim.Optimizer
    accelerator: Accelerator
    history: list[dict[str, float]] = field(default_factory=list)  # an entry for each step taken


@dataclass(frozen=True)
class Checkpoint:
    """Every process calls `save` and `restore` at the same step; the first one does the writing."""

    path: Path
    fingerprint: str  # stands for the data, settings, code and starting weights of one phase
    store: str | None = None  # an S3 folder that keeps a copy, for when the disk is lost too

    @property
    def _copy(self) -> str | None:
        return self.store and storage.join(self.store, f"{self.fingerprint}.safetensors")

    def save(self, state: TrainingState, finished: bool = False) -> None:
        """Write the state. A finished phase leaves out the optimiser, two thirds of the file."""
        by_process = gather_object([_private_tensors(state)])
        if state.accelerator.is_main_process:
            self._write(
                state, {} if finished else state.optimizer.state_dict()["state"], by_process
            )
        state.accelerator.wait_for_everyone()

    def _write(
        self, state: TrainingState, optimizer: dict[int, Tensors], by_process: list[Tensors]
    ) -> None:
        scaler = state.accelerator.scaler
        frozen = {n for n, p in state.recipe.named_parameters() if not p.requires_grad}
        tensors = {
            f"weights/{n}": t for n, t in state.recipe.state_dict().items() if n not in frozen
        }
        for index, moments in optimizer.items():
            tensors |= {f"optimizer/{index}.{name}": tensor for name, tensor in moments.items()}
        for rank, private in enumerate(by_process):
            tensors |= {f"{rank}/{name}": tensor for name, tensor in private.items()}
        metadata = {
            "fingerprint": self.fingerprint,
            "history": json.dumps(state.history),
            "scaler": json.dumps(scaler.state_dict() if scaler else None),
        }
        with staged(self.path) as partial:
            save_file(tensors, partial, metadata)
        if self._copy:
            storage.upload(self.path, self._copy)

    def restore(self, state: TrainingState) -> None:
        """Load the checkpoint into `state`, if there is one with this fingerprint."""
        accelerator, scaler = state.accelerator, state.accelerator.scaler
        if accelerator.is_main_process and self._copy and storage.listing(self._copy):
            storage.download(self._copy, self.path)
        accelerator.wait_for_everyone()
        metadata = self._own_metadata()
        if metadata is None:
            return
        # Copies, because the optimiser would keep the file mapped, and Windows cannot replace one.
        tensors = {name: mapped.clone() for name, mapped in load_file(self.path).items()}
        state.recipe.load_state_dict(_section(tensors, "weights"), strict=False)
        moments: dict[int, Tensors] = {}
        for key, tensor in _section(tensors, "optimizer").items():
            index, name = key.split(".")
            moments.setdefault(int(index), {})[name] = tensor
        state.optimizer.load_state_dict(state.optimizer.state_dict() | {"state": moments})
        _restore_private(state, _section(tensors, str(accelerator.process_index)))
        if scaler and (scaler_state := json.loads(metadata["scaler"])):
            scaler.load_state_dict(scaler_state)
        state.history = json.loads(metadata["history"])
        log.info("resuming after step %d", len(state.history))

    def discard_copy(self) -> None:
        """Delete the copy in S3."""
        if self._copy:
            storage.delete(self._copy)

    def _own_metadata(self) -> dict[str, str] | None:
        """Read the file's metadata, or None if it is missing, damaged or from another run."""
        if not self.path.exists():
            return None
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata()
        except SafetensorError:
            log.warning("the checkpoint is damaged: starting afresh")
            return None
        if metadata["fingerprint"] != self.fingerprint:
            log.info("the checkpoint is from other data, settings or code: starting afresh")
            return None
        return metadata


def _private_tensors(state: TrainingState) -> Tensors:
    """Collect what differs between processes: the recipe's buffers and the random state."""
    device = state.accelerator.device
    tensors = {f"memory/{n}": t.cpu().contiguous() for n, t in state.recipe.memory().items()}
    tensors["random/cpu"] = torch.get_rng_state()
    if device.type == "cuda":
        tensors["random/cuda"] = torch.cuda.get_rng_state(device)
    return tensors


def _restore_private(state: TrainingState, tensors: Tensors) -> None:
    device = state.accelerator.device
    state.recipe.restore_memory({n: t.to(device) for n, t in _section(tensors, "memory").items()})
    torch.set_rng_state(tensors["random/cpu"])
    if device.type == "cuda" and "random/cuda" in tensors:
        torch.cuda.set_rng_state(tensors["random/cuda"], device)


def _section(tensors: Tensors, name: str) -> Tensors:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}
