"""Rows worth a person's look. The file holds their text, so it is never published."""

from pathlib import Path

import numpy as np
import pandas as pd

from sacin.data.dataset import Dataset
from sacin.data.labels import cell_of
from sacin.data.outputs import spreadsheet_cell
from sacin.routing.correctness import chance_of_truth, row_scores
from sacin.routing.recording import Recording
from sacin.runtime.classifier import Classifier
from sacin.runtime.predictions import predictions

_ROWS_A_REASON = 100
_TRAINING_ROWS = 200
_SURE = 0.8
_MAX_CHARACTERS = 2000


def write_review(
    path: Path,
    dataset: Dataset,
    classifier: Classifier,
    recordings: dict[str, Recording],
    tf_idf: pd.DataFrame | None,
) -> None:
    """Write the hardest rows, and those whose label both the model and TF-IDF contradict."""
    full, frames = classifier.manifest.points["full"].policy, []
    if tf_idf is None:  # then the model's word is enough
        splits = np.repeat(list(recordings), [each.shape[0] for each in recordings.values()])
        tf_idf = pd.DataFrame({"split": splits, "correct": 0.0})
    for split, facts in tf_idf.groupby("split"):
        if split == "train":  # the model has learned these, so take those that TF-IDF finds hardest
            rows = np.argsort(-facts["difficulty"].to_numpy())[:_TRAINING_ROWS]
            texts = dataset.texts("train")
            outcome = classifier.scheduler.route([texts[row] for row in rows], full)
        else:
            rows, outcome = np.arange(len(facts)), recordings[split].replay(full)
        truth, answers = dataset.classes(split)[rows], predictions(outcome, classifier.labels)
        frames.append(
            dataset.splits[split]
            .iloc[rows]
            .assign(
                split=split,
                predicted=[cell_of(answer.label) for answer in answers],
                confidence=[round(answer.confidence, 4) for answer in answers],
                chance_of_label=chance_of_truth(outcome.log_probs, truth).round(4),
                both_miss=(row_scores(outcome.classes, truth) < 1)
                & (facts["correct"].to_numpy()[rows] < 1),
            )
        )
    table = pd.concat(frames, ignore_index=True)
    is_suspect = table["both_miss"] & (table["chance_of_label"] <= 1 - _SURE)
    chosen = [
        table[is_suspect]
        .nsmallest(_ROWS_A_REASON, "chance_of_label")
        .assign(reason="suspect label"),
        table[~is_suspect].nsmallest(_ROWS_A_REASON, "confidence").assign(reason="hard"),
    ]
    columns = ["reason", "split", "label", "predicted", "confidence", "chance_of_label"]
    review = pd.concat(chosen)[[*columns, *table.filter(like="text")]]
    review = review.map(lambda cell: spreadsheet_cell(cell)[:_MAX_CHARACTERS])
    review.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")  # as Excel wants
