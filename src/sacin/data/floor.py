"""A linear SVM on TF-IDF: the accuracy to beat, and a measure of each row's difficulty."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from sacin.data.dataset import HELD_OUT, Dataset

FOLDS = 3
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Thai, kana and Han


def difficulty_by_row(dataset: Dataset) -> pd.DataFrame:
    """For each row of each split, from a model that did not train on it.

    `correct` says whether that model was right, and `difficulty` is one minus the softmax of its
    margins at the true class. Training rows are held out in folds, with copies of a text together.
    """
    features, classes = _features(dataset), dataset.classes("train")
    width = len(dataset.all_labels)
    folds = np.array([int(key, 16) % FOLDS for key in dataset.splits["train"]["key"]])

    margins = {"train": np.empty((len(classes), width))}
    for held in (folds == fold for fold in np.unique(folds)):
        rows = features["train"]
        (margins["train"][held],) = _margins(rows[~held], classes[~held], width, [rows[held]])
    others = _margins(features["train"], classes, width, [features[split] for split in HELD_OUT])
    margins.update(zip(HELD_OUT, others, strict=True))

    frames = []
    for split, scores in margins.items():
        truth = dataset.classes(split)
        odds = special.softmax(scores, axis=1)[np.arange(len(truth)), truth]
        columns = {"split": split, "difficulty": 1 - odds, "correct": scores.argmax(1) == truth}
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def _margins(rows: Any, classes: np.ndarray, width: int, targets: list[Any]) -> list[np.ndarray]:
    """(rows, width) for each target. A class that the model never saw gets a very low margin."""
    seen = np.unique(classes)
    model = LinearSVC(random_state=0).fit(rows, classes) if len(seen) > 1 else None
    results = []
    for target in targets:
        margins = np.full((target.shape[0], width), -1e3)
        margins[:, seen] = 0
        if model is not None and len(margins):
            scores = model.decision_function(target)
            margins[:, seen] = np.stack([-scores, scores], 1) if scores.ndim == 1 else scores
        results.append(margins)
    return results


def _features(dataset: Dataset) -> dict[str, Any]:
    """Word 1-2-grams, or character 1-3-grams where words are not spaced. Fitted on train alone."""
    train = dataset.splits["train"].filter(like="text")
    documents = [text for column in train for text in train[column]]
    sample = "".join(text[:200] for text in documents[:: len(documents) // 2000 + 1])
    if len(_UNSPACED.findall(sample)) > 0.2 * len(sample) or not re.search(r"\w", sample):
        options = {"analyzer": "char", "ngram_range": (1, 3)}
    else:
        options = {"token_pattern": r"\w+", "ngram_range": (1, 2)}
    vectorizer = TfidfVectorizer(sublinear_tf=True, **options).fit(documents)

    def vectors(frame: pd.DataFrame) -> Any:
        if frame.empty:
            return sparse.csr_matrix((0, 0))
        first = vectorizer.transform(frame["text"])
        if "text_pair" not in frame:
            return first
        second = vectorizer.transform(frame["text_pair"])
        # A pair's label is about how its sides relate, which neither side shows alone.
        return sparse.hstack([first, second, abs(first - second), first.multiply(second)], "csr")

    return {split: vectors(frame) for split, frame in dataset.splits.items()}
