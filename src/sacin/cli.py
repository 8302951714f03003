"""The `sacin` command. Each command imports what it needs, so that predicting starts quickly."""

import argparse
import io
import json
import os
import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TextIO

from sacin.config import Settings, load_settings
from sacin.errors import SacinError, log_to_standard_error, one_line, require_extra
from sacin.files import read_json, staged
from sacin.methods import check_method
from sacin.runtime.addresses import LOCAL_STORE
from sacin.runtime.classifier import Prediction, load
from sacin.stages.graph import LAYOUT, STAGES, run_all
from sacin.storage import local_copy

_ROWS_TO_FIND_COLUMNS = 1000


def main(arguments: Sequence[str] | None = None) -> int:
    return dispatch(_parser().parse_args(arguments))


def dispatch(options: argparse.Namespace) -> int:
    """Run `options.command` with its settings, and give the exit status."""
    log_to_standard_error()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the console's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        settings = load_settings(options.params, options.set)
        check_method(settings)
        options.command(options, settings)
    except BrokenPipeError:
        # The reader has what it wanted, as with `| head`. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (SacinError, OSError) as error:
        print(one_line(error), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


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
    from sacin.data.corpus import read_corpus
    from sacin.data.expectations import validate_dataset
    from sacin.data.splits import cut

    dataset = cut(read_corpus(options.data, options.test, settings.data), settings.data)
    checks: dict[str, dict[str, int]] = {}
    try:
        checks = validate_dataset(dataset)
    finally:  # what was read is most useful when it fails the checks
        if options.json:
            print(json.dumps(dataset.summary | {"checks": checks}, indent=2))
        else:
            print(dataset.describe(with_labels=True))
            for split, counts in checks.items():
                for check, rows in counts.items():
                    if rows:
                        print(f"  {split}: {rows:,} rows, {check.replace('_', ' ')}")


def _predict(options: argparse.Namespace, settings: Settings) -> None:
    from sacin.data.columns import texts_to_predict
    from sacin.data.tables import read_table

    source, output, data = local_copy(options.input), options.output, settings.data
    if output and output.parts[:1] == ("s3:",):
        raise SacinError("-o takes a local file; the scoring pipeline writes to S3")
    if output and output.exists() and source.exists() and output.samefile(source):
        raise SacinError(f"-o would overwrite the input, {output}")
    if output and output.suffix.lower() in (".csv", ".tsv", ".parquet", ".xlsx"):
        raise SacinError(f"the output is JSON Lines: name it {output.with_suffix('.jsonl')}")
    backend = settings.backend if "backend" in settings.model_fields_set else None
    device = "cpu" if settings.device == "auto" and backend != "torch" else settings.device
    classifier = load(options.model, threads=settings.threads, device=device, backend=backend)
    table = read_table(source, data.encoding, data.column_names, _ROWS_TO_FIND_COLUMNS)
    texts = texts_to_predict(table, data.text_columns, classifier.manifest.text_columns)
    predictions = classifier.windows(texts, options.point)
    if output is None:
        _write_lines(predictions, sys.stdout)
    elif output.exists() and not output.is_file():  # a pipe or a device cannot be replaced
        with output.open("w") as file:
            _write_lines(predictions, file)
    else:
        with staged(output.resolve()) as partial, partial.open("w") as file:
            _write_lines(predictions, file)


def _write_lines(windows: Iterable[list[Prediction]], file: TextIO) -> None:
    for window in windows:
        file.write("".join(json.dumps(prediction.row()) + "\n" for prediction in window))
        file.flush()


def settings_options(params: Path | None = None) -> argparse.ArgumentParser:
    settings = argparse.ArgumentParser(add_help=False)
    settings.add_argument(
        "--params", type=Path, default=params, metavar="FILE", help="settings, as in params.yaml"
    )
    settings.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="one setting, read as YAML"
    )
    return settings


def _parser() -> argparse.ArgumentParser:
    settings = settings_options()
    data = argparse.ArgumentParser(add_help=False)
    data.add_argument("data", metavar="DATA", help="a catalog name or a file of labelled texts")
    data.add_argument("--test", metavar="FILE", help="the test split, in place of any other")

    parser = argparse.ArgumentParser(prog="sacin", description="Sample-adaptive text classifiers.")
    parser.add_argument("--version", action="version", version=version("sacin"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", parents=[data, settings], help="train, calibrate and report")
    run.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="gets model/ and the report"
    )
    run.set_defaults(command=_run)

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

    predict = commands.add_parser(
        "predict", parents=[model, settings], help="label texts, as JSON Lines"
    )
    predict.add_argument("input", metavar="INPUT", help="a file, or - for lines of text")
    predict.add_argument(
        "--point", metavar="NAME", help="paper, fast or full; default: the model's"
    )
    predict.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: standard output"
    )
    predict.set_defaults(command=_predict)

    stage = commands.add_parser("stage", parents=[settings], help="run one stage, as DVC does")
    stage.add_argument("name", choices=STAGES)
    stage.add_argument("dataset", metavar="DATASET", help="an entry of datasets")
    stage.set_defaults(command=_stage)
    return parser
