"""What the training of every submodel starts from, and what it gives."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sacin.config import Settings
from sacin.data.dataset import Dataset
from sacin.methods import Design
from sacin.nn.pretrained import load_tokenizer
from sacin.nn.saved import AnyNetwork
from sacin.runtime.tokens import Reader, Subwords
from sacin.training.batches import Examples
from sacin.training.phases import Phases

Source = dict[str, Any]  # a submodel's entry in profile.json


class Trained(NamedTuple):
    network: AnyNetwork
    reader: Reader | None  # None if it uses the encoder's
    packed: bool = False  # trained for few bits
    answers: np.ndarray | None = None  # a kept checkpoint's classes for the texts to learn from


@dataclass(frozen=True)
class Job:
    """The data, choices and checkpoints of one training run."""

    dataset: Dataset
    design: Design
    settings: Settings
    phases: Phases
    is_hard: np.ndarray | None  # the training rows that the TF-IDF baseline misses

    def examples(self, reader: Reader, unlabelled: bool = False) -> tuple[Examples, Examples]:
        """The training rows, perhaps with the unlabelled texts, and the validation rows."""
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


def subwords_of(source: Source) -> Subwords:
    """Load an encoder's tokenizer, set to cut texts where the profile says."""
    tokenizer, _ = load_tokenizer(source["name"])
    tokenizer.enable_truncation(
        source["max_length"], direction=source.get("truncation_side", "right")
    )
    return Subwords(tokenizer)
