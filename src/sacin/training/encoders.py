"""Fine-tuning a pretrained encoder: the main one, or a smaller one to put in front of it."""

import copy
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from torch import nn
from transformers import PreTrainedModel

from sacin.nn.blueprint import Blueprint
from sacin.nn.network import Network
from sacin.nn.pretrained import load_encoder
from sacin.runtime.tokens import Reader
from sacin.training.few_bits import rounded, rounded_weight, ternary
from sacin.training.job import Job, Source, Trained, subwords_of
from sacin.training.recipes.difficulty_aware import DifficultyAware
from sacin.training.recipes.dual_loss import DualLoss
from sacin.training.recipes.frozen import HeadsFromLabels, SelfDistillation
from sacin.training.recipes.joint import JointLoss
from sacin.training.recipes.ternary import TernaryDistillation


def train_encoder(job: Job, source: Source) -> Trained:
    """Fine-tune the encoder with its heads, or first alone if the recipe has two stages."""
    design, model = job.design, job.settings.model
    encoder, reader = _pretrained(job, source), subwords_of(source)
    blueprint = Blueprint(
        classes=len(job.dataset.labels),
        head_width=model.head_width,
        enhancer_layers=model.enhancer_layers if design.enhancer else 0,
        head=design.head,
        exit_heads=design.exit_heads,
        exit_unit=True,
        fusion="aoa" if model.aoa else "attention",
        convolution=model.convolution,
        multi_label=job.dataset.task.is_multi_label,
    )
    if design.recipe in ("dual_loss", "joint") and not design.ternary:
        network = _built(job, encoder, blueprint)
        _fit(job, "backbone", JointLoss if design.recipe == "joint" else DualLoss, network, reader)
        return Trained(network, reader)

    network = _built(job, encoder, blueprint.plain())
    _fit(job, "backbone", DualLoss, network, reader)
    if design.ternary:
        _make_ternary(job, encoder, network, reader)
    return Trained(_with_heads(job, encoder, blueprint, network, reader), reader, design.ternary)


def train_small_encoder(job: Job, source: Source) -> Trained:
    """Fine-tune CascadeBERT's first model, which learns to be unsure of hard rows."""
    encoder, reader = _pretrained(job, source), subwords_of(source)
    classes = len(job.dataset.labels)
    blueprint = Blueprint(classes=classes, head_width=8, enhancer_layers=0, head="linear")
    network = _built(job, encoder, blueprint.plain())
    train, validation = job.examples(reader)
    recipe = DifficultyAware(network, job.settings.train)
    job.phases.fit("small_model", recipe, replace(train, targets=job.is_hard), validation)
    return Trained(network, reader)


def _make_ternary(job: Job, encoder: PreTrainedModel, student: Network, reader: Reader) -> None:
    """Round the network's weights to three values, distilling from an unrounded copy."""
    train = job.settings.train
    schedule = {"epochs": train.ternary_epochs, "learning_rate": train.ternary_learning_rate}
    job.phases.reseed()
    teacher, words = copy.deepcopy(student), encoder.get_input_embeddings()
    recipe = TernaryDistillation(student, teacher, train.model_copy(update=schedule))
    with ExitStack() as stack:
        stack.enter_context(rounded_weight(partial(ternary, by_row=True), words))
        if train.freeze_word_embeddings:
            stack.close()  # round them once, not at every step
        stack.enter_context(rounded(ternary, student.blocks))
        job.phases.fit("ternary_student", recipe, *job.examples(reader, unlabelled=True))


def _with_heads(
    job: Job, encoder: PreTrainedModel, blueprint: Blueprint, plain: Network, reader: Reader
) -> Network:
    """Add the inner heads and the enhancer to a fine-tuned encoder, and train only those."""
    network = _built(job, encoder, blueprint)
    network.last_head.load_state_dict(plain.last_head.state_dict())
    if network.exit_heads or network.enhancer:
        distils = job.design.recipe == "self_distillation"
        copies = network.enhancer.blocks if network.enhancer and job.design.ternary else None
        with rounded(ternary, copies or nn.Identity()):
            recipe = SelfDistillation if distils else HeadsFromLabels
            _fit(job, "heads", recipe, network, reader, unlabelled=distils)
    return network


def _pretrained(job: Job, source: Source) -> PreTrainedModel:
    encoder = load_encoder(source["name"], source["layers"])
    if job.phases.accelerator.device.type == "cpu":  # the fused kernel is slower there
        encoder.set_attn_implementation("eager")
    encoder.get_input_embeddings().requires_grad_(not job.settings.train.freeze_word_embeddings)
    return encoder


def _built(job: Job, encoder: PreTrainedModel, blueprint: Blueprint) -> Network:
    job.phases.reseed()
    return Network(encoder, blueprint)


def _fit(
    job: Job,
    name: str,
    kind: type[DualLoss],
    network: Network,
    reader: Reader,
    unlabelled: bool = False,
) -> None:
    processes = job.phases.accelerator.num_processes
    recipe = kind(network, job.settings.train, processes, job.settings.model.adaptive)
    job.phases.fit(name, recipe, *job.examples(reader, unlabelled))
