"""Score each operating point on the test split, and write the report."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from sacin.config import Settings
from sacin.files import read_json, write_json
from sacin.hardware import usable_cpus
from sacin.reporting.metrics import ScoredRows, other_budgets, point_metrics
from sacin.reporting.plots import Subject, draw_all
from sacin.reporting.report import render_report
from sacin.reporting.review import write_review
from sacin.reporting.statistics import proportion
from sacin.reporting.timing import measure
from sacin.routing.candidates import ValidationSet
from sacin.routing.certificate import CalibrationSet
from sacin.runtime.classifier import load_as_configured
from sacin.stages.recorded import load_recorded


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
    classifier = load_as_configured(model, settings)
    manifest, submodels = classifier.manifest, classifier.manifest.provenance["chains"]
    dataset, recordings = load_recorded(splits, logits, manifest)
    test = ScoredRows(
        recordings["test"],
        dataset.classes("test"),
        dataset.occurs_in_train("test"),
        dataset.all_labels,
    )
    # A checkpoint learned from other rows than these, so no TF-IDF baseline compares with it.
    tf_idf = None if manifest.keeps_checkpoint else pd.read_parquet(profile / "difficulty.parquet")
    if tf_idf is not None:
        correct, difficulty = (
            tf_idf.query("split == 'test'")[["correct", "difficulty"]].to_numpy().T
        )
        test = replace(test, baseline_correct=correct, difficulty=difficulty)
    measured = measure(classifier, dataset.texts("test"), test.recording)
    threads = settings.threads or usable_cpus()
    for figures in measured.values():
        figures["cpu_hours_per_million"] = threads * 1e6 / figures["texts_per_second"] / 3600
    calibration_set = CalibrationSet(
        recordings["calibration"], manifest.labels, dataset.classes("calibration")
    )
    validation_set = ValidationSet(recordings.get("selection"), dataset.classes("selection"))
    results = {
        "dataset": dataset.summary["name"],
        "method": manifest.provenance["settings"]["method"],
        "multi_label": manifest.task.is_multi_label,
        "labelled": bool(dataset.label_columns),
        "baseline": manifest.baseline,
        "default_point": manifest.default_point,
        "backend": settings.backend,
        "threads": threads,
        "points": {
            name: point_metrics(point, test) | measured[name]
            for name, point in manifest.points.items()
        },
        "budgets": other_budgets(manifest.points["fast"], validation_set, calibration_set, test),
        "floor": None if tf_idf is None else proportion("accuracy", correct),
        "int8": submodels[manifest.reference.name]["int8"],
        "chains": {
            name: {key: facts[key] for key in ("parameters", "bytes", "int8")}
            for name, facts in submodels.items()
        },
    }
    write_json(metrics, results)
    write_review(review, dataset, classifier, recordings, tf_idf)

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
