"""Reading a file for a finished model, and `sacin evaluate`, which scores the model on it."""

from typing import Any

from sacin.config import DataSettings, Settings
from sacin.data.corpus import Corpus, read_rows
from sacin.data.dataset import texts_of
from sacin.data.labels import check_known, distinct_labels
from sacin.data.splits import text_key
from sacin.data.trained_on import knows_training_rows, was_trained_on
from sacin.errors import SacinError
from sacin.reporting.metrics import ScoredRows, point_metrics
from sacin.routing.correctness import memberships
from sacin.runtime.addresses import model_folder
from sacin.runtime.classifier import load_to_serve
from sacin.runtime.manifest import Manifest
from sacin.runtime.reference import recorder
from sacin.storage import local_copy


def read_new_rows(data: str, model: Manifest, settings: DataSettings, needs_labels: bool) -> Corpus:
    """Read `data` by the columns that the model was trained on."""
    if needs_labels or settings.labels == "required":
        settings = settings.model_copy(
            update={"labels": "required" if needs_labels else "optional"}
        )
    path = local_copy(data)
    return read_rows(path, model.shape, model.label_columns, model.task, settings, model.labels)


def evaluate(model: str, data: str, point: str | None, settings: Settings) -> dict[str, Any]:
    """Score the model on labelled rows: `metrics.json` without the TF-IDF baseline and timing."""
    folder = model_folder(model)
    classifier = load_to_serve(folder, settings)
    manifest, task = classifier.manifest, classifier.manifest.task
    names = list(manifest.points) if point is None else [classifier.point_name(point)]
    corpus = read_new_rows(data, manifest, settings.data, needs_labels=True)
    rows = corpus.parts["test"].query("label != ''")
    corpus.left_out["no label"] = len(corpus.parts["test"]) - len(rows)
    if rows.empty:
        raise SacinError(f"no row of {data} has a label")

    cells, texts = rows["label"].tolist(), texts_of(rows)
    unknown = sorted({*distinct_labels(cells, task)} - {*manifest.labels})
    labels = manifest.labels + unknown
    truth = task.encode(cells, labels)
    is_unknown = memberships(truth, len(labels))[:, len(manifest.labels) :].any(1)
    check_known(unknown if is_unknown.mean() > 0.5 else [], manifest.labels)  # as for other names
    in_train = was_trained_on(folder, map(text_key, texts))
    scored = ScoredRows(recorder(classifier, folder, settings)(texts), truth, in_train, labels)
    points = {name: point_metrics(manifest.points[name], scored) for name in names}
    if not (is_known := knows_training_rows(folder)):
        points = {name: figures | {"not_in_train": None} for name, figures in points.items()}
    return {
        "dataset": corpus.name,
        "multi_label": task.is_multi_label,
        "labelled": True,
        "baseline": manifest.baseline,
        "rows": len(rows),
        "left_out": dict(+corpus.left_out),
        "rows_in_train": int(in_train.sum()) if is_known else None,
        "rows_with_unknown_labels": int(is_unknown.sum()),
        "points": points,
    }
