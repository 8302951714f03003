"""Accelerates fine-tuned classifiers, and times each beside transformers and ONNX Runtime.

python benchmarks/accelerating.py [CHECKPOINT]... [--set KEY=VALUE]...
"""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import sides  # first: it switches off the peers' telemetry

# isort: split
import numpy as np
import peers
import transformers
from plain import PlainClassifier
from runs import finished_run, result_path, save, settings_of, study_parser
from tables import features

import sacin
from sacin.config import Settings
from sacin.data.corpus import read_corpus
from sacin.data.dataset import Dataset
from sacin.data.profile import ENGLISH_BACKBONE
from sacin.files import read_json, staged, write_json
from sacin.hardware import usable_cpus
from sacin.reporting.timing import interleaved_seconds

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MINILM = "minilm"  # fine-tuned here, by plain transformers
PIPELINE = "transformers' pipeline"
_TUNING_ROWS, _TIMED_ROWS, _REPEATS = 64, 400, 3

Classify = Callable[[Sequence[str]], list[Any]]


def main() -> None:
    parser = study_parser(__doc__, "accelerating")
    parser.add_argument("checkpoints", nargs="*", default=[DISTILBERT, MINILM])
    options = parser.parse_args()
    path = result_path(options)
    results = read_json(path)["results"] if path.exists() else {}
    for name in options.checkpoints:
        checkpoint = (
            name
            if name != MINILM
            else _fine_tuned(options.out / "fine_tuned", settings_of(options))
        )
        changes = ["method=accelerate", f"model.backbone={checkpoint}", "data.labels=ignored"]
        started = time.monotonic()
        run = finished_run(options, Path(name).name, "movie_reviews", changes)
        if not (took := run / "took.json").exists():
            write_json(took, {"minutes": (time.monotonic() - started) / 60})
        results[name] = read_json(took) | _contest(run, checkpoint)
        save(options, {"results": results})
    print(features.accelerated(read_json(path)))


def _fine_tuned(folder: Path, settings: Settings) -> str:
    """One epoch of sst2_sentences, with nothing of sacin's but the reader."""
    if not folder.exists():
        rows = read_corpus("sst2_sentences", None, settings.data).parts["train"]
        classes, labels = rows["label"].factorize()
        transformers.set_seed(0)
        tokenizer = transformers.AutoTokenizer.from_pretrained(ENGLISH_BACKBONE)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            ENGLISH_BACKBONE, id2label=dict(enumerate(labels))
        )
        examples = [
            {**tokenizer(text), "label": int(c)}
            for text, c in zip(rows["text"], classes, strict=True)
        ]
        with staged(folder) as partial_folder:
            arguments = transformers.TrainingArguments(
                str(partial_folder),
                num_train_epochs=1,
                learning_rate=8e-5,
                warmup_steps=40,
                per_device_train_batch_size=16,
                train_sampling_strategy="group_by_length",
                save_strategy="no",
                report_to="none",
            )
            trainer = transformers.Trainer(
                model, arguments, train_dataset=examples, processing_class=tokenizer
            )
            trainer.train()
            trainer.save_model()
    return str(folder)


def _contest(run: Path, checkpoint: str) -> dict[str, Any]:
    dataset, model = Dataset.load(run / "splits"), sacin.load(run / "model")
    tuning, test = dataset.texts("calibration")[:_TUNING_ROWS], dataset.texts("test")
    pipeline = transformers.pipeline("text-classification", checkpoint, device="cpu")

    def piped(batch_size: int, texts: Sequence[str]) -> list[str]:
        order = np.argsort([len(pipeline.tokenizer.tokenize(text)) for text in texts])
        answers = pipeline([texts[row] for row in order], batch_size=batch_size)
        return [answers[place]["label"] for place in order.argsort()]

    everyone: dict[str, Classify] = {
        "fast": lambda texts: [p.label for p in model.predict(texts, "fast")],
        "full": lambda texts: [p.label for p in model.predict(texts, "full")],
        PIPELINE: _quickest(
            [partial(piped, size) for size in (8, 16, 32, 64)],
            dataset.texts("calibration")[:_TIMED_ROWS],
        ),
    }
    (run / "peers").mkdir(exist_ok=True)
    peers.convert_for_onnx_runtime(PlainClassifier(run / "model/backbone", "eager"), run / "peers")
    threads = usable_cpus()
    for name in (sides.ORT, sides.ORT_TUNED):
        setups = [(threads, 128), (threads, 256), (1, 512), (1, 1024)]
        best = _quickest(
            [sides.Side(name, str(run), threads, "cpu", *s).open() for s in setups], tuning * 3
        )
        everyone[name] = lambda texts, best=best: [model.labels[number] for number in best(texts)]

    answers = {name: np.array(classify(test)) for name, classify in everyone.items()}
    rounds = [
        interleaved_seconds({name: partial(c, part) for name, c in everyone.items()}, 1)
        for part in (test[n * _TIMED_ROWS :][:_TIMED_ROWS] for n in range(_REPEATS))
    ]
    return {
        "test_rows": len(test),
        "mean_layers": read_json(run / "metrics.json")["points"]["fast"]["mean_layers"],
        "kept_in_fp32": read_json(run / "metrics.json")["int8"]["kept_in_fp32"],
        "sides": {
            name: {
                "disagreement": np.mean(answers[name] != answers[PIPELINE]),
                "texts_per_second": statistics.median(_TIMED_ROWS / r[name][0] for r in rounds),
                "fast_gains": statistics.median(r[name][0] / r["fast"][0] for r in rounds),
            }
            for name in everyone
        },
    }


def _quickest(ways: Sequence[Classify], texts: Sequence[str]) -> Classify:
    seconds = interleaved_seconds({str(n): partial(way, texts) for n, way in enumerate(ways)}, 2)
    return ways[int(min(seconds, key=lambda name: min(seconds[name])))]


if __name__ == "__main__":
    main()
