"""A hash of all that decides a run's weights, so that it never resumes another's."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from torch import nn

from sacin.config import TrainSettings
from sacin.training.batches import Examples

_PACKAGE = Path(__file__).parents[1]


def code_hash(folders: Iterable[str] = ("nn", "training")) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for folder in folders for path in (_PACKAGE / folder).glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def fingerprint(untrained: nn.Module, train: Examples, settings: TrainSettings, *rest: str) -> str:
    """Hashes token ids and weights, not names: a file or a checkpoint can change under its name."""
    digest = hashlib.sha256()
    for text in (
        code_hash(),
        settings.model_dump_json(exclude={"checkpoint_seconds", "checkpoint_store"}),
        *rest,
    ):
        digest.update(text.encode())
    for weight in untrained.state_dict().values():
        digest.update(weight.numpy().tobytes())
    for ids, segments, label in zip(
        train.tokens.ids, train.tokens.segments, train.classes, strict=True
    ):
        digest.update(np.array([len(ids), *ids, *segments, label]).tobytes())
    return digest.hexdigest()
