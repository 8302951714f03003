"""The submodels of `accelerate`: a checkpoint as it is, and what is distilled from it."""

from dataclasses import replace
from typing import Any

import numpy as np

from sacin.nn.blueprint import Blueprint
from sacin.nn.network import Network
from sacin.nn.pretrained import load_classifier
from sacin.routing.scores import as_choices
from sacin.training.batches import Examples
from sacin.training.original import check_against_transformers
from sacin.training.recipes.one_pass import OnePass
from sacin.training.submodels import SubmodelTrainer, Trained, ngram_model, subwords_of

_TEMPERATURE_SHARE = 0.1  # of the rows: held out from the n-gram model, to fit its temperature


def accelerated(trainer: SubmodelTrainer, sources: dict[str, Any]) -> dict[str, Trained]:
    """Cheapest first. No label of the data is used."""
    source, settings, phases = sources["backbone"], trainer.settings, trainer.phases
    blueprint = Blueprint(
        classes=len(source["labels"]),
        multi_label=source["multi_label"],
        head="own",
        exit_heads=trainer.design.exit_heads,
        exit_unit=True,
        head_width=settings.model.head_width,
        enhancer_layers=0,
        segments=source["segments"],
    )
    classifier, reader = load_classifier(source["name"]), subwords_of(source)
    phases.reseed()
    recipe = OnePass(network := Network(classifier, blueprint), settings.train)
    texts = trainer.dataset.texts("train") + trainer.dataset.unlabelled_texts
    classifier.to(device := phases.accelerator.device)
    check_against_transformers(source, classifier, network.to(device), reader, texts)
    numbers = np.arange(len(texts))
    rows = Examples(reader(texts), np.full(len(texts), -1), targets=numbers)
    classes = as_choices(phases.logits(recipe, rows), blueprint.multi_label).argmax(-1)
    recipe.settle_epochs(len(texts))
    phases.fit("heads", recipe, replace(rows, classes=classes), replace(rows, classes=classes[:0]))

    submodels = {}
    if "tiny" in sources:
        order = np.random.default_rng(0).permutation(numbers)
        held, taught = np.split(order, [min(1000, int(_TEMPERATURE_SHARE * len(texts)))])
        teacher_logits = [([texts[row] for row in part], classes[part]) for part in (taught, held)]
        submodels["tiny"] = ngram_model(sources["tiny"], blueprint.classes, *teacher_logits)
    return submodels | {"backbone": Trained(network, reader, packed=False)}
