"""Training each submodel of a design's cascade."""

from dataclasses import replace

import numpy as np

from sacin.nn.blueprint import TinyBlueprint
from sacin.nn.network import Network
from sacin.nn.tiny import TinyNetwork
from sacin.runtime.hashing import Hasher
from sacin.runtime.ngrams import NgramHasher
from sacin.training.accelerating import add_exit_heads
from sacin.training.encoders import train_encoder, train_small_encoder
from sacin.training.few_bits import int8, rounded
from sacin.training.job import Job, Source, Trained
from sacin.training.ngrams import bucket_count, fit_ngrams
from sacin.training.recipes.dual_loss import DualLoss
from sacin.training.recipes.tiny import TinyRecipe, tiny_schedule
from sacin.training.student.build import train_student

_HELD_OUT_SHARE = 0.1  # of a checkpoint's answers: held out from the n-gram model, to tune it


def train_cascade(job: Job, sources: dict[str, Source]) -> dict[str, Trained]:
    """Train the costliest first, so that it can teach. Returns the served ones, cheapest first."""
    trained: dict[str, Trained] = {}
    for spec in reversed(job.design.cascade):
        source, teacher = sources[spec.name], trained.get(spec.teacher or "")
        match spec.kind:
            case "encoder":
                trained[spec.name] = train_encoder(job, source)
            case "checkpoint":
                trained[spec.name] = add_exit_heads(job, source)
            case "small_encoder":
                trained[spec.name] = train_small_encoder(job, source)
            case "student":
                assert teacher is not None
                trained[spec.name] = train_student(job, teacher)
            case "ngrams":
                trained[spec.name] = _train_ngrams(job, source, teacher)
            case "prado" | "pqrnn":
                trained[spec.name] = _train_projection(job, source, teacher)
    return {spec.name: trained[spec.name] for spec in job.design.cascade if spec.is_served}


def _train_ngrams(job: Job, source: Source, teacher: Trained | None) -> Trained:
    """Fit the n-gram model to the labels, or else to a kept checkpoint's answers."""
    dataset = job.dataset
    if teacher is None or teacher.answers is None:
        classes = len(dataset.labels)
        splits = [(dataset.texts(name), dataset.targets(name)) for name in ("train", "selection")]
    else:
        classes, texts = teacher.network.blueprint.classes, dataset.texts_to_learn_from
        order = np.random.default_rng(0).permutation(len(texts))
        held, taught = np.split(order, [min(1000, int(_HELD_OUT_SHARE * len(texts)))])
        splits = [([texts[row] for row in rows], teacher.answers[rows]) for rows in (taught, held)]
    reader = NgramHasher(source["max_length"], bucket_count(len(splits[0][0]), classes))
    return Trained(fit_ngrams(reader, classes, *splits), reader)


def _train_projection(job: Job, source: Source, teacher: Trained | None) -> Trained:
    """Train PRADO or pQRNN for int8, on the labels and on the teacher's logits if there is one."""
    reader, settings = Hasher(source["max_length"]), job.settings.train
    train, validation = job.examples(reader, unlabelled=teacher is not None)
    if teacher is not None:
        assert isinstance(teacher.network, Network) and teacher.reader is not None
        rows, _ = job.examples(teacher.reader, unlabelled=True)
        train = replace(train, targets=job.phases.logits(DualLoss(teacher.network, settings), rows))
    job.phases.reseed()
    classes = len(job.dataset.labels)
    network = TinyNetwork(
        TinyBlueprint(kind=source["name"], classes=classes, max_length=source["max_length"])
    )
    # Rounding its inputs too would slow training far more than it changes any answer.
    with rounded(int8, network, inputs=False):
        recipe = TinyRecipe(network, tiny_schedule(settings, len(train.classes)))
        job.phases.fit("tiny_model", recipe, train, validation)
    return Trained(network, reader, packed=True)
