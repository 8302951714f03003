"""Trains every method on one data set, and compares their accuracy and measured speed.

python benchmarks/methods.py [DATA] [--set KEY=VALUE]...
"""

import statistics
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import sacin
from sacin.data.dataset import Dataset
from sacin.files import read_json
from sacin.methods import TRAINING_METHODS
from sacin.reporting.curves import depth_sweep, fixed_depths, thresholds
from sacin.reporting.statistics import paired_difference, proportion
from sacin.reporting.timing import interleaved_seconds, sample_rows
from sacin.routing.calibration import Point
from sacin.routing.policies import Policy, SampleAdaptive, full_depth
from sacin.routing.recording import Recording

# isort: split
import plots
from runs import finished_run, result_path, save, settings_of, study_parser
from tables import features
from tables.speed import STOP_AT

VARIANTS = {method: [f"method={method}"] for method in TRAINING_METHODS} | {
    "pqrnn distilled": ["method=pqrnn", "train.distil=true"],
    "sacin behind prado": ["method=sacin", "model.tiny=prado"],
}
ALLOWED_LOSS = 0.01
SWEEP, TIMED_POINTS, TIMED_TOKENS, REPEATS = 31, 6, 8_000, 3


@dataclass
class Contender:
    """A trained model, and a family of policies for it from safe to bold."""

    folder: Path
    classifier: sacin.Classifier
    dataset: Dataset
    policies: list[Policy]

    def recording(self, split: str) -> Recording:
        return Recording.load(
            self.folder / f"logits/{split}.npz", self.classifier.manifest.submodels
        )

    def correct(self, policy: Policy, split: str) -> np.ndarray:
        return self.recording(split).replay(policy).classes == self.dataset.classes(split)

    def chosen(self) -> int:
        """The boldest policy before the first that loses too much to `full`, on calibration."""
        full = full_depth(self.classifier.manifest.submodels)
        least = self.correct(full, "calibration").mean() - ALLOWED_LOSS
        holds = [self.correct(policy, "calibration").mean() >= least for policy in self.policies]
        return max(0, [*holds, False].index(False) - 1)

    def timed_call(self, policy: Policy) -> tuple[int, partial[Any]]:
        """A tiny model takes the whole test split, or it would be done too soon to time."""
        manifest, texts = self.classifier.manifest, self.dataset.texts("test")
        if not manifest.reference.is_tiny:
            lengths = self.recording("test").tokens(manifest.reference)
            texts = [texts[row] for row in sample_rows(lengths, TIMED_TOKENS)]
        manifest = manifest.model_copy(update={"points": {"timed": Point(policy=policy)}})
        classifier = sacin.Classifier(manifest, self.classifier.scheduler)
        return len(texts), partial(classifier.predict, texts, "timed")


def main() -> None:
    parser = study_parser(__doc__, "methods")
    parser.add_argument("data", nargs="?", default="sst2_sentences")
    options = parser.parse_args()
    folders = {n: finished_run(options, n, options.data, v) for n, v in VARIANTS.items()}
    threads = settings_of(options).threads
    contenders = {name: _contender(folder, threads) for name, folder in folders.items()}
    contenders[STOP_AT] = rival = _contender(folders["sacin"], threads)
    rival.policies = [*reversed(fixed_depths(rival.recording("calibration")))]

    methods = _measure(contenders)
    metrics = read_json(folders["sacin"] / "metrics.json")
    # The cascade's backbone is the very fine-tune that the ternary student learned from.
    student, teacher = (
        contenders[name].correct(full_depth(contenders[name].classifier.manifest.submodels), "test")
        for name in ("ternarybert", "cascadebert")
    )
    results = {
        "dataset": metrics["dataset"],
        "floor": metrics["floor"]["accuracy"],
        "ternary_against_teacher": paired_difference(student, teacher),
        "methods": methods,
    }
    plot = result_path(options).with_suffix(".svg")
    print(features.methods(save(options, results)))
    plots.methods(results, plot)
    print(f"\nFigures: {result_path(options)}  Plot: {plot}")


def _contender(folder: Path, threads: int | None) -> Contender:
    classifier = sacin.load(folder / "model", threads=threads)
    contender = Contender(folder, classifier, Dataset.load(folder / "splits"), [])
    paper = classifier.manifest.points["paper"].policy
    adapts = isinstance(paper, SampleAdaptive)
    contender.policies = _sweep(contender.recording("calibration"), paper) if adapts else [paper]
    return contender


def _sweep(recording: Recording, paper: SampleAdaptive) -> list[Policy]:
    """The thresholds of exits and of models in front move together. T2 stays as calibrated."""
    policies = depth_sweep(recording, paper, SWEEP) if paper.exit_rule else [paper] * SWEEP
    for route in paper.front_thresholds:
        values = thresholds(recording, paper, route, np.linspace(0, 1, SWEEP).tolist())
        policies = [p.with_threshold(route, v) for p, v in zip(policies, values, strict=True)]
    return [*policies]


def _measure(contenders: dict[str, Contender]) -> dict[str, dict[str, Any]]:
    """Every point of every method takes its turn in one interleaved run."""
    chosen = {name: contender.chosen() for name, contender in contenders.items()}
    points, calls = {}, {}
    for name, contender in contenders.items():
        count = len(contender.policies)
        spread = range(count) if name == STOP_AT else np.linspace(0, count - 1, TIMED_POINTS)
        for index in sorted({chosen[name], *map(round, spread)}):
            policy, key = contender.policies[index], f"{name} {index}"
            rows, calls[key] = contender.timed_call(policy)
            points[name, index] = _quality(contender, policy) | {"timed_rows": rows}
    seconds = interleaved_seconds(calls, 1 + REPEATS)  # the first warms up
    for (name, index), point in points.items():
        speeds = [point["timed_rows"] / time for time in seconds[f"{name} {index}"][1:]]
        point["texts_per_second"] = statistics.median(speeds)
        point["texts_per_second_range"] = [min(speeds), max(speeds)]

    results = {}
    for name, contender in contenders.items():
        metrics = read_json(contender.folder / "metrics.json")
        curve = [point for (owner, _), point in points.items() if owner == name]
        results[name] = {
            "full_accuracy": metrics["points"]["full"]["accuracy"],
            "chains": metrics["chains"],
            "chosen": points[name, chosen[name]],
            "curve": [[point["texts_per_second"], point["accuracy"]] for point in curve],
        }
    return results


def _quality(contender: Contender, policy: Policy) -> dict[str, Any]:
    layers = contender.recording("test").replay(policy).layers.mean()
    return proportion("accuracy", contender.correct(policy, "test")) | {"mean_layers": layers}


if __name__ == "__main__":
    main()
