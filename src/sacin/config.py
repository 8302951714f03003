"""Typed settings. `docs/settings.md` explains each one."""

import difflib
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the range as [low, high]")
    return bounds


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Share = Annotated[float, Field(ge=0, le=1)]
OpenShare = Annotated[float, Field(gt=0, lt=1)]
ShareRange = Annotated[tuple[Share, Share], AfterValidator(_ascending)]
Budget = Annotated[float, Field(gt=0, lt=0.5)]
Measure = Literal["accuracy", "disagreement"]
Names = Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
S3Address = Annotated[str, Field(pattern=r"^s3://[\w.-]+(/.*)?$")]
Quantity = Annotated[str, Field(pattern=r"^\d+(Mi|Gi)$")]
Method = Literal[
    "sacin",
    "deebert",
    "fastbert",
    "pabee",
    "berxit",
    "cascadebert",
    "ternarybert",
    "prado",
    "pqrnn",
    "accelerate",
]
RecipeName = Literal["dual_loss", "two_stage", "self_distillation", "joint"]
HeadKind = Literal["aoa", "attention", "linear"]
TinyKind = Literal["ngrams", "prado", "pqrnn"]
BackendName = Literal["onnx", "torch"]
LabelUse = Literal["required", "optional", "ignored"]
PointName = Literal["paper", "fast", "full"]

# The keys of each section that the method chooses unless the user does. See `methods.Design`.
CHOSEN_BY_METHOD = {
    "data": {"labels"},
    "model": {"head", "exit_heads", "enhancer", "ternary", "small", "student", "tiny"},
    "train": {"recipe", "distil"},
    "export": {"min_agreement"},
    "calibrate": {"rule", "budget", "measure", "default_point"},
}


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
                raise ValueError(
                    f"unknown key '{key}' (try: {', '.join(close or cls.model_fields)})"
                )
        return {} if values is None else values  # a section whose keys are all commented out


class DataSettings(Section):
    mirror: str | None = None
    unlabelled: str | None = None
    text_columns: Names | None = None
    join_text: bool | None = None
    label_column: Names | None = None
    label_separator: Annotated[str, Field(min_length=1)] = "auto"
    labels: LabelUse = "required"
    group_column: str | None = None
    column_names: Names | None = None
    format: Literal["auto", "csv", "tsv", "excel", "json", "parquet", "lines", "fasttext"] = "auto"
    separator: Annotated[str, Field(min_length=1)] = "auto"
    encoding: str = "auto"
    quotes: Literal["auto", "standard", "literal"] = "auto"
    sheet: str | None = None
    split_seed: Seed = 0
    test_share: OpenShare = 0.15
    calibration_share: OpenShare = 0.15
    selection_share: OpenShare = 0.05
    max_train_rows: PositiveInt | None = None
    max_selection_rows: PositiveInt | None = None
    max_calibration_rows: PositiveInt | None = None
    max_test_rows: PositiveInt | None = None

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if self.test_share + self.calibration_share + self.selection_share >= 1:
            raise ValueError("the test, calibration and selection shares leave no training rows")
        if self.join_text is False and len(self.text_columns or ()) > 2:
            raise ValueError("a pair has two text_columns, so more must be joined")
        return self


class ModelSettings(Section):
    backbone: str = "auto"
    max_length: Annotated[int, Field(ge=8)] | Literal["auto"] = "auto"
    head_width: Annotated[int, Field(gt=0, multiple_of=8)] = 128
    enhancer_layers: PositiveInt = 3
    head: HeadKind | None = None
    exit_heads: HeadKind | Literal["none"] | None = None
    enhancer: bool | None = None
    ternary: bool | None = None
    small: str | None = None
    student: Literal["auto", "none"] | OpenShare | None = None
    tiny: TinyKind | Literal["none"] | None = None
    adaptive: bool = True
    convolution: bool = True
    aoa: bool = True


class TrainSettings(Section):
    recipe: RecipeName | None = None
    epochs: PositiveInt | Literal["auto"] = "auto"
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat | Literal["auto"] = "auto"
    head_learning_rate: PositiveFloat = 1e-3
    warmup_share: Share = 0.1
    weight_decay: NonNegativeFloat = 0.01
    freeze_word_embeddings: bool = True
    complex_share: OpenShare = 0.1
    ternary_epochs: PositiveInt = 3
    ternary_learning_rate: PositiveFloat | Literal["auto"] = "auto"
    distil: bool | None = None
    tiny_epochs: PositiveInt | Literal["auto"] = "auto"
    student_epochs: PositiveInt | Literal["auto"] = "auto"
    mixed_precision: bool = True
    processes: PositiveInt | Literal["auto"] = "auto"
    checkpoint_seconds: NonNegativeInt = 60
    checkpoint_store: S3Address | None = None
    phase_cache: str | None = None


class ExportSettings(Section):
    min_agreement: Share = 0.985


class CalibrateSettings(Section):
    rule: str | None = None
    front_share: ShareRange = (0.50, 0.60)
    exit_share: ShareRange = (0.20, 0.25)
    enhance_share: ShareRange = (0.05, 0.10)
    window: PositiveInt = 2
    budget: Budget = 0.01
    measure: Measure = "accuracy"
    confidence: Annotated[float, Field(gt=0.5, lt=1)] = 0.9
    recall_budget: dict[str, Budget] = {}
    default_point: PointName = "paper"


class PublishSettings(Section):
    experiment: Annotated[str, Field(min_length=1)] = "sacin"
    promote: bool = True
    registry_prefix: str = ""
    min_accuracy: Share | Literal["floor"] = "floor"
    max_loss: Share = 0.0


class ServeSettings(Section):
    max_body_bytes: PositiveInt = 8 * 2**20
    max_texts: PositiveInt = 2048
    max_queue: PositiveInt = 8192
    timeout_seconds: PositiveFloat = 30
    audit_share: Share = 0.0


class ClusterSettings(Section):
    seeds: Annotated[list[Seed], Field(min_length=1)] | None = None
    methods: Annotated[list[Method], Field(min_length=1)] | None = None
    store: S3Address | None = None
    secret: Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")] = "sacin"
    secret_keys: list[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]] = [
        "MLFLOW_TRACKING_URI",
        "AWS_ENDPOINT_URL",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
    ]
    cpu_image: Annotated[str, Field(pattern=r"^\S+$")] = "sacin-cpu:latest"
    gpu_image: Annotated[str, Field(pattern=r"^\S+$")] = "sacin-cuda:latest"
    cpus: PositiveInt = 4
    memory: Quantity = "8Gi"
    hours: PositiveFloat = 4
    retries: NonNegativeInt = 2
    train_memory: Quantity = "16Gi"
    train_hours: PositiveFloat = 24
    gpus: NonNegativeInt = 1
    gpu_resource: str = "nvidia.com/gpu"
    gpu_node_selector: dict[str, str] = {}
    gpu_toleration: str | None = "nvidia.com/gpu"
    shared_memory: Quantity = "2Gi"


class Settings(Section):
    datasets: Names = ["movie_reviews"]
    method: Method = "sacin"
    seed: Seed = 0
    threads: PositiveInt | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    backend: BackendName = "onnx"
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    export: ExportSettings = ExportSettings()
    calibrate: CalibrateSettings = CalibrateSettings()
    publish: PublishSettings = PublishSettings()
    serve: ServeSettings = ServeSettings()
    cluster: ClusterSettings = ClusterSettings()

    @model_validator(mode="before")
    @classmethod
    def _treat_null_as_unset(cls, given: Any) -> Any:
        """Drop each null that leaves the choice to the method, so that it never counts as set."""
        if not isinstance(given, dict):
            return given
        return given | {
            name: {k: v for k, v in given[name].items() if v is not None or k not in keys}
            for name, keys in CHOSEN_BY_METHOD.items()
            if isinstance(given.get(name), dict)
        }
