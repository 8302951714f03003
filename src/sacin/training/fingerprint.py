"""A hash of all that decides a phase's weights, so that it never resumes another's."""

import hashlib
from dataclasses import fields
from pathlib import Path

import numpy as np

from sacin.training.batches import Examples
from sacin.training.recipe import Recipe

_PACKAGE = Path(__file__).parents[1]
# These say where things are kept, or reach a phase only by way of its recipe or other settings.
_INDIRECT = {
    *("checkpoint_seconds", "checkpoint_store", "phase_cache"),
    *(
        "recipe",
        "distil",
        "tiny_epochs",
        "student_epochs",
        "ternary_epochs",
        "ternary_learning_rate",
    ),
}


def code_hash() -> str:
    digest = hashlib.sha256()
    for path in sorted(p for name in ("nn", "training") for p in (_PACKAGE / name).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def fingerprint(untrained: Recipe, circumstances: object, *splits: Examples) -> str:
    """Hashes token ids and weights, not names: a file or a checkpoint can change under its name."""
    digest = hashlib.sha256()
    settings = untrained.settings.model_dump_json(exclude=_INDIRECT)
    digest.update(repr((code_hash(), settings, circumstances, untrained)).encode())
    arrays = [weight.cpu().numpy() for weight in untrained.state_dict().values()]
    for split in splits:
        arrays += [getattr(split.tokens, field.name) for field in fields(split.tokens)]
        arrays += [split.classes] if split.targets is None else [split.classes, split.targets]
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
