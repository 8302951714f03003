"""Times a trained model beside plain torch and stock ONNX Runtime int8, in one interleaved run.

python benchmarks/speed.py out/movie_reviews [--json FILE]
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import sacin  # before the peers: it switches off their telemetry
from sacin.data.dataset import Dataset
from sacin.files import read_json, write_json
from sacin.hardware import usable_cpus
from sacin.reporting.timing import interleaved_seconds, sample_rows
from sacin.runtime.tokens import Subwords, Text

# isort: split
import peers
from runs import circumstances

Contender = Callable[[Sequence[Text]], np.ndarray]

BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64)
TUNING_TOKENS = 8_000
STOCK, FP32 = "ONNX Runtime int8", "torch fp32"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a folder that the pipeline filled")
    parser.add_argument("--threads", type=int, default=usable_cpus())
    parser.add_argument("--tokens", type=int, default=40_000, help="size of the timed sample")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", type=Path, help="also write the result here")
    options = parser.parse_args()

    dataset = Dataset.load(options.run / "splits")
    tokenizer = Subwords.load(options.run / "model/backbone")

    def sample(split: str, tokens: int) -> list[Text]:
        texts = dataset.texts(split)
        return [texts[row] for row in sample_rows(tokenizer(texts).lengths, tokens)]

    contenders = _ours(options.run / "model", options.threads)
    contenders |= _peers(
        options.run / "model/backbone", options.threads, sample("calibration", TUNING_TOKENS)
    )
    timed = sample("test", options.tokens)
    results = _compare(contenders, dataset, timed, options.repeats)

    print("| | texts/s | against stock int8 | accuracy | agrees with fp32 | set-up |")
    print("|---" * 6 + "|")
    for name, row in results.items():
        low, high = row["texts_per_second_range"]
        print(
            f"| {name} | {row['texts_per_second']:.1f} ({low:.1f} to {high:.1f}) "
            f"| {row['against_stock_int8']:.2f}× | {row['accuracy']:.2%} "
            f"| {row['agreement_with_fp32']:.2%} | {row['setup']} |"
        )
    if options.json:
        write_json(options.json, _context(options, len(timed)) | {"results": results})


def _ours(model: Path, threads: int) -> dict[str, tuple[str, Contender]]:
    classifier = sacin.load(model, threads=threads)

    def classify(point: str, texts: Sequence[Text]) -> np.ndarray:
        labels = classifier.labels
        return np.array([labels.index(p.label) for p in classifier.predict(texts, point)])

    return {f"sacin {p}": ("defaults", partial(classify, p)) for p in classifier.manifest.points}


def _peers(folder: Path, threads: int, tuning: list[Text]) -> dict[str, tuple[str, Contender]]:
    """Each peer in its fastest set-up, chosen on other rows than the timed ones."""
    with tempfile.TemporaryDirectory() as scratch:
        graphs = peers.stock_int8_graphs(folder, Path(scratch))
        variants = {
            STOCK: {name: peers.onnx_runtime(path, threads) for name, path in graphs.items()},
            # Not stock, but a switch that we use and that anyone could.
            f"{STOCK}, tuned": {
                "no SkipLayerNorm fusion": peers.onnx_runtime(
                    graphs["plain export"], threads, ["SkipLayerNormFusion"]
                )
            },
            FP32: {"sdpa": peers.torch_fp32(folder, threads)},
        }
    tokenizer, chosen = Subwords.load(folder), {}
    for peer, forwards in variants.items():
        setups = {
            f"{name}, batch {size}": partial(peers.classify, forward, tokenizer, size)
            for name, forward in forwards.items()
            for size in BATCH_SIZES
        }
        seconds = interleaved_seconds({n: partial(f, tuning) for n, f in setups.items()}, 2)
        best = min(seconds, key=lambda name, seconds=seconds: min(seconds[name]))
        chosen[peer] = (best, setups[best])
    return chosen


def _compare(
    contenders: dict[str, tuple[str, Contender]], dataset: Dataset, timed: list[Text], repeats: int
) -> dict[str, dict[str, Any]]:
    """Speed on the sample. Accuracy on the whole test split, which is also the warm-up."""
    classes = {name: run(dataset.texts("test")) for name, (_, run) in contenders.items()}
    calls = {name: partial(run, timed) for name, (_, run) in contenders.items()}
    seconds = interleaved_seconds(calls, repeats)
    speed = {name: len(timed) / statistics.median(times) for name, times in seconds.items()}
    return {
        name: {
            "setup": setup,
            "texts_per_second": speed[name],
            "texts_per_second_range": [len(timed) / pick(seconds[name]) for pick in (max, min)],
            "against_stock_int8": speed[name] / speed[STOCK],
            "accuracy": np.mean(classes[name] == dataset.classes("test")),
            "agreement_with_fp32": np.mean(classes[name] == classes[FP32]),
        }
        for name, (setup, _) in contenders.items()
    }


def _context(options: argparse.Namespace, timed_rows: int) -> dict[str, Any]:
    origin = read_json(options.run / "model/model.json")["provenance"]
    metrics = read_json(options.run / "metrics.json")
    paper, fast = metrics["points"]["paper"], metrics["points"]["fast"]
    kept = (
        "accuracy",
        "accuracy_interval",
        "exit_share",
        "enhance_share",
        "mean_layers",
        "targets",
    )
    backbone = origin["chains"]["backbone"]
    return circumstances(options.threads) | {
        "model": {
            "data": origin["data"],
            "backbone": backbone["name"],
            **{key: backbone[key] for key in ("max_length", "int8")},
        },
        "floor": metrics["floor"]["accuracy"],
        "paper": {key: paper[key] for key in kept} | {"enhanced": paper["routes"].get("enhanced")},
        "fast": {
            key: fast[key] for key in ("promise", "against_full", "disagreement", "mean_layers")
        },
        "timed_rows": timed_rows,
    }


if __name__ == "__main__":
    main()
