"""Checks on the splits, by Great Expectations. Its results quote rows, so only counts leave."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig

from sacin.data.dataset import Dataset
from sacin.data.labels import loosely
from sacin.errors import SacinError

SMALL_CLASS = 5


class Check(NamedTuple):
    name: str
    expectation: Any
    cause: str | None = None  # why a failure stops the run; without one, failures are counted


def validate_dataset(dataset: Dataset) -> dict[str, dict[str, int]]:
    """Count each split's rows that fail each check. Raise if training is pointless."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("splits").add_dataframe_asset("rows")
    definition = asset.add_batch_definition_whole_dataframe("whole")

    def run(frame: pd.DataFrame, checks: Iterator[Check]) -> dict[str, int]:
        batch = definition.get_batch({"dataframe": frame})
        counts = {}
        for check in checks:
            result = batch.validate(check.expectation)
            if check.cause is None:
                counts[check.name] = int(result.result["unexpected_count"])
            elif not result.success:
                raise SacinError(f"{dataset.summary['name']} cannot be trained on: {check.cause}")
        return counts

    for split, frame in dataset.splits.items():
        run(frame, _shape_checks(split, dataset))
    return {
        split: run(_with_facts(split, dataset), _row_checks(split, dataset))
        for split, frame in dataset.splits.items()
        if len(frame)
    }


def _shape_checks(split: str, dataset: Dataset) -> Iterator[Check]:
    """Build the checks on a split's columns and size."""
    texts = ["text", "text_pair"][: 1 + dataset.shape.is_pair]
    columns = [*texts, "label", "key"]
    yield Check(
        "schema",
        gxe.ExpectTableColumnsToMatchSet(column_set=columns),
        f"the {split} split must have the columns {', '.join(columns)}",
    )
    if split != "selection":
        left_out = "".join(
            f"; {n} left out: {why}" for why, n in dataset.summary["left_out"].items()
        )
        yield Check(
            "rows",
            gxe.ExpectTableRowCountToBeBetween(min_value=1),
            f"there are too few distinct texts or groups to fill the {split} split "
            f"({dataset.summary['rows']} rows read{left_out})",
        )
    for column in columns:
        missing = f"the {split} split has rows with no {column}"
        yield Check("nulls", gxe.ExpectColumnValuesToNotBeNull(column=column), missing)


def _with_facts(split: str, dataset: Dataset) -> pd.DataFrame:
    """Add a column for each thing that the checks ask of a row."""
    frame = dataset.splits[split]
    copies = frame.groupby("key")["label"]
    cells = frame["label"].tolist()
    labels = pd.Series(dataset.task.labels_in(cells), frame.index, object).explode().dropna()
    labels = labels.astype("str")

    def by_row(values: pd.Series, worst: str, default: int) -> pd.Series:
        """A row is judged by the worst of its labels."""
        return values.groupby(level=0).agg(worst).reindex(frame.index, fill_value=default)

    votes = frame.groupby(["key", "label"])["label"].transform("size")
    return pd.DataFrame(
        {
            "label": frame["label"].astype(object),
            "characters": frame.filter(like="text").map(len).sum(axis=1),
            "class_rows": by_row(labels.groupby(labels.array).transform("size"), "min", len(frame)),
            "spellings": by_row(
                labels.groupby(labels.map(loosely).array).transform("nunique"), "max", 1
            ),
            "unknown": by_row((~labels.isin(dataset.labels)).astype(int), "max", 0),
            "earlier_copies": copies.cumcount(),
            "other_labels": copies.transform("nunique") - 1,
            # Of a text's n copies, even a perfect model gets only its commonest label's right.
            "best_accuracy": votes.groupby(frame["key"]).transform("max")
            / copies.transform("size"),
            "in_train": dataset.occurs_in_train(split).astype(int),
        }
    )


def _row_checks(split: str, dataset: Dataset) -> Iterator[Check]:
    """Build the checks that each row passes or fails."""
    between = gxe.ExpectColumnValuesToBeBetween
    yield Check("empty_texts", between(column="characters", min_value=1))
    yield Check("duplicates", between(column="earlier_copies", max_value=0))
    yield Check("conflicting_labels", between(column="other_labels", max_value=0))
    if split == "train":
        yield Check("in_small_classes", between(column="class_rows", min_value=SMALL_CLASS))
        yield from _training_checks(dataset) if dataset.label_columns else ()
        return
    yield Check("also_in_train", between(column="in_train", max_value=0))
    yield Check("label_not_in_train", between(column="unknown", max_value=0))
    if split != "selection":
        yield Check(
            "labels",
            between(column="unknown", max_value=0, mostly=0.5),
            f"most {split} rows have labels that no training row has, such as "
            f"{_some(dataset.all_labels[len(dataset.labels) :])} against {_some(dataset.labels)}",
        )
        yield Check(
            "texts",
            between(column="characters", min_value=1, mostly=0.5),
            f"most {split} rows have no text",
        )


def _training_checks(dataset: Dataset) -> Iterator[Check]:
    """Build the checks that apply to the training split alone."""
    column, labels = ", ".join(dataset.label_columns), pd.Series(dataset.labels, dtype="str")
    yield Check(
        "classes",
        gxe.ExpectColumnUniqueValueCountToBeBetween(column="label", min_value=2),
        f"every training row has the label {_some(dataset.labels)}, and it takes two classes",
    )
    yield Check(
        "class_counts",
        gxe.ExpectColumnValuesToBeBetween(column="class_rows", min_value=2, mostly=0.5),
        f"most training rows have a label of their own, so '{column}' looks like an id or free "
        "text. Set data.label_column",
    )
    alike = labels[labels.map(loosely).duplicated(keep=False)]
    yield Check(
        "spellings",
        gxe.ExpectColumnValuesToBeBetween(column="spellings", max_value=1),
        "some labels differ only in letter case or form "
        f"({_some(sorted(alike, key=str.casefold))}). Spell each class one way",
    )
    yield Check(
        "conflicts",
        gxe.ExpectColumnMeanToBeBetween(column="best_accuracy", min_value=0.6),
        "the same texts have different labels so often that no model could get 60% of the "
        "training rows right. Check data.text_columns and data.label_column",
    )


def _some(labels: list[str]) -> str:
    return ", ".join(repr(label[:40]) for label in labels[:4])
