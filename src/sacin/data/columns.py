"""Which columns hold the text and the label. Names match in any letter case."""

from collections.abc import Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

from sacin.data.tables import Table
from sacin.errors import SacinError

_LABEL_NAMES = ("label", "labels", "class", "category", "target", "intent", "sentiment")
_TEXT_NAMES = ("text", "sentence", "review", "content", "message", "comment", "body", "text_a")
_PAIR_NAMES = (("text_a", "text_b"), ("sentence1", "sentence2"), ("premise", "hypothesis"))
_HEADER_NAMES = ("id", *_LABEL_NAMES, *_TEXT_NAMES, *(pair[0] for pair in _PAIR_NAMES))


def named_column(table: Table, name: str, setting: str) -> str:
    matches = [n for n in table.names if n == name] or _matches(table, [name])
    if len(matches) != 1:
        raise _unclear(table, f"has {len(matches) or 'no'} columns named '{name}'", setting)
    return matches[0]


def label_column(table: Table, name: str | None) -> str:
    if name is not None:
        return named_column(table, name, "data.label_column")
    matches = _matches(table, _LABEL_NAMES[:1]) or _matches(table, _LABEL_NAMES)
    if len(matches) != 1:
        raise _unclear(table, "has no column that is plainly the label", "data.label_column")
    return matches[0]


def has_label_column(table: Table) -> bool:
    return bool(_matches(table, _LABEL_NAMES))


def text_columns(table: Table, names: Sequence[str] | None, label: str | None = None) -> list[str]:
    """One column, or two for pairs."""
    if names is not None:
        if label in (columns := [named_column(table, n, "data.text_columns") for n in names]):
            raise _unclear(table, f"cannot have '{label}' as text and label", "data.text_columns")
        return columns
    for pair in _PAIR_NAMES:
        if all(_matches(table, [name]) for name in pair):
            return text_columns(table, pair, label)
    others = [name for name in table.names if name not in ("", label) and _has_words(table, name)]
    matches = _matches(table, _TEXT_NAMES[:1]) or _matches(table, _TEXT_NAMES) or others
    if len(matches) != 1:
        raise _unclear(table, "has no column that is plainly the text", "data.text_columns")
    return matches


def texts_to_predict(
    table: Table, names: Sequence[str] | None, trained_on: Sequence[str]
) -> Iterator[Any]:
    """A string or a pair for each row: from `names`, the training columns, or the plain choice."""
    if not table.rows:
        return iter(())
    if names is None and all(_matches(table, [name]) for name in trained_on):
        names = trained_on
    if names is None and not _matches(table, _HEADER_NAMES):
        # Its first line may be a text, and skipping that would shift every answer by a row.
        raise _unclear(table, "has no header that is plainly one", "data.text_columns")
    columns = [table.names.index(name) for name in text_columns(table, names)]
    if len(columns) != len(trained_on):
        wanted = f"{len(trained_on)} text column(s), as {', '.join(trained_on)} in training"
        raise _unclear(table, f"must give this model {wanted}", "data.text_columns")
    return map(itemgetter(*columns), chain(table.rows, table.unread))


def _has_words(table: Table, name: str) -> bool:
    """Tells prose from ids, numbers and dates: it has spaces, or a script that needs none."""
    cells = table.column(name)[:200]
    wordy = (any(map(str.isalpha, c)) and (" " in c.strip() or not c.isascii()) for c in cells)
    return sum(wordy) > len(cells) / 2


def _matches(table: Table, names: Sequence[str]) -> list[str]:
    wanted = {name.casefold() for name in names}
    return [name for name in table.names if name.casefold() in wanted]


def _unclear(table: Table, problem: str, setting: str) -> SacinError:
    names = ", ".join(repr(name[:40]) for name in table.names[:20])
    return SacinError(
        f"{table.source} {problem}. Its columns are {names}. Set {setting}, "
        "or data.column_names if the file has no header"
    )
