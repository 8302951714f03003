"""The four splits, as the stages after ingest read them."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from sacin.data.labels import cell_of, distinct_labels
from sacin.files import read_json, write_json
from sacin.shape import Shape
from sacin.task import Task, task_for

SPLITS = ("train", "selection", "calibration", "test")
HELD_OUT = SPLITS[1:]


def texts_of(frame: pd.DataFrame) -> list[Any]:
    """Strings, or 2-tuples of them."""
    if "text_pair" in frame:
        return list(zip(frame["text"].tolist(), frame["text_pair"].tolist(), strict=True))
    return frame["text"].tolist()


@dataclass(frozen=True)
class Dataset:
    """Each split has the columns text, text_pair (for pairs), label and key (the text's hash)."""

    splits: dict[str, pd.DataFrame]
    summary: dict[str, Any]
    unlabelled: pd.DataFrame | None = None  # the same, with no label
    model_labels: list[str] | None = None  # if they do not come from the training rows

    @classmethod
    def load(cls, folder: Path) -> Self:
        splits = {name: pd.read_parquet(folder / f"{name}.parquet") for name in SPLITS}
        extra = folder / "unlabelled.parquet"
        unlabelled = pd.read_parquet(extra) if extra.exists() else None
        return cls(splits, read_json(folder / "summary.json"), unlabelled)

    def for_checkpoint(self, labels: list[str], task: Task, answers: dict[str, np.ndarray]) -> Self:
        """Adapt the labels to a checkpoint's kind. If the data has none, its `answers` stand in."""
        splits = dict(self.splits)
        for name, frame in splits.items():
            cells = frame["label"].tolist()
            if not self.label_columns and name in answers:
                cells = [*map(cell_of, task.decode(answers[name], labels))]
            elif task is not self.task:
                cells = [cell and cell_of([cell]) for cell in cells]
            splits[name] = frame.assign(label=pd.array(cells, dtype="str"))
        summary = self.summary | {"multi_label": task.is_multi_label}
        return replace(self, splits=splits, summary=summary)

    def save(self, folder: Path) -> None:
        folder.mkdir()
        for name, frame in self.splits.items():
            frame.to_parquet(folder / f"{name}.parquet", index=False)
        if self.unlabelled is not None:
            self.unlabelled.to_parquet(folder / "unlabelled.parquet", index=False)
        write_json(folder / "summary.json", self.summary)

    @property
    def shape(self) -> Shape:
        return Shape(self.summary["text_columns"], self.summary.get("joins_text", False))

    @property
    def label_columns(self) -> list[str]:
        named = self.summary["label_column"] or []
        return [named] if isinstance(named, str) else named

    @property
    def task(self) -> Task:
        return task_for(self.summary.get("multi_label", False))

    @cached_property
    def labels(self) -> list[str]:
        """The model's classes, in order."""
        found = distinct_labels(self.splits["train"]["label"].unique(), self.task)
        # The order that was saved with the splits, since a network may have been trained in it.
        places = {label: place for place, label in enumerate(self.summary["labels"])}
        return self.model_labels or sorted(found, key=lambda x: places.get(x, len(places)))

    @cached_property
    def all_labels(self) -> list[str]:
        """The model's classes, then those with no training row, which it always gets wrong."""
        cells = (cell for frame in self.splits.values() for cell in frame["label"].unique())
        return self.labels + sorted({*distinct_labels(cells, self.task)} - {*self.labels})

    def texts(self, split: str) -> list[Any]:
        return texts_of(self.splits[split])

    @property
    def unlabelled_texts(self) -> list[Any]:
        return [] if self.unlabelled is None else texts_of(self.unlabelled)

    @property
    def texts_to_learn_from(self) -> list[Any]:
        return self.texts("train") + self.unlabelled_texts

    @property
    def trained_on(self) -> list[str]:
        """The keys of the texts that a model may learn from."""
        frames = (self.splits["train"], self.unlabelled)
        return [key for frame in frames if frame is not None for key in frame["key"]]

    def classes(self, split: str) -> np.ndarray:
        """Indices into `all_labels`, or for multi-label data a multi-hot vector over them."""
        return self.task.encode(self.splits[split]["label"].tolist(), self.all_labels)

    def targets(self, split: str) -> np.ndarray:
        """Give `classes`, without the columns of labels that the model lacks."""
        return self.task.known(self.classes(split), len(self.labels))

    def occurs_in_train(self, split: str) -> np.ndarray:
        return self.splits[split]["key"].isin(self.splits["train"]["key"]).to_numpy()

    def describe(self, with_labels: bool = False) -> str:
        """Say what was read, how it was split and what was left out."""
        summary = self.summary
        label = "labels, several a row" if self.task.is_multi_label else "label"
        lines = [
            f"{summary['name']}: {summary['rows']:,} rows, {len(summary['labels']):,} labels",
            f"input: {self.shape.in_words()}; {label}: {', '.join(self.label_columns) or 'none'}",
            ", ".join(f"{rows:,} {split}" for split, rows in summary["splits"].items()),
            *(f"{rows:,} left out: {reason}" for reason, rows in summary["left_out"].items()),
        ]
        if self.unlabelled is not None:
            lines.append(f"{len(self.unlabelled):,} unlabelled texts")
        if with_labels:
            commonest = Counter(summary["labels"]).most_common(30)
            lines += [f"label {label!r}: {rows:,} rows" for label, rows in commonest]
        return "\n  ".join(lines)
