"""The components of the scoring pipeline. `job` is a `sacin.stages.scoring.Job` as JSON."""

from kfp.dsl import Artifact, Input, Model, Output


def plan_scoring(
    job: str, plan: Output[Artifact], model: Output[Model], settings: str = "{}"
) -> None:
    """Fix the model's version and the input's objects, for all shards and their retries."""
    from sacin.config import Settings
    from sacin.stages import scoring
    from sacin.stages.tasks import as_task, fresh

    with as_task():
        values = Settings.model_validate_json(settings)
        work = scoring.plan(scoring.Job.model_validate_json(job), fresh(model.path), values)
        fresh(plan.path).write_text(work.model_dump_json(), "utf-8")


def score_shard(
    plan: Input[Artifact], model: Input[Model], shard: int, settings: str = "{}"
) -> None:
    """Label one shard's rows, and write them to S3."""
    from pathlib import Path

    from sacin.config import Settings
    from sacin.stages import scoring
    from sacin.stages.tasks import as_task

    with as_task():
        work = scoring.Plan.model_validate_json(Path(plan.path).read_bytes())
        scoring.score_shard(work, shard, Path(model.path), Settings.model_validate_json(settings))


def finish_scoring(plan: Input[Artifact], receipt: Output[Artifact]) -> None:
    """Check that every part is there, and mark the output as whole."""
    from pathlib import Path

    from sacin.stages import scoring
    from sacin.stages.tasks import as_task, fresh

    with as_task():
        work = scoring.Plan.model_validate_json(Path(plan.path).read_bytes())
        scoring.finish(work, fresh(receipt.path))
