"""What a model is made of: a cascade of submodels, cheapest first, each a list of steps."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from sacin.stored import STORED, stored_as

Route = Literal["tiny", "small", "exit", "full", "enhanced"]
FRONT_ROUTES: tuple[Route, ...] = ("tiny", "small")
# These become file names, so they must not lead out of the model folder.
Name = Annotated[str, Field(pattern=r"^\w[\w.]*$")]


class Part(BaseModel, frozen=True):
    """A torch submodule, and the ONNX graph of the same name."""

    name: Name
    flops: tuple[int, int, int] = (0, 0, 0)  # a row of n tokens costs a + b·n + c·n²

    def cost(self, tokens: np.ndarray) -> np.ndarray:
        """FLOPs, for each row's length."""
        return np.polyval(self.flops[::-1], tokens.astype(float))


class Step(BaseModel, frozen=True):
    """A block that maps state to state, and the head that can answer after it."""

    name: str
    block: Part
    head: Part | None
    layer: int  # Transformer layers of its submodel that have run, this one included
    route: Route  # of a row that stops here
    corrects: str | None = None  # the head's logits are added to those of this earlier step


class Submodel(BaseModel, frozen=True):
    """Steps that share a tokenizer and a hidden state. Its files are in the folder `name`."""

    model_config = STORED

    name: Name
    embeddings: Part
    steps: tuple[Step, ...]
    is_ngrams: bool = stored_as("is_bag", default=False)  # only the `fast` point consults it
    multi_label: bool = False  # each logit is for one label, against its absence

    @property
    def last_step(self) -> Step:
        """Before any enhancer."""
        return [step for step in self.steps if step.route != "enhanced"][-1]

    @property
    def is_tiny(self) -> bool:
        return self.steps[-1].route == "tiny"

    @property
    def parts(self) -> list[str]:
        parts = [
            self.embeddings,
            *(part for step in self.steps for part in (step.block, step.head)),
        ]
        return list(dict.fromkeys(part.name for part in parts if part))


class Answer(NamedTuple):
    """What one head said of some rows."""

    step: Step
    log_probs: np.ndarray  # (rows, classes), or (rows, labels, 2)
    scalar: np.ndarray | None  # (rows,): the exit unit's logit, or the enhancer's for halting

    def take(self, rows: np.ndarray) -> "Answer":
        scalar = None if self.scalar is None else self.scalar[rows]
        return Answer(self.step, self.log_probs[rows], scalar)


def all_steps(submodels: Sequence[Submodel]) -> list[Step]:
    return [step for submodel in submodels for step in submodel.steps]
