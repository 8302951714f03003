"""Rows as read from a catalog entry or a user's files, before any split is cut."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from sacin.config import DataSettings
from sacin.data import columns, labels
from sacin.data.catalog import Entry, catalog
from sacin.data.download import locate
from sacin.data.tables import Table, read_table
from sacin.errors import SacinError
from sacin.shape import Shape
from sacin.storage import local_copy


@dataclass(frozen=True)
class Corpus:
    """`parts` has train, and perhaps dev and test.

    Each has the columns text, text_pair (for pairs), label and group (if one is set).
    """

    name: str
    parts: dict[str, pd.DataFrame]
    shape: Shape
    label_columns: list[str]  # with none, every label is empty
    multi_label: bool = False
    credit: str | None = None
    selection_rows_from_dev: int = 0
    unlabelled: pd.DataFrame | None = None
    left_out: Counter[str] = field(default_factory=Counter)


def read_corpus(data: str, test: str | None, settings: DataSettings) -> Corpus:
    """`data` is a catalog name or a path. `test` takes the place of any other test split."""
    if data in catalog():
        corpus = _from_catalog(data, catalog()[data], settings)
    elif (path := local_copy(data)).exists():
        corpus = _from_file(path, settings)
    else:
        raise SacinError(f"'{data}' is neither a file nor in the catalog ({', '.join(catalog())})")
    if test is not None:
        table = _table(local_copy(test), settings)
        given = None if table.has_header else settings.text_columns
        shape = columns.shape_for_model(table, given, corpus.shape)
        named = corpus.label_columns and _label_columns(table, corpus.label_columns, settings)
        corpus.parts["test"] = _frame(table, shape, named, None, corpus.left_out)
    if settings.unlabelled is not None:
        # The other settings describe the labelled file, and not this one.
        table = _table(local_copy(settings.unlabelled), DataSettings(encoding=settings.encoding))
        shape = columns.shape_for_model(table, None, corpus.shape)
        corpus = replace(corpus, unlabelled=_texts(table, shape))
    return _with_label_sets(corpus, settings.label_separator)


def read_rows(
    path: Path, shape: Shape, label_columns: list[str], multi_label: bool, settings: DataSettings
) -> Corpus:
    """New rows for a model that was trained on such columns, as the part `test`."""
    table, left_out = _table(path, settings), Counter[str]()
    shape, named = columns.shape_for_model(table, settings.text_columns, shape), []
    if _takes_labels(table, settings, label_columns):
        named = _label_columns(table, label_columns, settings)
    frame = _frame(table, shape, named, None, left_out)
    corpus = Corpus(path.name, {"test": frame}, shape, named, left_out=left_out)
    if not multi_label:
        return corpus
    # Even if no row here has two labels.
    return _with_label_sets(
        corpus, labels.separator_of(frame["label"], settings.label_separator) or "|"
    )


def _takes_labels(table: Table, settings: DataSettings, trained_on: Sequence[str] = ()) -> bool:
    is_there = settings.label_column or columns.usual_label_columns(table, trained_on)
    return settings.labels == "required" or (settings.labels == "optional" and bool(is_there))


def _table(path: Path, settings: DataSettings) -> Table:
    if not (table := read_table(path, settings)).rows:
        raise SacinError(f"{path} has no rows")
    return table


def _label_columns(table: Table, trained_on: Sequence[str], settings: DataSettings) -> list[str]:
    usual = columns.usual_label_columns(table, trained_on)
    if settings.label_column is None and len(usual) in (1, len(trained_on)) and usual:
        return usual
    return columns.label_columns(table, settings.label_column)


def _from_file(path: Path, settings: DataSettings) -> Corpus:
    table, named, left_out = _table(path, settings), [], Counter[str]()
    if _takes_labels(table, settings):
        named = columns.label_columns(table, settings.label_column)
    shape = columns.text_shape(table, settings, named or columns.usual_label_columns(table))
    frame = _frame(table, shape, named, settings.group_column, left_out)
    return Corpus(path.resolve().name, {"train": frame}, shape, named, left_out=left_out)


def _from_catalog(name: str, entry: Entry, settings: DataSettings) -> Corpus:
    reading = DataSettings(encoding=entry.encoding, column_names=entry.column_names)
    parts, shape, named = {}, Shape(entry.text_columns), [entry.label_column]
    for part, source in entry.files.items():
        path = locate(source, entry.folder, settings.mirror)
        table = read_table(path, reading, within=source.tar_folder)
        frame = _frame(table, shape, named, None, Counter())
        if entry.labels:
            frame = frame.assign(label=frame["label"].map(entry.labels)).dropna(subset="label")
        for pattern, replacement in entry.replace.items():
            frame["text"] = [re.sub(pattern, replacement, text).strip() for text in frame["text"]]
        parts[str(part)] = frame.assign(label="") if settings.labels == "ignored" else frame
    named = [] if settings.labels == "ignored" else named
    return Corpus(name, parts, shape, named, False, entry.credit, entry.selection_rows_from_dev)


def _texts(table: Table, shape: Shape) -> pd.DataFrame:
    texts = list(map(columns.text_getter(table, shape), table.rows))
    roles = ["text", "text_pair"][: 1 + shape.is_pair]
    return pd.DataFrame(texts, columns=roles, dtype="str").map(str.strip)


def _frame(
    table: Table, shape: Shape, named: list[str], group: str | None, left_out: Counter[str]
) -> pd.DataFrame:
    filled = [row for row in table.rows if any(map(str.strip, row))]
    # As in files joined end to end, where each but the first may bring its byte order mark.
    rows = [
        r for r in filled if [c.strip("\ufeff ") for c in r] != table.names or not table.has_header
    ]
    left_out["the header again"] += len(filled) - len(rows)
    table = replace(table, rows=rows)
    frame = _texts(table, shape)
    cells = {name: [cell.strip() for cell in table.column(name)] for name in named}
    one = next(iter(cells.values()), [""] * len(rows))
    frame["label"] = pd.array(labels.marked_cells(cells) if len(cells) > 1 else one, dtype="str")
    if group is not None:
        column = table.column(columns.named_column(table, group, "data.group_column"))
        frame["group"] = pd.array([cell.strip() for cell in column], dtype="str")
    return frame


def _with_label_sets(corpus: Corpus, setting: str) -> Corpus:
    cells = pd.concat(frame["label"] for frame in corpus.parts.values()).unique()
    if (separator := labels.separator_of(cells, setting)) is None:
        return corpus
    for frame in corpus.parts.values():
        frame["label"] = pd.array(labels.split_cells(frame["label"], separator), dtype="str")
    return replace(corpus, multi_label=True)
