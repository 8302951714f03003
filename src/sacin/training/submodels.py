"""The phases that make each submodel of a design."""

import copy
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import nn
from transformers import PreTrainedModel

from sacin.config import Settings
from sacin.data.dataset import Dataset
from sacin.methods import Design
from sacin.nn.blueprint import Blueprint, TinyBlueprint
from sacin.nn.network import Network
from sacin.nn.pretrained import load_encoder, load_tokenizer
from sacin.nn.saved import AnyNetwork
from sacin.nn.tiny import TinyNetwork
from sacin.runtime.hashing import Hasher
from sacin.runtime.ngrams import NgramHasher
from sacin.runtime.tokens import Reader, Subwords, Text
from sacin.training.batches import Examples
from sacin.training.few_bits import int8, rounded, rounded_weight, ternary
from sacin.training.ngrams import bucket_count, fit_ngrams
from sacin.training.phases import Phases
from sacin.training.recipes.difficulty_aware import DifficultyAware
from sacin.training.recipes.dual_loss import DualLoss
from sacin.training.recipes.frozen import HeadsFromLabels, SelfDistillation
from sacin.training.recipes.joint import JointLoss
from sacin.training.recipes.ternary import TernaryDistillation
from sacin.training.recipes.tiny import TinyRecipe, tiny_schedule


class Trained(NamedTuple):
    network: AnyNetwork
    reader: Reader
    packed: bool  # trained for few bits


@dataclass
class SubmodelTrainer:
    dataset: Dataset
    design: Design
    settings: Settings
    phases: Phases

    def backbone(self, source: dict[str, Any]) -> Trained:
        design, model = self.design, self.settings.model
        encoder, reader = self._pretrained(source)
        blueprint = Blueprint(
            classes=len(self.dataset.labels),
            head_width=model.head_width,
            enhancer_layers=model.enhancer_layers if design.enhancer else 0,
            head=design.head,
            exit_heads=design.exit_heads,
            exit_unit=True,
            fusion="aoa" if model.aoa else "attention",
            convolution=model.convolution,
            multi_label=self.dataset.multi_label,
        )
        if design.recipe in ("dual_loss", "joint") and not design.ternary:
            recipe = JointLoss if design.recipe == "joint" else DualLoss
            network = self._built(encoder, blueprint)
            self._fit("backbone", recipe, network, reader)
            return Trained(network, reader, packed=False)

        network = self._built(encoder, blueprint.plain())
        self._fit("backbone", DualLoss, network, reader)
        if design.ternary:
            self._make_ternary(encoder, network, reader)
        return Trained(
            self._with_heads(encoder, blueprint, network, reader), reader, design.ternary
        )

    def _make_ternary(self, encoder: PreTrainedModel, student: Network, reader: Reader) -> None:
        train = self.settings.train
        schedule = {"epochs": train.ternary_epochs, "learning_rate": train.ternary_learning_rate}
        self.phases.reseed()
        teacher, words = copy.deepcopy(student), encoder.get_input_embeddings()
        recipe = TernaryDistillation(student, teacher, train.model_copy(update=schedule))
        with ExitStack() as stack:
            stack.enter_context(rounded_weight(partial(ternary, by_row=True), words))
            if train.freeze_word_embeddings:
                stack.close()  # round them once, not at every step
            stack.enter_context(rounded(ternary, student.blocks))
            self.phases.fit("ternary_student", recipe, *self._examples(reader, unlabelled=True))

    def _with_heads(
        self, encoder: PreTrainedModel, blueprint: Blueprint, plain: Network, reader: Reader
    ) -> Network:
        network = self._built(encoder, blueprint)
        network.last_head.load_state_dict(plain.last_head.state_dict())
        if network.exit_heads or network.enhancer:
            distils = self.design.recipe == "self_distillation"
            copies = network.enhancer.blocks if network.enhancer and self.design.ternary else None
            with rounded(ternary, copies or nn.Identity()):
                recipe = SelfDistillation if distils else HeadsFromLabels
                self._fit("heads", recipe, network, reader, unlabelled=distils)
        return network

    def small(self, source: dict[str, Any], is_hard: np.ndarray) -> Trained:
        encoder, reader = self._pretrained(source)
        blueprint = Blueprint(
            classes=len(self.dataset.labels), head_width=8, enhancer_layers=0, head="linear"
        )
        network = self._built(encoder, blueprint.plain())
        train, selection = self._examples(reader)
        recipe = DifficultyAware(network, self.settings.train)
        self.phases.fit("small_model", recipe, replace(train, targets=is_hard), selection)
        return Trained(network, reader, packed=False)

    def ngrams(self, source: dict[str, Any]) -> Trained:
        dataset = self.dataset
        splits = [(dataset.texts(name), dataset.targets(name)) for name in ("train", "selection")]
        return ngram_model(source, len(dataset.labels), *splits)

    def tiny(self, source: dict[str, Any], teacher: Trained | None) -> Trained:
        reader = Hasher(source["max_length"])
        train, selection = self._examples(reader, unlabelled=teacher is not None)
        if teacher is not None:
            assert isinstance(teacher.network, Network)
            rows, _ = self._examples(teacher.reader, unlabelled=True)
            teacher_logits = self.phases.logits(
                DualLoss(teacher.network, self.settings.train), rows
            )
            train = replace(train, targets=teacher_logits)
        self.phases.reseed()
        classes = len(self.dataset.labels)
        network = TinyNetwork(
            TinyBlueprint(kind=source["name"], classes=classes, max_length=source["max_length"])
        )
        # Rounding its inputs too would slow training far more than it changes any answer.
        with rounded(int8, network, inputs=False):
            recipe = TinyRecipe(network, tiny_schedule(self.settings.train, len(train.classes)))
            self.phases.fit("tiny_model", recipe, train, selection)
        return Trained(network, reader, packed=True)

    def _pretrained(self, source: dict[str, Any]) -> tuple[PreTrainedModel, Reader]:
        encoder = load_encoder(source["name"], source["layers"])
        if self.phases.accelerator.device.type == "cpu":  # the fused kernel is slower there
            encoder.set_attn_implementation("eager")
        is_trained = not self.settings.train.freeze_word_embeddings
        encoder.get_input_embeddings().requires_grad_(is_trained)
        return encoder, subwords_of(source)

    def _built(self, encoder: PreTrainedModel, blueprint: Blueprint) -> Network:
        self.phases.reseed()
        return Network(encoder, blueprint)

    def _fit(
        self,
        name: str,
        kind: type[DualLoss],
        network: Network,
        reader: Reader,
        unlabelled: bool = False,
    ) -> None:
        processes = self.phases.accelerator.num_processes
        recipe = kind(network, self.settings.train, processes, self.settings.model.adaptive)
        self.phases.fit(name, recipe, *self._examples(reader, unlabelled))

    def _examples(self, reader: Reader, unlabelled: bool = False) -> tuple[Examples, Examples]:
        """To train on, and for selection."""
        dataset = self.dataset
        more = dataset.unlabelled_texts if unlabelled else []
        classes = dataset.targets("train")
        classes = np.concatenate(
            [classes, np.full_like(classes, -1, shape=(len(more), *classes.shape[1:]))]
        )
        return (
            Examples(reader(dataset.texts("train") + more), classes),
            Examples(reader(dataset.texts("selection")), dataset.targets("selection")),
        )


def subwords_of(source: dict[str, Any]) -> Subwords:
    tokenizer, _ = load_tokenizer(source["name"])
    tokenizer.enable_truncation(
        source["max_length"], direction=source.get("truncation_side", "right")
    )
    return Subwords(tokenizer)


def ngram_model(
    source: dict[str, Any], classes: int, *splits: tuple[list[Text], np.ndarray]
) -> Trained:
    """`splits` are the texts and classes to train on, and those for the temperature."""
    buckets = bucket_count(len(splits[0][0]), classes)
    reader = NgramHasher(source["max_length"], buckets)
    return Trained(fit_ngrams(reader, classes, *splits), reader, packed=False)
