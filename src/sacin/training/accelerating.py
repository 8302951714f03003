"""The encoder of `accelerate`: a fine-tuned checkpoint as it is, with exit heads added."""

from dataclasses import replace

import numpy as np

from sacin.nn.blueprint import Blueprint
from sacin.nn.network import Network
from sacin.nn.pretrained import load_classifier
from sacin.task import task_for
from sacin.training.batches import Examples
from sacin.training.job import Job, Source, Trained, subwords_of
from sacin.training.original import check_against_transformers
from sacin.training.recipes.one_pass import OnePass


def add_exit_heads(job: Job, source: Source) -> Trained:
    """Train exit heads on the checkpoint's own answers. No label of the data is used."""
    settings, phases, texts = job.settings, job.phases, job.dataset.texts_to_learn_from
    blueprint = Blueprint(
        classes=len(source["labels"]),
        multi_label=source["multi_label"],
        head="own",
        exit_heads=job.design.exit_heads,
        exit_unit=True,
        head_width=settings.model.head_width,
        enhancer_layers=0,
        segments=source["segments"],
    )
    classifier, reader = load_classifier(source["name"]), subwords_of(source)
    phases.reseed()
    recipe = OnePass(network := Network(classifier, blueprint), settings.train)
    classifier.to(device := phases.accelerator.device)
    check_against_transformers(source, classifier, network.to(device), reader, texts)
    rows = Examples(reader(texts), np.full(len(texts), -1), targets=np.arange(len(texts)))
    answers = task_for(blueprint.multi_label).as_choices(phases.logits(recipe, rows)).argmax(-1)
    recipe.settle_epochs(len(texts))
    phases.fit("heads", recipe, replace(rows, classes=answers), replace(rows, classes=answers[:0]))
    return Trained(network, reader, answers=answers)
