"""Running recipes one after another, each with a checkpoint of its own."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, set_seed

from sacin.training.batches import Examples
from sacin.training.checkpoint import Checkpoint
from sacin.training.fingerprint import fingerprint
from sacin.training.loop import Trainer, logits_of
from sacin.training.recipe import Recipe

log = logging.getLogger(__name__)


@dataclass
class Phases:
    """A phase seeds, builds its recipe and fits it, so it depends on no earlier phase's draws."""

    accelerator: Accelerator
    seed: int
    folder: Path  # for the checkpoints
    history: list[dict[str, float]] = field(default_factory=list)
    _checkpoints: list[Checkpoint] = field(default_factory=list)

    def reseed(self) -> None:
        set_seed(self.seed)

    def fit(self, name: str, recipe: Recipe, train: Examples, selection: Examples) -> None:
        """Train a recipe, from its checkpoint if it has one, and add its steps to the history."""
        accelerator, settings = self.accelerator, recipe.settings
        if accelerator.process_index:  # the same weights, but other dropout
            set_seed(self.seed ^ accelerator.process_index)
        circumstances = (self.seed, accelerator.num_processes)
        # The first process's, because a teacher's logits may differ in a bit between GPUs.
        (identity,) = broadcast_object_list([fingerprint(recipe, circumstances, train, selection)])
        path = self.folder / f"{name}.safetensors"
        if settings.phase_cache:
            path = Path(settings.phase_cache).expanduser() / f"{identity}.safetensors"
        self._checkpoints.append(Checkpoint(path, identity, settings.checkpoint_store))
        if accelerator.is_main_process:
            log.info("training the %s", name.replace("_", " "))
        steps = Trainer(recipe, accelerator).fit(train, selection, self.seed, self._checkpoints[-1])
        accelerator.free_memory()  # and the hooks that DDP left on the weights
        prefix = "" if name == "backbone" else f"{name}."
        self.history += [{prefix + key: value for key, value in step.items()} for step in steps]

    def logits(self, recipe: Recipe, examples: Examples) -> np.ndarray:
        return logits_of(recipe, examples, self.accelerator)

    def discard_copies(self) -> None:
        for checkpoint in self._checkpoints:
            checkpoint.discard_copy()
