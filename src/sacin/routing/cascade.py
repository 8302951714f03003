"""What a model is made of: a cascade of submodels, cheapest first, each a list of steps."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, model_validator

from sacin.task import Task, task_for

# A route tells users where a row stopped. A model in front of the encoder has one of its own name.
Route = Literal["tiny", "student", "small", "exit", "full", "enhanced"]
ENCODER_ROUTES: tuple[Route, ...] = ("exit", "full", "enhanced")
Kind = Literal["ngrams", "projection", "student", "encoder"]  # projection: PRADO or pQRNN
# These become file names, so they must not lead out of the model folder.
Name = Annotated[str, Field(pattern=r"^\w[\w.]*$")]


class Part(BaseModel, frozen=True):
    """A torch submodule, and the ONNX graph of the same name."""

    name: Name
    flops: tuple[int, int, int] = (0, 0, 0)  # a row of n tokens costs a + b·n + c·n²
    saved_by_drop: int = 0  # FLOPs, for each token that the part drops half-way
    overhead: int = 0  # the rest of its time for each token, as FLOPs that take as long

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
    drops_tokens: bool = False


class Submodel(BaseModel, frozen=True):
    """Steps that share a tokenizer and a hidden state. Its files are in the folder `name`."""

    name: Name
    kind: Kind
    embeddings: Part
    steps: tuple[Step, ...]
    base: Name | None = None  # the submodel whose tokenizer and embeddings it uses, if not its own
    multi_label: bool = False  # each logit is for one label, against its absence

    @model_validator(mode="before")
    @classmethod
    def _infer_kind_in_format_4(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or "kind" in fields:
            return fields
        kind = "projection" if fields["steps"][-1]["route"] == "tiny" else "encoder"
        return fields | {"kind": "ngrams" if fields.get("is_bag") else kind}

    @property
    def task(self) -> Task:
        return task_for(self.multi_label)

    @property
    def last_step(self) -> Step:
        """The last step before any enhancer."""
        return [step for step in self.steps if step.route != "enhanced"][-1]

    @property
    def is_tiny(self) -> bool:
        """Whether it reads hashed words, and has no Transformer layers."""
        return self.kind in ("ngrams", "projection")

    @property
    def parts(self) -> list[str]:
        """The names of the parts in its own folder."""
        parts = [None if self.base else self.embeddings]
        parts += [part for step in self.steps for part in (step.block, step.head)]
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


def reference_of(submodels: Sequence[Submodel]) -> Submodel:
    """The submodel that the `full` point runs: the encoder, or a tiny model that stands alone."""
    return next((each for each in submodels if each.last_step.route == "full"), submodels[-1])


def in_front(submodels: Sequence[Submodel]) -> Sequence[Submodel]:
    """The submodels that a row meets before the reference."""
    return submodels[: submodels.index(reference_of(submodels))]
