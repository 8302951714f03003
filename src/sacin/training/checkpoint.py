"""Everything that a killed run needs to go on as if it had not been, in one safetensors file."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path

import torch
from accelerate import Accelerator
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from sacin.files import staged
from sacin.training.recipe import Recipe

log = logging.getLogger(__name__)


@dataclass
class TrainingState:
    recipe: Recipe
    optimizer: torch.optim.Optimizer
    accelerator: Accelerator
    history: list[dict[str, float]] = field(default_factory=list)  # an entry for each step taken


@dataclass(frozen=True)
class Checkpoint:
    """`fingerprint` stands for the data, settings, code and starting weights of one run."""

    path: Path
    fingerprint: str

    def save(self, state: TrainingState) -> None:
        device, scaler = state.accelerator.device, state.accelerator.scaler
        frozen = {n for n, p in state.recipe.named_parameters() if not p.requires_grad}
        sections: dict[str, dict[str, Tensor]] = {
            "weights": {n: t for n, t in state.recipe.state_dict().items() if n not in frozen},
            "memory": state.recipe.memory(),
            "optimizer": {
                f"{index}.{name}": tensor
                for index, moments in state.optimizer.state_dict()["state"].items()
                for name, tensor in moments.items()
            },
            "random": {"cpu": torch.get_rng_state()}
            | ({"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {}),
        }
        tensors = {
            f"{section}/{name}": tensor.detach().contiguous()
            for section, members in sections.items()
            for name, tensor in members.items()
        }
        metadata = {
            "fingerprint": self.fingerprint,
            "history": json.dumps(state.history),
            "scaler": json.dumps(scaler.state_dict() if scaler else None),
        }
        with staged(self.path) as partial:
            save_file(tensors, partial, metadata)

    def restore(self, state: TrainingState) -> None:
        """Leaves `state` as it is unless the file is from this very run."""
        metadata = self._own_metadata()
        if metadata is None:
            return
        device, scaler = state.accelerator.device, state.accelerator.scaler
        tensors = load_file(self.path)
        state.recipe.load_state_dict(_section(tensors, "weights"), strict=False)
        state.recipe.restore_memory(
            {n: t.to(device) for n, t in _section(tensors, "memory").items()}
        )

        moments: dict[int, dict[str, Tensor]] = {}
        for key, tensor in _section(tensors, "optimizer").items():
            index, name = key.split(".")
            moments.setdefault(int(index), {})[name] = tensor
        state.optimizer.load_state_dict(state.optimizer.state_dict() | {"state": moments})

        torch.set_rng_state(tensors["random/cpu"])
        if device.type == "cuda" and "random/cuda" in tensors:
            torch.cuda.set_rng_state(tensors["random/cuda"], device)
        if scaler and (scaler_state := json.loads(metadata["scaler"])):
            scaler.load_state_dict(scaler_state)
        state.history = json.loads(metadata["history"])
        log.info("resuming after step %d", len(state.history))

    def _own_metadata(self) -> dict[str, str] | None:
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


def _section(tensors: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}
