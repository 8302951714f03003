"""`python -m pipelines compile`, `local`, `submit` and `components`."""

import argparse
import inspect
import json
import logging
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict
from kfp.compiler import Compiler
from pydantic import ValidationError

from components import in_image, scoring, stages
from pipelines.graphs import scoring_pipeline, training_pipeline
from pipelines.inputs import Transport, experiments
from pipelines.local import run_locally
from pipelines.submit import submit
from pipelines.tasks import image_for
from sacin.cli import dispatch, settings_options
from sacin.config import Settings
from sacin.errors import SacinError, first_problem
from sacin.params import changed
from sacin.runtime.addresses import is_registered
from sacin.stages.scoring import Job

log = logging.getLogger("sacin")

_MAX_ARGUMENT_BYTES = 2**17  # Linux's limit; Kubeflow's driver gets the whole graph as one argument


def main(arguments: Sequence[str] | None = None) -> int:
    return dispatch(make_parser().parse_args(arguments))


def _pipeline(options: argparse.Namespace, settings: Settings, same_machine: bool = False) -> Any:
    transport = Transport(settings.cluster.store, same_machine)
    if not options.score:
        return training_pipeline(experiments(settings, transport), settings.cluster)
    model, source, target = options.score
    fields = {"shards": options.shards, "id_column": options.id_column, "point": options.point}
    try:
        job = Job(model=model, input=source, output=target, **fields)
    except ValidationError as error:
        raise SacinError(f"bad --score: {first_problem(error)}") from None
    if not is_registered(model):
        job = job.model_copy(update={"model": transport.reachable(model)})
    return scoring_pipeline(job, settings)


def _compile(options: argparse.Namespace, settings: Settings) -> None:
    if options.output.suffix not in (".yaml", ".yml"):
        raise SacinError("the compiled pipeline's name must end in .yaml")
    cluster, train = settings.cluster, settings.train
    if not options.score:
        if cluster.gpus and settings.device == "cpu":
            raise SacinError("device is cpu, so set cluster.gpus to 0")
        if not cluster.gpus and settings.device == "cuda":
            raise SacinError("device is cuda, so set cluster.gpus to 1 or more")
        if cluster.gpus and train.processes not in ("auto", cluster.gpus):
            raise SacinError("train.processes must be auto, or equal to cluster.gpus")
        if not (cluster.store or train.checkpoint_store):
            log.warning("with no cluster.store, a pre-empted training pod starts over")
    # A pod that paid for a GPU and finds none must fail, not crawl.
    settings = changed(settings, {"device": "cuda" if cluster.gpus else "cpu"})
    pipeline = _pipeline(options, settings)
    root = pipeline.pipeline_spec.root
    if len(json.dumps(MessageToDict(root), separators=(",", ":"))) > _MAX_ARGUMENT_BYTES:
        log.warning(
            "with %d tasks, an older Kubeflow fails on 'argument list too long': if so, submit "
            "fewer data sets, methods, seeds or shards at a time",
            len(root.dag.tasks),
        )
    options.output.parent.mkdir(parents=True, exist_ok=True)
    Compiler().compile(pipeline, str(options.output))


def _submit(options: argparse.Namespace, settings: Settings) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        options.output = Path(scratch, "sacin-scoring.yaml" if options.score else "sacin.yaml")
        _compile(options, settings)
        token = options.token or os.environ.get("KFP_TOKEN")
        submit(
            options.output, options.host, options.namespace, options.experiment, token, options.wait
        )


def _local(options: argparse.Namespace, settings: Settings) -> None:
    settings = changed(settings, {"cluster.gpus": 0, "cluster.retries": 0})
    pipeline = _pipeline(options, settings, same_machine=not options.containers)
    print(run_locally(pipeline, options.root, options.containers))


def _components(options: argparse.Namespace, settings: Settings) -> None:
    options.output.mkdir(parents=True, exist_ok=True)
    for module in (stages, scoring):
        for name, function in inspect.getmembers(module, inspect.isfunction):
            component = in_image(function, image_for(name, settings.cluster))
            Compiler().compile(component, str(options.output / f"{name}.yaml"))


def make_parser() -> argparse.ArgumentParser:
    settings = settings_options(Path("params.yaml"))
    job = argparse.ArgumentParser(add_help=False)
    group = job.add_argument_group("to score a data set in S3, in place of training")
    group.add_argument("--score", nargs=3, metavar=("MODEL", "INPUT", "OUTPUT"))
    group.add_argument("--shards", type=int, default=Job.model_fields["shards"].default)
    group.add_argument("--id-column", default=Job.model_fields["id_column"].default, metavar="NAME")
    group.add_argument("--point", metavar="NAME")

    parser = argparse.ArgumentParser(prog="python -m pipelines", description="sacin on Kubeflow.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("compile", parents=[settings, job], help="write the pipeline")
    command.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    command.set_defaults(command=_compile)

    command = commands.add_parser("local", parents=[settings, job], help="run it on this machine")
    command.add_argument("--containers", action="store_true", help="in cluster.cpu_image")
    command.add_argument("--root", type=Path, default=Path("out/.kubeflow"), metavar="DIR")
    command.set_defaults(command=_local)

    command = commands.add_parser("submit", parents=[settings, job], help="run it on Kubeflow")
    command.add_argument("--host", required=True, help="the address of Kubeflow Pipelines")
    command.add_argument("--namespace", help="your profile's, on a multi-user cluster")
    command.add_argument("--experiment", default="sacin", help="in Kubeflow")
    command.add_argument("--token", help="a bearer token; default: the variable KFP_TOKEN")
    command.add_argument("--wait", action="store_true", help="exit with the run's status")
    command.set_defaults(command=_submit)

    command = commands.add_parser("components", parents=[settings], help="write each as YAML")
    command.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    command.set_defaults(command=_components)
    return parser
