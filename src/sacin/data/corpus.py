"""Rows as read from a catalog entry or a user's data, before any split is cut."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import pandas as pd

from sacin.config import DataSettings
from sacin.data import columns, huggingface, labels
from sacin.data.catalog import Entry, catalog
from sacin.data.download import locate
from sacin.data.folders import parse_class_folders
from sacin.data.grids import Table
from sacin.data.sources import explained
from sacin.data.tables import read_table
from sacin.errors import SacinError
from sacin.shape import Shape
from sacin.storage import local_copy
from sacin.task import SINGLE_LABEL, Task

log = logging.getLogger(__name__)

_PARTS = {"train": "train", "validation": "dev", "valid": "dev", "dev": "dev", "test": "test"}
_PRODIGY_ANSWERS = {"accept", "reject", "ignore"}

ClassNames = dict[str, list[str]]  # of each column that holds class numbers


@dataclass(frozen=True)
class Corpus:
    """`parts` has train, and perhaps dev and test.

    Each has the columns text, text_pair (for pairs), label and group (if one is set).
    """

    name: str
    parts: dict[str, pd.DataFrame]
    shape: Shape
    label_columns: list[str]  # with none, every label is empty
    task: Task = SINGLE_LABEL
    credit: str | None = None
    selection_rows_from_dev: int = 0
    unlabelled: pd.DataFrame | None = None
    left_out: Counter[str] = field(default_factory=Counter)
    declared_labels: Sequence[str] = ()  # in their order, if the data lists its classes


def read_corpus(data: str, test: str | None, settings: DataSettings) -> Corpus:
    """Read a catalog name, a path or a hub address. `test` replaces any other test split."""
    if data in catalog():
        corpus = _from_catalog(data, catalog()[data], settings)
    elif (path := local_copy(data)).exists() or huggingface.is_on_hub(path):
        corpus = _from_path(path, settings)
    else:
        raise SacinError(
            f"'{data}' is neither a file nor in the catalog ({', '.join(catalog())}). "
            f"Give a data set on the Hugging Face hub as {huggingface.HUB}OWNER/NAME"
        )
    if test is not None:
        table, class_names = _table(local_copy(test), settings, corpus.shape.columns)
        given = None if table.has_header else settings.text_columns
        shape = columns.shape_for_model(table, given, corpus.shape)
        named = corpus.label_columns
        named = named and columns.label_columns(table, settings.label_column, named)
        corpus.parts["test"] = _frame(table, shape, named, class_names, corpus.left_out)
    if settings.unlabelled is not None:
        corpus = replace(
            corpus, unlabelled=_unlabelled(settings.unlabelled, corpus.shape, settings)
        )
    return _with_meanings(corpus, settings)


def _unlabelled(address: str, shape: Shape, settings: DataSettings) -> pd.DataFrame:
    """Read `data.unlabelled`. The settings, but for the encoding, describe the labelled file."""
    path = local_copy(address)
    try:
        table, _ = _table(path, DataSettings(encoding=settings.encoding), shape.columns)
        return _texts(table, columns.shape_for_model(table, None, shape))
    except SacinError as error:
        raise SacinError(
            f"{error}. Of such settings, only data.encoding applies to data.unlabelled: save it as "
            "a text on each line, or as one table with the training file's column names"
        ) from None


def read_rows(
    path: Path,
    shape: Shape,
    label_columns: list[str],
    task: Task,
    settings: DataSettings,
    model_labels: Sequence[str] = (),
) -> Corpus:
    """Read new rows, as the part `test`, for a model that was trained on such columns."""
    table, class_names = _table(path, settings, shape.columns)
    shape, named = columns.shape_for_model(table, settings.text_columns, shape), []
    if _takes_labels(table, settings, label_columns):
        named = columns.label_columns(table, settings.label_column, label_columns)
    if model_labels:  # a model can have learnt the class numbers, and not their names
        class_names = {c: names for c, names in class_names.items() if {*names} & {*model_labels}}
    left_out = Counter[str]()
    frame = _frame(table, shape, named, class_names, left_out)
    log.info("label: %s", ", ".join(named) or "none")
    for reason, rows in (+left_out).items():
        log.info("%d rows left out: %s", rows, reason)
    corpus = Corpus(path.name, {"test": frame}, shape, named, left_out=left_out)
    return _with_meanings(corpus, settings, task, model_labels)


def _takes_labels(table: Table, settings: DataSettings, trained_on: Sequence[str] = ()) -> bool:
    is_there = settings.label_column or columns.usual_label_columns(table, trained_on)
    return settings.labels == "required" or (settings.labels == "optional" and bool(is_there))


def _table(
    path: Path, settings: DataSettings, known: Sequence[str] = ()
) -> tuple[Table, ClassNames]:
    """Read a file, or the test split of a Hugging Face data set."""
    if huggingface.is_data_set(path):
        with explained(huggingface.address_of(path)):
            return huggingface.read_split(huggingface.split_to_score(path), path)
    if not (table := read_table(path, settings, known=known)).rows:
        raise SacinError(f"{path} has no rows")
    with explained(path):
        return table, huggingface.class_names_of_file(path)


def _tables(path: Path, settings: DataSettings) -> dict[str, tuple[Table, ClassNames]]:
    """Read a file as the part `train`, or each split of a Hugging Face data set as its part."""
    if not huggingface.is_data_set(path):
        return {"train": _table(path, settings)}
    with explained(huggingface.address_of(path)):
        splits = huggingface.load_splits(path)
        parts = {_PARTS.get(name) if len(splits) > 1 else "train": name for name in splits}
        if "train" not in parts:
            raise SacinError(f"it has no train split, but {', '.join(splits)}")
        used = {part: parts[part] for part in ("train", "dev", "test") if part in parts}
        for name in sorted(splits.keys() - used.values()):
            log.warning("the split %s is left out: it is not train, validation or test", name)
        return {part: huggingface.read_split(splits[name], path) for part, name in used.items()}


def _from_path(path: Path, settings: DataSettings) -> Corpus:
    """Read a user's file or Hugging Face data set, and find its text and label columns."""
    tables, named, left_out = _tables(path, settings), [], Counter[str]()
    train, declared = tables["train"]
    if _takes_labels(train, settings):
        is_declared = len(declared) == 1 and not columns.usual_label_columns(train)
        classes = list(declared) if is_declared else []
        named = columns.label_columns(train, settings.label_column, classes)
    shape = columns.text_shape(train, settings, named or columns.usual_label_columns(train))
    parts = {}
    for part, (table, class_names) in tables.items():
        group = settings.group_column if part == "train" else None
        frame = _frame(table, shape, named, class_names, left_out, group, part == "train")
        if named and part != "train" and frame["label"].eq("").all():  # as in GLUE
            log.warning("the %d rows of the %s split are left out: no labels", len(frame), part)
        else:
            parts[part] = frame
    order = declared.get(named[0], []) if len(named) == 1 else labels.in_order(named)
    return Corpus(
        path.resolve().name, parts, shape, named, left_out=left_out, declared_labels=order
    )


def _from_catalog(name: str, entry: Entry, settings: DataSettings) -> Corpus:
    """Read a catalog entry, from the mirror or a download, and clean it as the entry says."""
    reading = DataSettings(encoding=entry.encoding, column_names=entry.column_names)
    parts, shape, named = {}, Shape(entry.text_columns), [entry.label_column]
    for part, source in entry.files.items():
        path = locate(source, entry.folder, settings.mirror)
        if source.tar_folder is None:
            table = read_table(path, reading)
        else:
            with explained(path):
                table = Table.of(path, parse_class_folders(path, entry.encoding, source.tar_folder))
        frame = _frame(table, shape, named, {}, Counter())
        if entry.labels:
            frame = frame.assign(label=frame["label"].map(entry.labels)).dropna(subset="label")
        for pattern, replacement in entry.replace.items():
            frame["text"] = [re.sub(pattern, replacement, text).strip() for text in frame["text"]]
        parts[str(part)] = frame.assign(label="") if settings.labels == "ignored" else frame
    named = [] if settings.labels == "ignored" else named
    return Corpus(
        name, parts, shape, named, SINGLE_LABEL, entry.credit, entry.selection_rows_from_dev
    )


def _texts(table: Table, shape: Shape, may_lack_text: bool = False) -> pd.DataFrame:
    texts = [text for _, text in columns.rows_and_texts(table, shape, may_lack_text)]
    roles = ["text", "text_pair"][: 1 + shape.is_pair]
    return pd.DataFrame(texts, columns=roles, dtype="str").map(str.strip)


def _frame(
    table: Table,
    shape: Shape,
    named: list[str],
    class_names: ClassNames,
    left_out: Counter[str],
    group: str | None = None,
    may_lack_text: bool = False,
) -> pd.DataFrame:
    """Give the texts and labels of the rows that are data, and count the other rows."""
    reasons = _reasons_to_leave_out(table, named)
    left_out.update(filter(None, reasons))
    is_data = [not reason for reason in reasons]
    frame = _texts(table, shape, may_lack_text)[is_data].reset_index(drop=True)

    def cells(column: str, setting: str = "data.label_column") -> list[str]:
        written = compress(table.column(columns.named_column(table, column, setting)), is_data)
        return [cell.strip() for cell in written]

    if len(named) > 1:
        label_cells = labels.cells_of_columns({column: cells(column) for column in named})
    elif named and named[0] in class_names:
        label_cells = labels.with_class_names(cells(named[0]), class_names[named[0]])
    else:
        label_cells = cells(named[0]) if named else [""] * len(frame)
    frame["label"] = pd.array(label_cells, dtype="str")
    if group is not None:
        frame["group"] = pd.array(cells(group, "data.group_column"), dtype="str")
    return frame


def _reasons_to_leave_out(table: Table, named: list[str]) -> list[str | None]:
    """Give, for each row, why it is no example, or None."""
    answers = table.column("answer") if named and "answer" in {*table.names} - {*named} else []
    if not answers or not set(answers) <= _PRODIGY_ANSWERS | {""}:
        answers = [""] * len(table.rows)
    header = table.names if table.has_header and table.names[1:] else None

    def reason(row: list[str], answer: str) -> str | None:
        # In files that were joined end to end, each can bring its byte order mark.
        cells = [cell.strip().removeprefix("\ufeff") for cell in row]
        if not any(cells):
            return "an empty row"
        if cells == header:
            return "the header again"
        return None if answer in ("accept", "") else "its answer is reject or ignore"

    return list(map(reason, table.rows, answers))


def _with_meanings(
    corpus: Corpus,
    settings: DataSettings,
    task: Task | None = None,
    model_labels: Sequence[str] = (),
) -> Corpus:
    """Split the cells that hold several labels, and spell each class one way."""
    cells = Counter(pd.concat(frame["label"] for frame in corpus.parts.values()).tolist())
    meaning, task = labels.meanings(cells, settings.label_separator, task, model_labels)
    for frame in corpus.parts.values():
        frame["label"] = pd.array([meaning[cell] for cell in frame["label"].tolist()], dtype="str")
    return replace(corpus, task=task)
