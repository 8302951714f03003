"""Score each operating point on the test split, and write the report."""

from pathlib import Path

import pandas as pd

from sacin.config import Settings
from sacin.data.dataset import Dataset
from sacin.files import read_json, write_json
from sacin.hardware import usable_cpus
from sacin.reporting.metrics import ScoredRows, other_budgets, point_metrics
from sacin.reporting.plots import Subject, draw_all
from sacin.reporting.report import render_report
from sacin.reporting.review import write_review
from sacin.reporting.statistics import proportion
from sacin.reporting.timing import measure
from sacin.routing.certificate import Evidence
from sacin.routing.recording import load_recordings
from sacin.runtime.classifier import load_as_configured


def run(
    splits: Path,
    validation: Path,
    profile: Path,
    logits: Path,
    model: Path,
    metrics: Path,
    plots: Path,
    report: Path,
    review: Path,
    settings: Settings,
) -> None:
    dataset, classifier = Dataset.load(splits), load_as_configured(model, settings)
    manifest, chains = classifier.manifest, classifier.manifest.provenance["chains"]
    difficulty = pd.read_parquet(profile / "difficulty.parquet")
    floor = difficulty.query("split == 'test'")
    recordings = load_recordings(logits, manifest.chains)
    test = ScoredRows(
        recordings["test"],
        truth=dataset.classes("test"),
        in_train=dataset.occurs_in_train("test"),
        labels=dataset.all_labels,
        floor_correct=floor["correct"].to_numpy(),
        difficulty=floor["difficulty"].to_numpy(),
    )
    measured = measure(classifier, dataset.texts("test"), test.recording)
    threads = settings.threads or usable_cpus()
    for figures in measured.values():
        figures["cpu_hours_per_million"] = threads * 1e6 / figures["texts_per_second"] / 3600
    evidence = Evidence(recordings["calibration"], manifest.labels, dataset.classes("calibration"))
    results = {
        "dataset": dataset.summary["name"],
        "method": manifest.provenance["settings"]["method"],
        "multi_label": manifest.multi_label,
        "default_point": manifest.default_point,
        "backend": settings.backend,
        "threads": threads,
        "points": {
            name: point_metrics(point, test) | measured[name]
            for name, point in manifest.points.items()
        },
        "budgets": other_budgets(
            manifest.points["fast"], recordings.get("selection"), evidence, test
        ),
        "floor": proportion("accuracy", floor["correct"].to_numpy()),
        "int8": chains[manifest.chains[-1].name]["int8"],
        "chains": {
            name: {key: facts[key] for key in ("parameters", "bytes", "int8")}
            for name, facts in chains.items()
        },
    }
    write_json(metrics, results)
    write_review(review, dataset, classifier, recordings, difficulty)

    paper, fast = (manifest.points[name].policy for name in ("paper", "fast"))
    draw_all(Subject(test, paper, fast), plots)
    page = render_report(
        results,
        plots,
        data=dataset.summary,
        validation=read_json(validation),
        profile=read_json(profile / "profile.json"),
    )
    report.write_text(page, encoding="utf-8")
