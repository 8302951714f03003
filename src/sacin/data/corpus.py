"""Labelled rows as read from a catalog entry or a user's files, before any split is cut."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from sacin.config import DataSettings
from sacin.data import columns
from sacin.data.catalog import Entry, catalog
from sacin.data.download import locate
from sacin.data.tables import Table, read_class_folders, read_table
from sacin.errors import SacinError
from sacin.storage import local_copy


@dataclass(frozen=True)
class Corpus:
    """`parts` has train, and perhaps dev and test.

    Each has the columns text, text_pair (for pairs), label and group (if one is set).
    """

    name: str
    parts: dict[str, pd.DataFrame]
    text_columns: list[str]
    label_column: str
    credit: str | None = None
    selection_rows_from_dev: int = 0
    unlabelled: pd.DataFrame | None = None


def read_corpus(data: str, test: str | None, settings: DataSettings) -> Corpus:
    """`data` is a catalog name or a file. `test` takes the place of any other test split."""
    if data in catalog():
        corpus = _from_catalog(data, catalog()[data], settings)
    elif (path := local_copy(data)).is_file():
        corpus = _from_file(path, settings)
    else:
        raise SacinError(f"'{data}' is neither a file nor in the catalog ({', '.join(catalog())})")
    if test is not None:
        table = read_table(local_copy(test), settings.encoding, settings.column_names)
        corpus.parts["test"] = _frame(table, corpus.text_columns, corpus.label_column, None)
    if settings.unlabelled is not None:
        # `data.column_names` describe the labelled file, and not this one.
        table = read_table(local_copy(settings.unlabelled), settings.encoding, None)
        return replace(corpus, unlabelled=_texts(table, None, corpus.text_columns))
    return corpus


def read_rows(path: Path, trained_on: list[str], settings: DataSettings) -> pd.DataFrame:
    """Texts, as for predicting, and their labels if the file has a column that is plainly those."""
    table = read_table(path, settings.encoding, settings.column_names)
    frame = _texts(table, settings.text_columns, trained_on)
    if settings.label_column or columns.has_label_column(table):
        label = columns.label_column(table, settings.label_column)
        frame["label"] = [cell.strip() for cell in table.column(label)]
    return frame


def _texts(table: Table, names: list[str] | None, trained_on: list[str]) -> pd.DataFrame:
    if not (texts := list(columns.texts_to_predict(table, names, trained_on))):
        raise SacinError(f"{table.source} has no rows")
    roles = ["text", "text_pair"][: len(trained_on)]
    return pd.DataFrame(texts, columns=roles, dtype="str").map(str.strip)


def _from_file(path: Path, settings: DataSettings) -> Corpus:
    table = read_table(path, settings.encoding, settings.column_names)
    if not table.rows:
        raise SacinError(f"{path} has no rows")
    label = columns.label_column(table, settings.label_column)
    texts = columns.text_columns(table, settings.text_columns, label)
    frame = _frame(table, texts, label, settings.group_column)
    return Corpus(path.name, {"train": frame}, texts, label)


def _from_catalog(name: str, entry: Entry, settings: DataSettings) -> Corpus:
    parts = {}
    for part, source in entry.files.items():
        path = locate(source, entry.folder, settings.mirror)
        if source.tar_folder:
            table = read_class_folders(path, source.tar_folder, entry.encoding)
        else:
            table = read_table(path, entry.encoding, entry.column_names)
        frame = _frame(table, entry.text_columns, entry.label_column, None)
        if entry.labels:
            frame = frame.assign(label=frame["label"].map(entry.labels)).dropna(subset="label")
        for pattern, replacement in entry.replace.items():
            frame["text"] = [re.sub(pattern, replacement, text).strip() for text in frame["text"]]
        parts[str(part)] = frame
    return Corpus(
        name,
        parts,
        entry.text_columns,
        entry.label_column,
        entry.credit,
        entry.selection_rows_from_dev,
    )


def _frame(table: Table, texts: list[str], label: str, group: str | None) -> pd.DataFrame:
    sources = dict(zip(("text", "text_pair"), columns.text_columns(table, texts), strict=False))
    sources["label"] = columns.label_column(table, label)
    if group is not None:
        sources["group"] = columns.named_column(table, group, "data.group_column")
    cells = {role: [cell.strip() for cell in table.column(name)] for role, name in sources.items()}
    frame = pd.DataFrame(cells, dtype="str")
    is_blank = frame.eq("").all(axis=1)
    repeats_header = frame.eq(pd.Series(sources)).all(axis=1)  # files joined end to end
    return frame[~is_blank & ~repeats_header].reset_index(drop=True)
