"""The one training loop, for any recipe."""

import math
import sys
import time

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor, nn
from tqdm import tqdm

from sacin.errors import SacinError
from sacin.nn.devices import prepare_device
from sacin.routing.correctness import row_scores
from sacin.task import task_of
from sacin.training.batches import Examples, TrainingBatch, epoch_batches
from sacin.training.checkpoint import Checkpoint, TrainingState
from sacin.training.recipe import Group, Recipe
from sacin.training.schedule import auto_epochs, rate_factor

_MAX_GRADIENT_NORM = 1.0


def make_accelerator(device_name: str, threads: int, mixed_precision: bool) -> Accelerator:
    """Set up the device, the threads and the fastest precision that the hardware has."""
    device, precision = prepare_device(device_name, threads), "no"
    if device.type == "cuda" and mixed_precision:
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    elif mixed_precision and torch.cpu.get_capabilities().get("avx512_bf16"):
        precision = "bf16"  # over twice as fast; on other CPUs it is emulated, and far slower
    # Processes fill their buffers at different steps. DDP then averages a gradient that only some
    # have, and leaves alone one that none has, so all take the same step.
    uneven = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
    accelerator = Accelerator(
        cpu=device.type == "cpu", mixed_precision=precision, kwargs_handlers=[uneven]
    )
    torch.set_num_threads(threads)  # for several CPU processes, Accelerate sets its own
    return accelerator


class _Objective(nn.Module):
    """A recipe's total loss, which every process can differentiate at every step."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.anchor = nn.Parameter(torch.zeros(1))

    def forward(self, batch: TrainingBatch | None) -> tuple[Tensor, dict[str, float]]:
        terms, figures = self.recipe(batch)
        # With no loss of its own, a process must still join the others' step.
        total = torch.stack(list(terms.values())).sum() if terms else self.anchor.sum() * 0
        return total, figures | {name: term.item() for name, term in terms.items()}


class Trainer:
    """Optimises one recipe, with a schedule and checkpoints."""

    def __init__(self, recipe: Recipe, accelerator: Accelerator) -> None:
        self._settings = recipe.settings
        self._accelerator = accelerator
        objective = _Objective(recipe).to(accelerator.device)
        self._groups = [group for group in recipe.groups() if group.parameters]
        self._groups.append(Group([objective.anchor], 0.0))
        optimizer = torch.optim.AdamW(
            [{"params": group.parameters} for group in self._groups],
            weight_decay=recipe.settings.weight_decay,
            fused=True,
        )
        self._model, optimizer = accelerator.prepare(objective, optimizer)
        self._state = TrainingState(recipe, optimizer, accelerator)

    def fit(
        self, train: Examples, selection: Examples, seed: int, checkpoint: Checkpoint
    ) -> list[dict[str, float]]:
        """Train to the end, from the checkpoint if it is this run's. Gives each step's figures."""
        settings, state, lengths = self._settings, self._state, train.tokens.lengths
        epochs = settings.epochs
        if epochs == "auto":
            epochs = auto_epochs(train.classes, settings.batch_size)
        plan = [
            rows
            for epoch in range(epochs)
            for rows in epoch_batches(lengths, settings.batch_size, seed, epoch)
        ]
        checkpoint.restore(state)
        if len(state.history) > len(plan):
            return state.history
        saved_at = time.monotonic()
        self._model.train()
        tokens = [lengths[rows].sum() for rows in plan]
        with _progress_bar(tokens, len(state.history), self._accelerator.is_main_process) as bar:
            for step in range(len(state.history), len(plan)):
                batch = train.batch(self._own_rows(plan[step]), self._accelerator.device)
                figures = self._step(batch, rate_factor(step, len(plan), settings.warmup_share))
                if (step + 1) % (len(plan) // epochs) == 0 and len(selection.classes):
                    accuracy = figures["selection_accuracy"] = self._accuracy(selection)
                    self._model.train()
                    bar.set_postfix(selection=f"{accuracy:.1%}", refresh=False)
                state.history.append(figures)
                bar.update(tokens[step])
                if self._for_any(time.monotonic() - saved_at >= settings.checkpoint_seconds):
                    checkpoint.save(state)
                    saved_at = time.monotonic()
        state.history.append(self._step(None, 0.0))
        checkpoint.save(state, finished=True)
        return state.history

    def _accuracy(self, examples: Examples) -> float:
        logits = logits_of(self._state.recipe, examples, self._accelerator)
        guesses = task_of(examples.classes).as_choices(logits).argmax(-1)
        return row_scores(guesses, examples.classes).mean()

    def _own_rows(self, rows: np.ndarray) -> np.ndarray:
        """Take this process's part of a batch. If there are too few rows, some repeat."""
        rank, processes = self._accelerator.process_index, self._accelerator.num_processes
        return np.resize(rows, max(len(rows), processes))[rank::processes]

    def _for_any(self, condition: bool) -> bool:
        """Tell whether the condition holds in any process, so that all act alike."""
        votes = torch.tensor(float(condition), device=self._accelerator.device)
        return bool(self._accelerator.reduce(votes, "sum"))

    def _step(self, batch: TrainingBatch | None, factor: float) -> dict[str, float]:
        """Take one optimiser step, at `factor` times the learning rates."""
        total, figures = self._model(batch)
        if not all(map(math.isfinite, figures.values())):
            raise SacinError("the loss is no longer finite: lower train.learning_rate")
        optimizer = self._state.optimizer
        self._accelerator.backward(total)
        self._accelerator.unscale_gradients()
        for group, options in zip(self._groups, optimizer.param_groups, strict=True):
            torch.nn.utils.clip_grad_norm_(group.parameters, _MAX_GRADIENT_NORM)
            options["lr"] = group.learning_rate * (factor if group.scheduled else 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return figures


@torch.no_grad()
def logits_of(recipe: Recipe, examples: Examples, accelerator: Accelerator) -> np.ndarray:
    recipe.to(accelerator.device).eval()
    order, pieces = np.argsort(examples.tokens.lengths), []
    batches = np.array_split(order, math.ceil(len(order) / recipe.settings.batch_size))
    for rows in tqdm(batches, "labelling", leave=False, delay=10, disable=None):
        with accelerator.autocast():
            pieces.append(recipe.logits(examples.batch(rows, accelerator.device)).float().cpu())
    return torch.cat(pieces).numpy()[np.argsort(order)]


def _progress_bar(tokens_by_step: list[int], done: int, visible: bool) -> tqdm:
    """Counts tokens, which predict the time left better than steps do."""
    return tqdm(
        desc="training",
        disable=not visible,
        total=sum(tokens_by_step),
        initial=sum(tokens_by_step[:done]),
        unit=" tokens",
        unit_scale=True,
        smoothing=0.05,
        miniters=1,
        mininterval=0.5 if sys.stderr.isatty() else 30,  # a log wants few lines
    )
