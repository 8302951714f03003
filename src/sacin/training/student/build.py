"""The steps from a fine-tuned encoder to its student: measure, plan, prune, refit and distil."""

import logging
import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from accelerate.utils import broadcast_object_list

from sacin.config import TrainSettings
from sacin.nn.blueprint import StudentBlueprint
from sacin.nn.encoder import Block, LayerAnatomy
from sacin.nn.families import family_of
from sacin.nn.network import Network
from sacin.nn.student import StudentNetwork
from sacin.nn.student_layer import State
from sacin.runtime.batches import calls_for
from sacin.training.batches import Examples
from sacin.training.job import Job, Trained
from sacin.training.recipes.student import StudentDistillation, embedded
from sacin.training.student.plan import LayerPlan, plan_layers
from sacin.training.student.pruning import copy_layer, fit_clips, refit, whole_layer
from sacin.training.student.sensitivity import LayerSensitivity, sensitivities, useful_depth
from sacin.training.student.splicing import Splicer

log = logging.getLogger(__name__)

_SAMPLE_TOKENS = 16_000  # of the rows on which the encoder is measured
_SAMPLE_BATCH_TOKENS = 1024
_TOKENS_A_BATCH_ROW = 32  # so train.batch_size 16 gives batches of about 512 tokens
_AUTO_EPOCHS = (2, 8)  # the usual, and the most for few rows
_AUTO_TOKENS = (250_000, 20_000_000)


def train_student(job: Job, teacher: Trained) -> Trained:
    encoder, accelerator = teacher.network, job.phases.accelerator
    assert isinstance(encoder, Network) and teacher.reader is not None
    if teacher.answers is None:
        train, validation = job.examples(teacher.reader, unlabelled=True)
    else:
        train = Examples(teacher.reader(job.dataset.texts_to_learn_from), teacher.answers)
        validation = Examples(train.tokens, train.classes[:0])
    encoder.to(accelerator.device).eval().requires_grad_(False)
    job.phases.reseed()
    with accelerator.autocast():
        sample = _sample(encoder, train, accelerator.device)
        student, state_metrics = _pruned(job, encoder, sample, train)
    settings = _schedule(job.settings.train, train.tokens.lengths)
    splicer = Splicer(train.tokens, job.dataset.shape.is_pair)
    recipe = StudentDistillation(student, encoder, state_metrics, splicer, settings)
    job.phases.fit("student", recipe, train, validation)
    with accelerator.autocast():
        fit_clips(student, sample)
    return Trained(student.eval(), None)


def _sample(encoder: Network, examples: Examples, device: torch.device) -> list[State]:
    """A seeded sample of the rows, embedded, in batches of like length."""
    lengths = examples.tokens.lengths
    rows = np.random.default_rng(0).permutation(len(lengths))
    rows = rows[: lengths[rows].cumsum().searchsorted(_SAMPLE_TOKENS) + 1]
    rows = rows[np.argsort(-lengths[rows], kind="stable")]
    calls = calls_for(lengths[rows], _SAMPLE_BATCH_TOKENS)
    return [embedded(encoder, examples.batch(rows[call], device)) for call in calls]


def _pruned(
    job: Job, encoder: Network, sample: Sequence[State], train: Examples
) -> tuple[StudentNetwork, torch.Tensor]:
    """The student before distillation, and the metric of each of its layers' states."""
    family, device = family_of(encoder.config), sample[0].mask.device
    no_rows = torch.from_numpy(train.classes[:0])  # their shape tells the task
    depth = useful_depth(encoder, sample, no_rows)
    anatomies = [family.layer_anatomy(cast(Block, b), encoder.config) for b in encoder.blocks]
    whole = [whole_layer(anatomy).to(device) for anatomy in anatomies]
    measured = sensitivities(whole[:depth], encoder.heads[str(depth - 1)], sample, no_rows)
    is_pair, classes = job.dataset.shape.is_pair, encoder.blueprint.classes
    share = None if isinstance(job.design.student, str) else job.design.student
    plans = plan_layers(whole, measured, train.tokens.lengths, is_pair, classes, share)
    (plans,) = broadcast_object_list([plans])  # GPUs can differ in a bit, and so in their plans
    layers = [plan.blueprint for plan in plans]
    log.info("the student keeps %s", "; ".join(layer.in_words() for layer in layers))
    kind = encoder.blueprint.exit_heads
    student = StudentNetwork(
        StudentBlueprint(
            classes=classes,
            hidden_size=encoder.config.hidden_size,
            head="aoa" if kind == "none" else kind,
            head_width=encoder.blueprint.head_width,
            is_pair=is_pair,
            layers=tuple(layers),
        )
    ).to(device)
    _copy_weights(student, encoder, anatomies, plans, measured)
    refit(student.layers, whole, sample)
    return student, torch.stack([layer.state_metric for layer in measured[: len(plans)]])


@torch.no_grad()
def _copy_weights(
    student: StudentNetwork,
    encoder: Network,
    anatomies: Sequence[LayerAnatomy],
    plans: Sequence[LayerPlan],
    measured: Sequence[LayerSensitivity],
) -> None:
    for layer, anatomy, plan, found in zip(
        student.layers, anatomies, plans, measured, strict=False
    ):
        copy_layer(layer, anatomy, [torch.from_numpy(channels) for channels in plan.channels])
        if layer.dropper:
            layer.dropper.score.copy_(found.token_score)
    # The last layer's head can be of another kind, and then the one before it stands in.
    is_alike = encoder.blueprint.head == student.blueprint.head
    sources = [*encoder.exit_heads, *([encoder.last_head] if is_alike else encoder.exit_heads[-1:])]
    for head, source in zip(student.heads, sources, strict=False):
        head.load_state_dict(source.state_dict(), strict=False)  # a norm may have no bias


def _schedule(settings: TrainSettings, lengths: np.ndarray) -> TrainSettings:
    """Batches are sized in tokens, so that long texts get as many steps for their cost."""
    epochs, (least, most) = settings.student_epochs, _AUTO_TOKENS
    if epochs == "auto":
        tokens = np.clip(_AUTO_EPOCHS[0] * lengths.sum(), least, most)
        epochs = min(math.ceil(tokens / lengths.sum()), _AUTO_EPOCHS[1])
    rows = math.ceil(_TOKENS_A_BATCH_ROW * settings.batch_size / lengths.mean())
    return settings.model_copy(update={"epochs": epochs, "batch_size": rows})
