"""A linear SVM on TF-IDF: the accuracy to beat, and a measure of each row's difficulty."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from sacin.data.dataset import Dataset
from sacin.data.svm import fit_svm
from sacin.routing.correctness import chance_of_truth, row_scores
from sacin.routing.scores import log_softmax

FOLDS = 3
_MAX_CHARACTERS = 100_000  # of a text
_MAX_WEIGHTS = 2**26  # features × classes; past it, the rarest features go
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Thai, kana and Han


def difficulty_by_row(dataset: Dataset) -> pd.DataFrame:
    """Score each row of each split with a model that did not train on it.

    `correct` is that model's score for the row. `difficulty` is one minus the softmax of its
    margins at the true class, or at the worst label. Training rows are held out in folds, with the
    copies of a text together.
    """
    features, classes = _features(dataset), dataset.classes("train")
    width, rows = len(dataset.all_labels), features["train"]
    folds = np.array([int(key, 16) % FOLDS for key in dataset.splits["train"]["key"]])

    margins = {"train": np.empty((len(classes), width))}
    for held in (folds == fold for fold in np.unique(folds)):
        weights, bias = fit_svm(rows[~held], classes[~held], width, c=1)
        margins["train"][held] = rows[held] @ weights + bias
    weights, bias = fit_svm(rows, classes, width, c=1)
    margins |= {
        split: vectors @ weights + bias for split, vectors in features.items() if split != "train"
    }

    frames = []
    for split, scores in margins.items():
        truth, scores = dataset.classes(split), dataset.task.as_choices(scores)
        odds = chance_of_truth(log_softmax(scores), truth)
        columns = {
            "split": split,
            "difficulty": 1 - odds,
            "correct": row_scores(scores.argmax(-1), truth),
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def _features(dataset: Dataset) -> dict[str, Any]:
    """Word 1-2-grams, or character 1-3-grams where words are not spaced. Fitted on train alone."""
    train = dataset.splits["train"].filter(like="text")
    documents = [text[:_MAX_CHARACTERS] for column in train for text in train[column]]
    sample = "".join(text[:200] for text in documents[:: len(documents) // 2000 + 1])
    if len(_UNSPACED.findall(sample)) > 0.2 * len(sample) or not re.search(r"\w", sample):
        options = {"analyzer": "char", "ngram_range": (1, 3)}
    else:
        options = {"token_pattern": r"\w+", "ngram_range": (1, 2)}
    most = _MAX_WEIGHTS // len(dataset.all_labels) // (4 if dataset.shape.is_pair else 1)
    vectorizer = TfidfVectorizer(sublinear_tf=True, max_features=most, **options).fit(documents)

    def vectors(frame: pd.DataFrame) -> Any:
        first = vectorizer.transform(frame["text"].str[:_MAX_CHARACTERS])
        if "text_pair" not in frame:
            return first
        second = vectorizer.transform(frame["text_pair"].str[:_MAX_CHARACTERS])
        # A pair's label is about how its sides relate, which neither side shows alone.
        return sparse.hstack([first, second, abs(first - second), first.multiply(second)], "csr")

    return {split: vectors(frame) for split, frame in dataset.splits.items() if len(frame)}
