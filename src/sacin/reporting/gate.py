"""Whether a new model may replace the champion."""

from typing import Any, NamedTuple

import numpy as np

from sacin.config import PublishSettings
from sacin.data.labels import cell_of, distinct_labels
from sacin.reporting.statistics import paired_difference
from sacin.routing.correctness import row_scores
from sacin.runtime.classifier import Classifier
from sacin.runtime.manifest import Manifest
from sacin.runtime.tokens import Text


class Challenger(NamedTuple):
    """The new model, and what its default point gave on each of its test rows."""

    manifest: Manifest
    metrics: dict[str, Any]
    texts: list[Text]
    truth: np.ndarray  # label cells: two models may number their classes differently
    row_scores: np.ndarray
    in_train: np.ndarray


def own_failures(challenger: Challenger, settings: PublishSettings) -> list[str]:
    """List the reasons to refuse a model that do not depend on the champion."""
    metrics = challenger.metrics
    accuracy = metrics["points"][metrics["default_point"]]["accuracy"]
    tf_idf = metrics["floor"]["accuracy"] if metrics["floor"] else 0
    least = tf_idf if settings.min_accuracy == "floor" else settings.min_accuracy
    failures = [w for point in challenger.manifest.points.values() for w in point.warnings]
    if accuracy < least:
        failures.append(f"its accuracy, {accuracy:.1%}, is under publish.min_accuracy, {least:.1%}")
    return failures


def failures_against(
    challenger: Challenger,
    champion: Classifier,
    in_champions_train: np.ndarray | None,
    max_loss: float,
) -> list[str]:
    """Compare the two on the test rows that neither is known to have trained on.

    A registered model does not say what it trained on. That can only favour the champion.
    """
    ours, task = challenger.manifest, challenger.manifest.task
    if champion.manifest.shape.is_pair != ours.shape.is_pair:
        return ["one of it and the champion takes pairs, and the other single texts"]
    if champion.manifest.task is not task:
        return ["one of it and the champion gives several labels a text, and the other one"]
    if lost := sorted(set(champion.labels) - set(challenger.manifest.labels)):
        return [f"it lacks the champion's labels {', '.join(map(repr, lost[:5]))}"]
    seen, caveat = challenger.in_train, ""
    if in_champions_train is not None:
        seen = seen | in_champions_train
    elif _split_settings(ours) != _split_settings(champion.manifest):
        caveat = ", some of which the champion may have trained on: its data was split differently"
    rows = np.flatnonzero(~seen)
    if not len(rows):
        return ["it or the champion trained on every test row, so they cannot be compared"]
    answers = [cell_of(p.label) for p in champion.predict([challenger.texts[row] for row in rows])]
    truth = challenger.truth[rows].tolist()
    names = distinct_labels(answers + truth, task)
    theirs = row_scores(task.encode(answers, names), task.encode(truth, names))
    gain = paired_difference(challenger.row_scores[rows], theirs)["difference"]
    if gain < -max_loss:
        return [
            f"it is {-100 * gain:.1f} points under the champion on {len(rows):,} test rows{caveat}"
        ]
    return []


def _split_settings(manifest: Manifest) -> list[Any]:
    """While these stay the same, a text that was a test row stays one as the data grows."""
    data = manifest.provenance["settings"]["data"]
    return [data[key] for key in ("split_seed", "test_share", "group_column")]
