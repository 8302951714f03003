"""A component for each stage. `settings` is JSON, with the keys of params.yaml."""

from kfp.dsl import HTML, Artifact, Dataset, Input, Markdown, Metrics, Model, Output


def identify(data: str, settings: str) -> str:
    """Hash the data and the code, so that the cache notices a change under the same name."""
    from sacin.stages import tasks

    return tasks.identify(data, settings)


def ingest(data: str, splits: Output[Dataset], settings: str = "{}", version: str = "") -> None:
    """Read a catalog entry or an s3:// file, and cut its splits. `version` is for the cache."""
    from sacin.stages.tasks import run_task

    run_task("ingest", settings, data, splits=splits)


def validate(splits: Input[Dataset], validation: Output[Artifact], settings: str = "{}") -> None:
    """Stop if training would be meaningless, and count the lesser flaws."""
    from sacin.stages.tasks import run_task

    run_task("validate", settings, splits=splits, validation=validation)


def profile(
    splits: Input[Dataset],
    validation: Input[Artifact],
    profile: Output[Artifact],
    settings: str = "{}",
) -> None:
    """Measure the data, and settle the encoders and their maximum lengths."""
    from sacin.stages.tasks import run_task

    run_task("profile", settings, splits=splits, validation=validation, profile=profile)


def train(
    splits: Input[Dataset],
    profile: Input[Artifact],
    trained: Output[Model],
    history: Output[Artifact],
    settings: str = "{}",
) -> None:
    """Train the method's models, on all the GPUs that the task has."""
    from sacin.stages.tasks import run_task

    run_task("train", settings, splits=splits, profile=profile, trained=trained, history=history)


def export(
    splits: Input[Dataset], trained: Input[Model], exported: Output[Model], settings: str = "{}"
) -> None:
    """Write int8 ONNX graphs, checked against torch."""
    from sacin.stages.tasks import run_task

    run_task("export", settings, splits=splits, trained=trained, exported=exported)


def record(
    splits: Input[Dataset], exported: Input[Model], logits: Output[Dataset], settings: str = "{}"
) -> None:
    """Run every head on the held-out rows."""
    from sacin.stages.tasks import run_task

    run_task("record", settings, splits=splits, exported=exported, logits=logits)


def calibrate(
    splits: Input[Dataset],
    exported: Input[Model],
    logits: Input[Dataset],
    model: Output[Model],
    settings: str = "{}",
) -> None:
    """Fit the operating points, which completes the model."""
    from sacin.stages.tasks import run_task

    run_task("calibrate", settings, splits=splits, exported=exported, logits=logits, model=model)


def evaluate(
    splits: Input[Dataset],
    validation: Input[Artifact],
    profile: Input[Artifact],
    logits: Input[Dataset],
    model: Input[Model],
    metrics: Output[Metrics],
    plots: Output[Artifact],
    report: Output[HTML],
    review: Output[Dataset],
    settings: str = "{}",
) -> None:
    """Score each point on test. Kubeflow shows the metrics and the report."""
    from pathlib import Path

    from sacin.files import read_json
    from sacin.stages.tasks import run_task

    run_task(
        "evaluate",
        settings,
        splits=splits,
        validation=validation,
        profile=profile,
        logits=logits,
        model=model,
        metrics=metrics,
        plots=plots,
        report=report,
        review=review,
    )
    for point, figures in read_json(Path(metrics.path))["points"].items():
        for name, value in figures.items():
            if isinstance(value, float):
                metrics.log_metric(f"{point}_{name}", value)


def publish(
    splits: Input[Dataset],
    history: Input[Artifact],
    logits: Input[Dataset],
    model: Input[Model],
    metrics: Input[Metrics],
    plots: Input[Artifact],
    report: Input[HTML],
    receipt: Output[Artifact],
    settings: str = "{}",
) -> str:
    """Log to MLflow and apply the gate. Gives the MLflow run's id."""
    from pathlib import Path

    from sacin.files import read_json
    from sacin.stages.tasks import run_task

    run_task(
        "publish",
        settings,
        splits=splits,
        history=history,
        logits=logits,
        model=model,
        metrics=metrics,
        plots=plots,
        report=report,
        receipt=receipt,
    )
    return read_json(Path(receipt.path))["run_id"]


def compare(run_ids: str, table: Output[Markdown]) -> None:
    """One table of the MLflow runs whose ids are given, with commas between them."""
    from sacin.reporting.comparison import comparison_table
    from sacin.runtime.addresses import LOCAL_STORE
    from sacin.stages.tasks import as_task, fresh

    with as_task():
        fresh(table.path).write_text(comparison_table(run_ids.split(","), LOCAL_STORE), "utf-8")
