"""What a network has beside its encoder. Saved as `network.json`."""

from typing import Literal

from pydantic import BaseModel

from sacin.config import HeadKind

NormPlace = Literal["before", "after", "none"]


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
        """Keep the last head alone, as in an ordinary fine-tune."""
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


class LayerDesign(BaseModel, frozen=True):
    """How a family's Transformer layer computes, whatever its widths."""

    head_size: int
    activation: str  # by transformers' name for it
    is_gated: bool = False  # the feed-forward part multiplies its activations by a second half
    norm_epsilon: float
    norms: tuple[NormPlace, NormPlace] = ("after", "after")  # of attention, then feed-forward
    rotary_frequencies: tuple[float, ...] | None = None
    window: int | None = None  # a token attends to those within this many positions


class LayerBlueprint(BaseModel, frozen=True):
    design: LayerDesign
    widths: tuple[int, int]  # channels of all attention heads together, and feed-forward neurons
    keep: float = 1.0  # the share of a row's tokens that go on from its attention

    def in_words(self) -> str:
        kept = f"{self.widths[0] // self.design.head_size} heads, {self.widths[1]} neurons"
        return kept + (f", {self.keep:.0%} of the tokens" if self.keep < 1 else "")


class StudentBlueprint(BaseModel, frozen=True):
    classes: int
    hidden_size: int
    head: HeadKind
    head_width: int
    is_pair: bool
    layers: tuple[LayerBlueprint, ...]
