"""Cutting a corpus into train, selection, calibration and test.

A row's place follows a hash of its own text or group, so duplicates stay
together, and appending rows moves none, but for the row that keeps a rare class in train.
"""

import hashlib
import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from sacin.config import DataSettings
from sacin.data.corpus import Corpus
from sacin.data.dataset import SPLITS, Dataset, texts_of
from sacin.data.labels import cell_of, in_order, loosely
from sacin.task import Task

log = logging.getLogger(__name__)


def text_key(text: str | tuple[str, str]) -> str:
    """Equal for texts that differ only in case, spacing or Unicode form."""
    parts = [text] if isinstance(text, str) else text
    words = (unicodedata.normalize("NFKC", part).casefold().split() for part in parts)
    normalised = "\n".join(" ".join(part) for part in words)
    return hashlib.blake2b(normalised.encode(), digest_size=12).hexdigest()


def cut(corpus: Corpus, settings: DataSettings) -> Dataset:
    """Assign each usable row to a split, and count the others by reason."""
    left_out = corpus.left_out.copy()

    def without(frame: pd.DataFrame, unwanted: pd.Series, reason: str) -> pd.DataFrame:
        left_out[reason] += int(unwanted.sum())
        return frame[~unwanted]

    parts = {}
    for name, frame in corpus.parts.items():
        if corpus.label_columns:
            frame = without(frame, frame["label"] == "", "no label")
        if name == "train":  # an official dev or test set stays whole
            frame = without(frame, frame.filter(like="text").eq("").all(axis=1), "no text")
        parts[name] = frame.assign(
            key=pd.array([text_key(t) for t in texts_of(frame)], dtype="str")
        )

    strays = _stray_labels(parts, corpus)
    for name, frame in parts.items():
        parts[name] = _without_strays(frame, strays, corpus.task, left_out)

    splits = _assign(parts, corpus, settings)
    for earlier, later in [
        ("selection", "calibration"),
        ("train", "calibration"),
        ("train", "selection"),
    ]:
        leaks = splits[earlier]["key"].isin(splits[later]["key"])
        splits[earlier] = without(splits[earlier], leaks, f"text also in {later}")
    for name in SPLITS:
        cap = getattr(settings, f"max_{name}_rows") or len(splits[name])
        rank = _rank(splits[name], settings.split_seed)
        if name == "train":  # a sample loses no class
            firsts = _first_of_each_class(splits[name].iloc[rank.argsort()], corpus.task)
            rank = rank.mask(rank.index.isin(firsts), -1).rank(method="first") - 1
        beyond = rank >= cap
        kept = without(splits[name], beyond, f"over data.max_{name}_rows")
        splits[name] = kept.drop(columns="group", errors="ignore").reset_index(drop=True)
    extra = corpus.unlabelled
    if extra is not None:
        keys = pd.Series([text_key(text) for text in texts_of(extra)])
        known = pd.concat([frame["key"] for frame in splits.values()])
        # A teacher's answer to a held-out text would leak into that split's figures.
        unwanted = keys.isin(known) | keys.duplicated() | extra.eq("").all(axis=1)
        extra = without(
            extra.assign(key=keys), unwanted, "unlabelled, and empty, repeated or in a split"
        )
    return Dataset(splits, _summary(corpus, splits, +left_out, extra, strays), extra)


def _stray_labels(parts: dict[str, pd.DataFrame], corpus: Corpus) -> set[str]:
    """Find the labels of one text that may be a piece of a malformed row, and must not be stored.

    Only a single word that is spelt like the other labels is trusted to be a rare class.
    """
    rows = pd.concat(frame[["key", "label"]] for frame in parts.values()).drop_duplicates()
    counts = Counter(chain(*corpus.task.labels_in(rows["label"])))
    common = {label for label, texts in counts.items() if texts > 1} | {*corpus.declared_labels}
    if not common or len(counts.keys() - common) > counts.total() / 2:
        return set()  # the column is an id or free text, which the checks must see as it is
    respelt, longest = set(map(loosely, common)), max(map(len, common))  # the checks stop those too
    kinds = set(map(unicodedata.category, "".join(common))) - {"Zs", "Cc"}  # no space or break
    return {
        label
        for label in counts.keys() - common
        if len(label) > longest or not kinds.issuperset(map(unicodedata.category, label))
        if loosely(label) not in respelt
    }


def _without_strays(
    frame: pd.DataFrame, strays: set[str], task: Task, left_out: Counter[str]
) -> pd.DataFrame:
    """Take those labels from their rows, and leave out a row that then has none."""
    cells, remains = frame["label"].unique(), {}
    for cell, labels in zip(cells, task.labels_in(cells), strict=True):
        if strays.intersection(labels):
            remains[cell] = cell_of(others) if (others := set(labels) - strays) else ""
    has_stray = frame["label"].isin(remains)
    is_lost = frame["label"].isin([cell for cell, rest in remains.items() if not rest])
    if not remains or is_lost.mean() > 0.5:  # other labels altogether, which the checks report
        return frame
    row, cell = next(frame["label"][has_stray].items())
    log.warning("row %d is unlike the rest: no other has the label %r", row + 1, cell[:40])
    left_out["a label that no other row has"] += int(is_lost.sum())
    left_out["only one of its labels, which no other row has"] += int((has_stray & ~is_lost).sum())
    return frame.assign(label=frame["label"].replace(remains))[~is_lost]


def _assign(
    parts: dict[str, pd.DataFrame], corpus: Corpus, settings: DataSettings
) -> dict[str, pd.DataFrame]:
    """Put each row in a split: an official one, or else by the hash of its text or group."""
    source, selection_from_dev = parts["train"], corpus.selection_rows_from_dev
    units = source["key"]
    if "group" in source:
        units = source["group"].where(source["group"] != "", units)
    edges = np.cumsum([settings.test_share, settings.calibration_share, settings.selection_share])
    band = np.searchsorted(
        edges, hashed_uniform(units, f"split {settings.split_seed}"), side="right"
    )

    official = {"test": parts.get("test"), "calibration": parts.get("dev"), "selection": None}
    if selection_from_dev:
        chosen = _rank(parts["dev"], settings.split_seed) < selection_from_dev
        official |= {"selection": parts["dev"][chosen], "calibration": parts["dev"][~chosen]}

    stays = ~np.isin(band, [n for n, frame in enumerate(official.values()) if frame is None])
    # A class whose rows would all be held out lends one to train, or the model would lack it.
    staying_first = source.iloc[np.argsort(~stays, kind="stable")]
    stays |= units.isin(units[_first_of_each_class(staying_first, corpus.task)]).to_numpy()
    splits = {
        name: source[(band == index) & ~stays] if frame is None else frame
        for index, (name, frame) in enumerate(official.items())
    }
    splits["train"] = source[stays]
    return {name: splits[name] for name in SPLITS}


def _first_of_each_class(frame: pd.DataFrame, task: Task) -> pd.Index:
    cells = frame["label"].drop_duplicates()
    labels = pd.Series(task.labels_in(cells), cells.index, object).explode().dropna()
    # Then the column is an id, which the checks must see as it is.
    return labels.drop_duplicates().index[: 0 if labels.nunique() > len(frame) / 2 else None]


def hashed_uniform(values: Iterable[str], salt: str) -> np.ndarray:
    """Map each value to a number in [0, 1), the same on every platform."""
    digests = (hashlib.blake2b(f"{salt}\n{v}".encode(), digest_size=8).digest() for v in values)
    return np.frombuffer(b"".join(digests), ">u8") / 2.0**64


def _rank(frame: pd.DataFrame, seed: int) -> pd.Series:
    """Order rows at random. Copies of a text are drawn separately, so that a sample is fair."""
    copies = frame["key"] + frame.groupby("key").cumcount().astype("str")
    return pd.Series(hashed_uniform(copies, f"sample {seed}").argsort().argsort(), frame.index)


def _summary(
    corpus: Corpus,
    splits: dict[str, pd.DataFrame],
    left_out: Counter[str],
    unlabelled: pd.DataFrame | None,
    strays: set[str],
) -> dict[str, Any]:
    """Describe the splits for `summary.json`, with a hash of their content."""
    labels = pd.concat([frame["label"] for frame in corpus.parts.values()])
    counts = Counter(chain(*corpus.task.labels_in(labels)))
    order = [*corpus.declared_labels, *in_order(counts.keys() - strays)]
    content = hashlib.sha256()
    for name, frame in [*splits.items(), ("unlabelled", unlabelled)]:
        if frame is not None:
            content.update(f"{name}\n{frame.to_json(orient='values')}".encode())
    return {
        "name": corpus.name,
        "credit": corpus.credit,
        "rows": len(labels),
        "labels": {label: counts[label] for label in order if label in counts},
        "multi_label": corpus.task.is_multi_label,
        "text_columns": corpus.shape.columns,
        "joins_text": corpus.shape.is_joined,
        "label_column": named[0] if len(named := corpus.label_columns) == 1 else named or None,
        "splits": {name: len(frame) for name, frame in splits.items()},
        "left_out": dict(left_out),
        "sha256": content.hexdigest(),
    }
