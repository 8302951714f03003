"""The one training loop, for any recipe."""

import logging
import math
import sys
import time

import numpy as np
import torch
from accelerate import Accelerator
from tqdm import tqdm

from sacin.config import TrainSettings
from sacin.errors import SacinError
from sacin.training.batches import Examples, TrainingBatch, epoch_batches
from sacin.training.checkpoint import Checkpoint, TrainingState
from sacin.training.recipe import Recipe

log = logging.getLogger(__name__)

_MAX_GRADIENT_NORM = 1.0


def make_accelerator(device: torch.device, mixed_precision: bool) -> Accelerator:
    precision = "no"
    if device.type == "cuda" and mixed_precision:
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return Accelerator(cpu=device.type == "cpu", mixed_precision=precision)


class Trainer:
    def __init__(self, recipe: Recipe, settings: TrainSettings, accelerator: Accelerator) -> None:
        self._settings = settings
        self._accelerator = accelerator
        self._groups = recipe.to(accelerator.device).groups()
        optimizer = torch.optim.AdamW(
            [{"params": group.parameters} for group in self._groups],
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self._model, optimizer = accelerator.prepare(recipe, optimizer)
        self._state = TrainingState(recipe, optimizer, accelerator)

    def fit(
        self, train: Examples, selection: Examples, seed: int, checkpoint: Checkpoint
    ) -> list[dict[str, float]]:
        """Train to the end, from the checkpoint if it is this run's. Gives each step's figures."""
        settings, state, lengths = self._settings, self._state, train.tokens.lengths
        plan = [
            rows
            for epoch in range(settings.epochs)
            for rows in epoch_batches(lengths, settings.batch_size, seed, epoch)
        ]
        checkpoint.restore(state)
        saved_at = time.monotonic()
        self._model.train()
        with _progress_bar([lengths[rows].sum() for rows in plan], len(state.history)) as progress:
            for step in range(len(state.history), len(plan)):
                batch = train.batch(plan[step], self._accelerator.device)
                figures = self._step(batch, rate_factor(step, len(plan), settings.warmup_share))
                if (step + 1) % (len(plan) // settings.epochs) == 0 and len(selection.classes):
                    figures["selection_accuracy"] = self._accuracy(selection)
                    progress.set_postfix(
                        selection=f"{figures['selection_accuracy']:.1%}", refresh=False
                    )
                state.history.append(figures)
                progress.update(lengths[plan[step]].sum())
                if time.monotonic() - saved_at >= settings.checkpoint_seconds:
                    checkpoint.save(state)
                    saved_at = time.monotonic()
        return [*state.history, self._step(None, 0.0)]

    def _step(self, batch: TrainingBatch | None, factor: float) -> dict[str, float]:
        terms, figures = self._model(batch)
        if not terms:
            return figures
        figures |= {name: term.item() for name, term in terms.items()}
        if not all(map(math.isfinite, figures.values())):
            raise SacinError("the loss is no longer finite: lower train.learning_rate")
        optimizer = self._state.optimizer
        self._accelerator.backward(sum(terms.values()))
        self._accelerator.unscale_gradients()
        for group, options in zip(self._groups, optimizer.param_groups, strict=True):
            torch.nn.utils.clip_grad_norm_(group.parameters, _MAX_GRADIENT_NORM)
            options["lr"] = group.learning_rate * (factor if group.scheduled else 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return figures

    @torch.no_grad()
    def _accuracy(self, examples: Examples) -> float:
        self._model.eval()
        correct = 0
        order = np.argsort(examples.tokens.lengths)
        for rows in np.array_split(order, math.ceil(len(order) / self._settings.batch_size)):
            batch = examples.batch(rows, self._accelerator.device)
            with self._accelerator.autocast():
                correct += int((self._state.recipe.logits(batch).argmax(-1) == batch.classes).sum())
        self._model.train()
        return correct / len(order)


def rate_factor(step: int, steps: int, warmup_share: float) -> float:
    """A linear rise over the warm-up, then a linear fall towards zero."""
    warmup = round(steps * warmup_share)
    return (step + 1) / warmup if step < warmup else (steps - step) / (steps - warmup)


def _progress_bar(tokens_by_step: list[int], done: int) -> tqdm:
    """Counts tokens, which predict the time left better than steps do."""
    return tqdm(
        desc="training",
        total=sum(tokens_by_step),
        initial=sum(tokens_by_step[:done]),
        unit=" tokens",
        unit_scale=True,
        smoothing=0.05,
        miniters=1,
        mininterval=0.5 if sys.stderr.isatty() else 30,  # a log wants few lines
    )
