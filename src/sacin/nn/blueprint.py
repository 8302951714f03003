"""What a network has beside its encoder. Saved as `network.json`."""

from typing import Literal

from pydantic import BaseModel

from sacin.config import HeadKind


class Blueprint(BaseModel, frozen=True):
    """The heads and the enhancer that an encoder gets."""

    classes: int
    head_width: int
    enhancer_layers: int  # 0 for no enhancer
    head: HeadKind | Literal["own"] = "aoa"
    exit_heads: HeadKind | Literal["none"] = "aoa"
    exit_unit: bool = False
    fusion: Literal["aoa", "attention"] = "aoa"
    convolution: bool = True
    multi_label: bool = False
    segments: bool = True  # false for a checkpoint whose tokenizer never gave it segment ids

    def plain(self) -> "Blueprint":
        """An ordinary fine-tune: the last head alone."""
        return Blueprint(
            **self.model_dump(include={"classes", "head_width", "head", "multi_label"}),
            enhancer_layers=0,
            exit_heads="none",
        )


class TinyBlueprint(BaseModel, frozen=True):
    kind: Literal["prado", "pqrnn"]
    classes: int
    max_length: int


class NgramBlueprint(BaseModel, frozen=True):
    classes: int
    buckets: int
