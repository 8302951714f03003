"""Each published method as a choice of submodels, recipe and rule, and which choices can work."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from sacin.config import (
    CHOSEN_BY_METHOD,
    HeadKind,
    LabelUse,
    Measure,
    Method,
    PointName,
    RecipeName,
    Settings,
    TinyKind,
)
from sacin.errors import SacinError
from sacin.routing.rules import RULES

_DEFAULTS = Settings()
ENCODER = "backbone"  # the name of the main encoder's submodel


class SubmodelSpec(NamedTuple):
    """One model of a cascade, before it is trained."""

    name: str  # of its folder
    kind: TinyKind | Literal["student", "small_encoder", "encoder", "checkpoint"]
    teacher: str | None = None  # the submodel that it learns from
    is_served: bool = True  # or else it only teaches


@dataclass(frozen=True)
class Design:
    """The settings of the same names, with each null replaced by the method's choice."""

    recipe: RecipeName = "dual_loss"
    head: HeadKind | Literal["own"] = "linear"  # own: a fine-tuned checkpoint's
    exit_heads: HeadKind | Literal["none"] = "none"
    enhancer: bool = False
    ternary: bool = False
    small: str = "none"
    student: Literal["auto", "none"] | float = "none"
    tiny: TinyKind | Literal["none"] = "none"
    distil: bool = True
    rule: str = "entropy"
    serves_backbone: bool = True
    labels: LabelUse = _DEFAULTS.data.labels
    min_agreement: float = _DEFAULTS.export.min_agreement
    budget: float = _DEFAULTS.calibrate.budget
    measure: Measure = _DEFAULTS.calibrate.measure
    default_point: PointName = _DEFAULTS.calibrate.default_point

    @property
    def distils_tiny(self) -> bool:
        return self.tiny in ("prado", "pqrnn") and self.distil

    @property
    def keeps_checkpoint(self) -> bool:
        return self.head == "own"

    @property
    def cascade(self) -> list[SubmodelSpec]:
        """The submodels to train, cheapest first."""
        specs = []
        if self.tiny != "none":
            is_taught = self.distils_tiny or self.keeps_checkpoint
            specs.append(SubmodelSpec("tiny", self.tiny, ENCODER if is_taught else None))
        if self.student != "none":
            specs.append(SubmodelSpec("student", "student", ENCODER))
        if self.small != "none":
            specs.append(SubmodelSpec("small", "small_encoder"))
        if self.serves_backbone or self.distils_tiny:
            kind: Literal["checkpoint", "encoder"] = (
                "checkpoint" if self.keeps_checkpoint else "encoder"
            )
            specs.append(SubmodelSpec(ENCODER, kind, is_served=self.serves_backbone))
        return specs


TRAINING_METHODS: dict[Method, Design] = {
    "sacin": Design(
        head="aoa", exit_heads="aoa", enhancer=True, student="auto", tiny="ngrams", rule="window"
    ),
    "deebert": Design("two_stage", exit_heads="linear"),
    "fastbert": Design("self_distillation", exit_heads="attention"),
    "pabee": Design("joint", exit_heads="linear", rule="patience"),
    "berxit": Design("joint", exit_heads="linear", rule="learned"),
    "cascadebert": Design(small="auto"),
    "ternarybert": Design(ternary=True),
    "prado": Design(tiny="prado", distil=False, serves_backbone=False),
    "pqrnn": Design(tiny="pqrnn", distil=False, serves_backbone=False),
}
_ACCELERATE = Design(
    "self_distillation",
    head="own",
    exit_heads="aoa",
    student="auto",
    tiny="ngrams",
    labels="optional",
    budget=0.02,
    measure="disagreement",
    default_point="fast",
)


def design_of(settings: Settings) -> Design:
    """The method's choices, overridden by those that the user made."""
    given = settings.model_dump(include=CHOSEN_BY_METHOD, exclude_unset=True, exclude_none=True)
    chosen = {key: value for section in given.values() for key, value in section.items()}
    design = replace(TRAINING_METHODS.get(settings.method, _ACCELERATE), **chosen)
    if not settings.model.aoa:
        plain: dict[str, Any] = {
            key: "attention" for key in ("head", "exit_heads") if getattr(design, key) == "aoa"
        }
        design = replace(design, **plain)
    if "rule" not in chosen and (design.exit_heads == "none" or not settings.model.adaptive):
        design = replace(design, rule="none")
    if design.serves_backbone and not settings.model.adaptive:
        design = replace(design, **{key: chosen.get(key, "none") for key in ("tiny", "student")})
    if "min_agreement" not in chosen and design.keeps_checkpoint:
        design = replace(design, min_agreement=1 - design.budget / 2)  # int8 may use half
    return design


def with_method_defaults(settings: Settings) -> Settings:
    """Copy the design into the settings that cannot hold null, for code that never sees the method.

    They stay marked as unset, so that a later change of method or budget chooses them again.
    """
    design, sections = design_of(settings), {}
    for name, keys in CHOSEN_BY_METHOD.items():
        section = getattr(settings, name)
        values, given = dict(section), section.model_fields_set
        values |= {key: getattr(design, key) for key in keys - given if values[key] is not None}
        sections[name] = section.model_construct(given, **values)
    return settings.model_copy(update=sections)


def check_method(settings: Settings) -> None:
    """Refuse a combination that cannot work. It needs all the settings, not one stage's."""
    design, method = design_of(settings), settings.method
    has_exits, has_front = design.exit_heads != "none", len(design.cascade) > 1
    on_encoder = has_exits or design.enhancer or design.ternary
    on_encoder |= {design.small, design.student} != {"none"}
    distils = design.recipe == "self_distillation" or design.ternary
    distils |= any(spec.teacher for spec in design.cascade)
    changes_it = not design.keeps_checkpoint or design.recipe != "self_distillation"
    changes_it |= design.enhancer or design.ternary or design.small != "none"
    problems = {
        "method accelerate needs a fine-tuned classifier in model.backbone": (
            method == "accelerate" and settings.model.backbone == "auto"
        ),
        "method accelerate keeps the checkpoint as it is, so it takes no other head or recipe, and "
        "no enhancer, ternary weights, small model, PRADO or pQRNN": (
            method == "accelerate" and (changes_it or design.tiny in ("prado", "pqrnn"))
        ),
        f"calibrate.rule '{design.rule}' is none of {', '.join(RULES)} or none": (
            design.rule not in [*RULES, "none"]
        ),
        f"method {method} serves no encoder, so it takes no exit heads, enhancer, ternary weights, "
        f"student or small model. To put it in front of one, set model.tiny={method} with another "
        "method": (not design.serves_backbone and on_encoder),
        f"method {method} is a tiny model alone, and model.tiny is {design.tiny}": (
            not design.serves_backbone and design.tiny != method
        ),
        f"calibrate.rule {design.rule} reads inner heads, and model.exit_heads is none": (
            design.rule != "none" and not has_exits
        ),
        f"train.recipe {design.recipe} trains inner heads, and model.exit_heads is none": (
            design.recipe != "dual_loss" and not has_exits
        ),
        "train.recipe joint lets the heads train the encoder, and a ternary encoder must follow "
        "its teacher: use another recipe": design.recipe == "joint" and design.ternary,
        "model.adaptive=false sends every row the same way, so it takes no exit rule and no model "
        "in front": (
            not settings.model.adaptive
            and design.serves_backbone
            and (design.rule != "none" or has_front)
        ),
        "data.unlabelled would go unused. It serves the student, "
        "train.recipe=self_distillation, model.ternary=true, and PRADO or pQRNN with "
        "train.distil=true": (settings.data.unlabelled is not None and not distils),
    }
    for reason, applies in problems.items():
        if applies:
            raise SacinError(f"bad settings: {reason}")
