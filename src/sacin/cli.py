"""The `sacin` command. Each command imports what it needs, so that predicting starts quickly."""

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path

from sacin.config import Settings
from sacin.data.outputs import FORMATS
from sacin.errors import (
    SacinError,
    is_for_the_user,
    log_to_standard_error,
    one_line,
    require_extra,
)
from sacin.files import read_json
from sacin.methods import check_method
from sacin.params import changed, load_settings
from sacin.runtime.addresses import LOCAL_STORE
from sacin.stages.graph import LAYOUT, STAGES, run_all

# The settings, or whole sections, that each command reads. A `--set` of any other is refused.
_MACHINE = ("threads", "device")
_FILE = ("text_columns", "column_names", "format", "separator", "encoding", "quotes", "sheet")
_PREDICT = (*_MACHINE, "backend", *(f"data.{key}" for key in _FILE))
_EVALUATE = (*_PREDICT, "data.label_column", "data.label_separator")
_RUN = (*_MACHINE, *dict.fromkeys(key for stage in STAGES.values() for key in stage.settings))
_READS = {
    "run": _RUN,
    "accelerate": _RUN,
    "inspect": ("method", "data"),
    "predict": _PREDICT,
    "evaluate": _EVALUATE,
    "calibrate": (*_EVALUATE, "data.labels", "data.max_calibration_rows", "calibrate"),
    "serve": (*_MACHINE, "backend", "serve"),
    "stage identify": _RUN,
    **{f"stage {name}": (*_MACHINE, *stage.settings) for name, stage in STAGES.items()},
}
# The method chooses these stages' defaults, and under `accelerate` so does the budget.
_READS["stage ingest"] += ("method",)
_READS["stage export"] += ("method", "calibrate.budget")


def main(arguments: Sequence[str] | None = None) -> int:
    return dispatch(make_parser().parse_args(arguments))


def dispatch(options: argparse.Namespace) -> int:
    """Run `options.command` with its settings, and return the exit status."""
    log_to_standard_error()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the console's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options.command(options, settings_for(options))
    except BrokenPipeError:
        # The reader has what it wanted, as with `| head`. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if not is_for_the_user(error):
            raise
        print(one_line(error), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def settings_for(options: argparse.Namespace) -> Settings:
    """Load a command's settings, and refuse a `--set` that would have no effect on it."""
    fixed = {}
    if checkpoint := getattr(options, "checkpoint", None):
        fixed = {"method": "accelerate", "model.backbone": checkpoint}
    settings = changed(load_settings(options.params, options.set), fixed)
    name = getattr(options, "command_name", None)  # the Kubeflow commands have none
    name = f"stage {options.name}" if name == "stage" else name
    reads = _READS[name] if name else tuple(Settings.model_fields)
    for key in (override.partition("=")[0].strip() for override in options.set):
        if key in fixed:
            raise SacinError(f"`sacin {name}` sets {key} itself, so --set {key} has no effect")
        if not any(f"{key}.".startswith(f"{read}.") for read in reads):
            raise SacinError(
                f"--set {key} has no effect on `sacin {name}`, which reads: {', '.join(reads)}"
            )
    if "model" in reads:
        check_method(settings)
    return settings


def _run(options: argparse.Namespace, settings: Settings) -> None:
    run_all(options.data, options.test, options.out, settings, options.out / LOCAL_STORE)
    _print_answer(options.out)


def _stage(options: argparse.Namespace, settings: Settings) -> None:
    from sacin.stages.checkout import run_for_entry

    folder = run_for_entry(options.name, options.dataset, settings)
    if options.name == "publish":
        _print_answer(folder)


def _print_answer(folder: Path) -> None:
    from sacin.reporting.answer import answer

    print("", *answer(read_json(folder / LAYOUT["metrics"])), sep="\n")
    print(f"Model: {folder / LAYOUT['model']}  Report: {folder / LAYOUT['report']}")


def _calibrate(options: argparse.Namespace, settings: Settings) -> None:
    require_extra("train", "Calibrating")
    from sacin.stages.recalibration import recalibrate

    recalibrate(options.model, options.data, options.out, settings)
    print(f"Model: {options.out}")


def _inspect(options: argparse.Namespace, settings: Settings) -> None:
    require_extra("train", "Inspecting data")
    from sacin.stages.inspection import inspect_data

    inspect_data(options.data, options.test, settings.data, options.json)


def _predict(options: argparse.Namespace, settings: Settings) -> None:
    from sacin.stages.predict import Request, predict_file

    predict_file(Request(*(getattr(options, field.name) for field in fields(Request))), settings)


def _evaluate(options: argparse.Namespace, settings: Settings) -> None:
    require_extra("train", "Evaluating")
    from sacin.reporting.answer import scores_in_words
    from sacin.stages.new_rows import evaluate

    scores = evaluate(options.model, options.data, options.point, settings)
    print(json.dumps(scores, indent=2) if options.json else "\n".join(scores_in_words(scores)))


def _serve(options: argparse.Namespace, settings: Settings) -> None:
    from sacin.serving.server import serve

    serve(options.model, options.host, options.port, options.point, settings)


def settings_options(params: Path | None = None) -> argparse.ArgumentParser:
    """Return a parent parser with `--params` and `--set`."""
    settings = argparse.ArgumentParser(add_help=False)
    settings.add_argument(
        "--params", type=Path, default=params, metavar="FILE", help="settings, as in params.yaml"
    )
    settings.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="change one setting"
    )
    return settings


def make_parser() -> argparse.ArgumentParser:
    """Build the parser of every `sacin` command."""
    settings = settings_options()
    data = argparse.ArgumentParser(add_help=False)
    data.add_argument("data", metavar="DATA", help="a catalog name, or a file of texts")
    data.add_argument("--test", metavar="FILE", help="the test split, in place of any other")

    parser = argparse.ArgumentParser(prog="sacin", description="Sample-adaptive text classifiers.")
    parser.add_argument("--version", action="version", version=version("sacin"))
    commands = parser.add_subparsers(required=True, dest="command_name", metavar="COMMAND")

    out = argparse.ArgumentParser(add_help=False, parents=[data, settings])
    out.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="gets model/ and the report"
    )
    out.set_defaults(command=_run)
    commands.add_parser("run", parents=[out], help="train, calibrate and report")

    checkpoint = argparse.ArgumentParser(add_help=False)
    checkpoint.add_argument("checkpoint", metavar="CHECKPOINT", help="a hub name, or a folder")
    commands.add_parser(
        "accelerate", parents=[checkpoint, out], help="speed up a fine-tuned classifier, from texts"
    )

    inspect = commands.add_parser("inspect", parents=[data, settings], help="read and check data")
    inspect.add_argument("--json", action="store_true", help="print JSON")
    inspect.set_defaults(command=_inspect)

    model = argparse.ArgumentParser(add_help=False)
    model.add_argument("model", metavar="MODEL", help="a folder, s3://... or models:/NAME@champion")

    calibrate = commands.add_parser(
        "calibrate", parents=[model, settings], help="fit a model's points again, on new texts"
    )
    calibrate.add_argument("data", metavar="DATA", help="a file of texts, labelled or not")
    calibrate.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new model")
    calibrate.set_defaults(command=_calibrate)

    point = argparse.ArgumentParser(add_help=False, parents=[model, settings])
    point.add_argument("--point", metavar="NAME", help="paper, fast or full")

    predict = commands.add_parser("predict", parents=[point], help="label a file of texts")
    predict.add_argument("input", metavar="INPUT", help="a file, or - for standard input")
    predict.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: standard output"
    )
    predict.add_argument("--format", choices=FORMATS, help="default: by FILE's ending, or jsonl")
    predict.add_argument("--keep", action="store_true", help="keep the input's columns")
    predict.add_argument("--explain", action="store_true", help="add each step's answer")
    predict.set_defaults(command=_predict)

    evaluate = commands.add_parser("evaluate", parents=[point], help="score a model on new rows")
    evaluate.add_argument("data", metavar="DATA", help="a file of labelled texts")
    evaluate.add_argument("--json", action="store_true", help="print every figure, as JSON")
    evaluate.set_defaults(command=_evaluate)

    serve = commands.add_parser("serve", parents=[point], help="answer over HTTP")
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s, this machine")
    serve.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    serve.set_defaults(command=_serve)

    stage = commands.add_parser("stage", parents=[settings], help="run one stage, as DVC does")
    stage.add_argument("name", choices=["identify", *STAGES])
    stage.add_argument("dataset", metavar="DATASET", help="an entry of datasets")
    stage.set_defaults(command=_stage)
    return parser
