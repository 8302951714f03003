"""The two pipelines.

Loops are unrolled here, because Kubeflow's back end drops the retries of tasks in a `ParallelFor`.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any

from kfp import dsl

from components import scoring, stages
from pipelines.inputs import Experiment
from pipelines.tasks import add_task
from sacin import storage
from sacin.config import ClusterSettings, Settings
from sacin.methods import check_method
from sacin.params import changed, excerpt
from sacin.stages.graph import STAGES
from sacin.stages.scoring import Job

_READING = ("text_columns", "column_names", "format", "encoding", "quotes", "sheet")
# The variants of a data set share the stages that depend on neither the method nor the seed.
_SHARED, _FOR_EACH_METHOD = ("ingest", "validate"), ("profile",)
_FOR_EACH_SEED = [name for name in STAGES if name not in _SHARED + _FOR_EACH_METHOD]


def training_pipeline(experiments: Sequence[Experiment], cluster: ClusterSettings) -> Any:
    """Build the pipeline that trains each data set, method and seed, and compares them."""

    @dsl.pipeline(name="sacin", description="Train, calibrate and compare text classifiers.")
    def pipeline() -> dsl.Markdown:
        published = [task for experiment in experiments for task in _add_experiment(experiment)]
        run_ids = ",".join(str(task.outputs["Output"]) for task in published)
        comparison = add_task(stages.compare, "", cluster, run_ids=run_ids)
        return comparison.set_caching_options(False).outputs["table"]

    return pipeline


def _add_experiment(experiment: Experiment) -> list[dsl.PipelineTask]:
    """Add one data set's tasks, and return those that publish."""
    name, data, settings = experiment
    cluster = settings.cluster
    where = _as_json(settings, ["data.mirror", "data.unlabelled", "model.backbone", "model.small"])
    identity = add_task(stages.identify, name, cluster, data=data, settings=where)
    identity.set_caching_options(False)

    shared: dict[str, Any] = {}
    for stage in _SHARED:
        source = {"data": data, "version": identity.output} if stage == "ingest" else {}
        _add_stage(stage, name, settings, shared, **source)

    published: list[dsl.PipelineTask] = []
    for method in dict.fromkeys(cluster.methods or [settings.method]):
        with_method, profiled = changed(settings, {"method": method}), dict(shared)
        check_method(with_method)
        for stage in _FOR_EACH_METHOD:
            _add_stage(stage, f"{name} {method}", with_method, profiled)
        for seed in dict.fromkeys(cluster.seeds or [settings.seed]):
            variant = _with_own_checkpoints(changed(with_method, {"seed": seed}), data)
            artifacts = dict(profiled)
            for stage in _FOR_EACH_SEED:
                task = _add_stage(stage, f"{name} {method} seed {seed}", variant, artifacts)
            # It writes to MLflow, so it is never cached; and variants face the champion in turn.
            published.append(task.set_caching_options(False).after(*published[-1:]))
    return published


def _with_own_checkpoints(settings: Settings, data: str) -> Settings:
    """Give a training task a checkpoint folder that no different training uses.

    Methods can share a phase, and so a checkpoint's name, and a task deletes its checkpoints when
    it ends. The folder is the same at each submission, so that the task can be cached or resumed.
    """
    if not (store := settings.train.checkpoint_store):
        return settings
    keys = [key for name in (*_SHARED, *_FOR_EACH_METHOD, "train") for key in STAGES[name].settings]
    digest = hashlib.sha256((data + _as_json(settings, keys)).encode()).hexdigest()[:12]
    folder = storage.join(store, f"{settings.method}-{settings.seed}-{digest}")
    return changed(settings, {"train.checkpoint_store": folder})


def _add_stage(
    name: str, title: str, settings: Settings, artifacts: dict[str, Any], **arguments: Any
) -> dsl.PipelineTask:
    """Add a stage's task. It gets only its own settings, so other changes leave it cached."""
    stage = STAGES[name]
    keys = [*stage.settings, "threads", *(["device", "train"] if name == "train" else [])]
    inputs = {key: artifacts[key] for key in stage.inputs}
    arguments |= {"settings": _as_json(settings, keys), **inputs}
    task = add_task(getattr(stages, name), title, settings.cluster, **arguments)
    artifacts |= {key: task.outputs[key] for key in stage.outputs}
    return task


def scoring_pipeline(job: Job, settings: Settings) -> Any:
    """Build the pipeline that labels a data set in S3, a shard to each task."""
    cluster = settings.cluster
    keys = ["backend", "threads", *(f"data.{key}" for key in _READING)]
    values = _as_json(settings, keys)

    @dsl.pipeline(name="sacin-scoring", description="Label a data set in S3, in parallel shards.")
    def pipeline() -> dsl.Artifact:
        planning = add_task(
            scoring.plan_scoring, "", cluster, job=job.model_dump_json(), settings=values
        )
        plan, model = planning.outputs["plan"], planning.outputs["model"]
        shards = [
            add_task(
                scoring.score_shard,
                str(n),
                cluster,
                plan=plan,
                model=model,
                shard=n,
                settings=values,
            )
            for n in range(job.shards)
        ]
        finishing = add_task(scoring.finish_scoring, "", cluster, plan=plan).after(*shards)
        for task in (planning, *shards, finishing):
            task.set_caching_options(False)  # they read and write S3, which the cache cannot see
        return finishing.outputs["receipt"]

    return pipeline


def _as_json(settings: Settings, keys: Iterable[str]) -> str:
    """Encode some settings as a string: in a dict parameter, Kubeflow makes integers floats."""
    return json.dumps(excerpt(settings, keys))
