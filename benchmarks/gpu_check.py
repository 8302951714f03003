"""Checks sacin on a GPU, with no network, MLflow or Great Expectations. Exits 1 on any failure.

    python benchmarks/gpu_check.py [--device cpu] [--json FILE]

It trains, exports and calibrates every method on made-up rows and a toy encoder, and compares the
torch back end on the device with fp32 on the CPU. Then it does the same for the default method at
BERT-base's size, and times it beside transformers. With --device cpu, that encoder is a toy too.

It has not yet been run on a GPU, so its tolerances there and its duration are untested.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

os.environ["HF_HUB_OFFLINE"] = "1"
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # for its toy models and rows

import numpy as np
from runs import circumstances
from sides import TRANSFORMERS, Side
from toys import SMALL, make_checkpoint, make_rows, write_csv
from transformers import AutoModelForSequenceClassification

import sacin
from sacin.config import Method
from sacin.data.dataset import Dataset
from sacin.errors import SacinError, one_line
from sacin.files import write_json
from sacin.hardware import usable_cpus
from sacin.nn.devices import prepare_device
from sacin.params import load_settings
from sacin.reporting.timing import interleaved_seconds
from sacin.runtime.classifier import open_cascade
from sacin.stages.graph import LAYOUT, STAGES

Figures = dict[str, Any]

TOY = [*SMALL, "train.tiny_epochs=8", "model.enhancer_layers=1", "model.backbone=bert"]
# What a method needs beside its name. An untrained checkpoint is all near ties, which int8 flips.
NEEDS = {
    "accelerate": ["model.backbone=classifier", "data.labels=ignored", "export.min_agreement=0"]
}
BERT_BASE = {
    "layers": 12,
    "size": 768,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "vocab_size": 30522,
    "max_position_embeddings": 512,
    "initializer_range": 0.02,
}
# On any head's logits, as a share of the largest. cuDNN's fp32 convolutions round to TF32.
TOLERANCE = {"fp32": 0.005, "fp16": 0.05}
LEAST_SAME_ANSWERS = 0.95  # at each operating point; rows near a threshold or a tie can flip
LEAST_ACCURACY = 0.6  # chance is a third


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--json", type=Path, help="gets every figure")
    options = parser.parse_args()
    try:
        prepare_device(device := options.device, None)
    except SacinError as error:
        sys.exit(one_line(error))
    cases = {name: [f"method={name}", *NEEDS.get(name, [])] for name in get_args(Method)}
    cases["modernbert"] = ["model.backbone=modernbert"]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        _make_toys()
        checks = {name: partial(_check_toy, name, cases[name], device) for name in cases}
        checks["speed"] = partial(_check_speed, device)
        results = {name: _attempt(name, check) for name, check in checks.items()}
    if options.json:
        write_json(options.json, circumstances(None) | {"device": device, "checks": results})
    return int(any(result["failures"] for result in results.values()))


def _attempt(name: str, check: Callable[[], Figures]) -> Figures:
    """Run one check and print its line. An error fails it, and the others still run."""
    started = time.monotonic()
    try:
        result = check()
    except Exception as error:
        traceback.print_exc()
        result = {"failures": [repr(error)]}
    result["seconds"] = time.monotonic() - started
    figures = (f"{key} {value:.4g}" for key, value in result.items() if key != "failures")
    verdict = f"FAILED ({'; '.join(result['failures'])})" if result["failures"] else "ok"
    print(f"{name}: {verdict}: {', '.join(figures)}", flush=True)
    return result


def _make_toys() -> None:
    write_csv(Path("toy.csv"), make_rows(900))
    for family in ("bert", "modernbert"):
        make_checkpoint(Path(family), layers=4, family=family)
    make_checkpoint(folder := Path("classifier"), layers=4)
    AutoModelForSequenceClassification.from_pretrained(folder, num_labels=3).save_pretrained(folder)


def _check_toy(name: str, changes: list[str], device: str) -> Figures:
    run = _run_stages(Path("runs", name), "toy.csv", [*TOY, *changes], device)
    dataset = Dataset.load(run / "splits")
    result = _compare_with_cpu(run / "model", texts := dataset.texts("test"), device)
    if dataset.label_columns:
        model = sacin.load(run / "model", device=device, backend="torch")
        labels = [prediction.label for prediction in model.predict(texts, "full")]
        result["accuracy"] = np.mean(dataset.splits["test"]["label"] == labels)
        if result["accuracy"] < LEAST_ACCURACY:
            result["failures"].append("it did not learn")
    return result


def _check_speed(device: str) -> Figures:
    """Only `full` does the same work as transformers: the other points find these rows easy."""
    on_gpu = device == "cuda"
    make_checkpoint(Path("timed"), **(BERT_BASE if on_gpu else {"layers": 4}))
    rows = [(" ".join([text] * 5), label) for text, label in make_rows(8000 if on_gpu else 600)]
    write_csv(Path("long.csv"), rows[:1500])
    changes = ["model.backbone=timed", "train.epochs=1", "export.min_agreement=0"]
    run = _run_stages(
        Path("runs", "timed"), "long.csv", changes if on_gpu else TOY + changes, device
    )
    texts = [text for text, _ in rows]
    result = _compare_with_cpu(run / "model", texts[-200:], device)

    model = sacin.load(run / "model", device=device, backend="torch")
    sides = {name: partial(model.predict, texts, name) for name in model.manifest.points}
    for tokens in (4096, 16384):
        peer = Side(TRANSFORMERS, str(run), usable_cpus(), device, batch_tokens=tokens)
        sides[f"transformers at {tokens} tokens a batch"] = partial(peer.open(), texts)
    for name, seconds in interleaved_seconds(sides, repeats=4).items():
        result[f"texts/s of {name}"] = len(texts) / statistics.median(seconds[1:])  # once warm
    return result


def _run_stages(run: Path, data: str, changes: list[str], device: str) -> Path:
    """Make a model, without `run_stage`, which asks for MLflow and Great Expectations."""
    own = [f"device={device}", "backend=torch", "train.processes=1"]
    settings = load_settings(None, [*changes, *own])
    run.mkdir(parents=True)
    for name in ("ingest", "profile", "train", "export", "record", "calibrate"):
        stage = STAGES[name]
        paths = {key: run / LAYOUT[key] for key in stage.inputs + stage.outputs + stage.scratch}
        more = {"data": data, "test": None} if name == "ingest" else {}
        import_module(f"sacin.stages.{name}").run(**paths, **more, settings=settings)
    return run


def _compare_with_cpu(folder: Path, texts: list[str], device: str) -> Figures:
    """Compare every head's logits, and each point's served answers, with fp32 on the CPU."""
    cpu = sacin.load(folder, backend="torch")
    manifest, expected = cpu.manifest, cpu.scheduler.record(texts)
    heads = [name for name in expected.arrays if name.startswith("logits.")]
    largest = max(np.abs(expected.arrays[name]).max() for name in heads)
    result: Figures = {"failures": []}
    for precision, tolerance in TOLERANCE.items():
        place = (None, "torch", device, precision == "fp16")
        scheduler = open_cascade(folder, manifest.submodels, len(manifest.labels), *place)
        arrays = scheduler.record(texts).arrays
        error = np.max([np.abs(arrays[name] - expected.arrays[name]).max() for name in heads])
        same = min(
            np.mean(scheduler.route(texts, p.policy).classes == expected.replay(p.policy).classes)
            for p in manifest.points.values()
        )
        if not np.isfinite(error):
            raise ArithmeticError(f"a logit is not finite in {precision}")
        result |= {f"{precision} error": float(error / largest), f"{precision} same answers": same}
        if error > tolerance * largest or same < LEAST_SAME_ANSWERS:
            result["failures"].append(f"{precision} differs from the CPU")
    return result


if __name__ == "__main__":
    sys.exit(main())
