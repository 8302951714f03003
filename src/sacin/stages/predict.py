"""`sacin predict`: from a file or a pipe to a row of output for each row of input."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from queue import Queue
from typing import IO, Any

from tqdm import tqdm

from sacin.config import Settings
from sacin.data.columns import rows_and_texts, shape_for_model
from sacin.data.grids import Table
from sacin.data.outputs import FORMATS, Windows, write_rows
from sacin.data.sources import STANDARD_INPUT
from sacin.data.tables import read_table
from sacin.errors import SacinError
from sacin.files import staged
from sacin.runtime.classifier import Classifier, growing_windows, load_to_serve
from sacin.runtime.predictions import FIELDS
from sacin.storage import is_remote, local_copy

log = logging.getLogger(__name__)

_ROWS_TO_FIND_COLUMNS = 1000
_WAITING_ROWS = 4096
_UNWRITTEN = (".xlsx", ".xls", ".ods", ".gz", ".bz2", ".xz", ".zip")

Row = tuple[list[str], Any]  # its cells, and its text or pair


@dataclass(frozen=True)
class Request:
    model: str
    input: str
    output: Path | None
    format: str | None
    point: str | None
    keep: bool
    explain: bool


def predict_file(request: Request, settings: Settings) -> None:
    """Answer each row as it is read. A file appears only once it is whole."""
    source, output = local_copy(request.input), request.output
    kind = _output_format(request, source)
    classifier = load_to_serve(request.model, settings)
    classifier.point_name(request.point)
    columns = classifier.manifest.shape.columns
    table = read_table(source, settings.data, _ROWS_TO_FIND_COLUMNS, known=columns)
    fields: dict[str, Any] = FIELDS | ({"steps": list[dict]} if request.explain else {})
    fields["label"] = classifier.manifest.task.label_type
    kept = _kept_names(table.names if request.keep else [], fields)
    windows = _answers(classifier, table, kept, request, settings, is_pipe=not source.is_file())
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdout.buffer
        if output is not None:
            if output.is_file() or not output.exists():  # a pipe or a device cannot be replaced
                output = stack.enter_context(staged(output.resolve()))
            file = stack.enter_context(output.open("wb"))
        shown = _with_progress(windows, visible=sys.stderr.isatty() and not file.isatty())
        write_rows(shown, dict.fromkeys(kept, str) | fields, kind, file)


def _output_format(request: Request, source: Path) -> str:
    """Choose the format to write, and refuse an output that cannot or must not be written."""
    if (output := request.output) is None:
        return request.format or "jsonl"
    if is_remote(output):
        raise SacinError("-o takes a local file; the scoring pipeline writes to S3")
    if output.is_file() and _is_part_of(output, source):
        raise SacinError(f"-o would overwrite the input, {output}")
    if (ending := output.suffix.lower()) in _UNWRITTEN:
        raise SacinError(f"-o writes {', '.join(FORMATS)}, and not {ending}")
    return request.format or (ending[1:] if ending[1:] in FORMATS else "jsonl")


def _is_part_of(file: Path, source: Path) -> bool:
    """Tell whether a file is the input, by any name or as standard input, or lies in its folder."""
    if source == STANDARD_INPUT:
        return os.path.samestat(file.stat(), os.fstat(0))
    return source.exists() and any(map(source.samefile, [file, *file.resolve().parents]))


def _kept_names(names: list[str], fields: dict[str, Any]) -> list[str]:
    """Rename the input's columns where they would clash with the answer's, or with each other."""
    kept: list[str] = []
    for name in names:
        while name in fields or name in kept:
            name = f"input_{name}"
        kept.append(name)
    return kept


def _answers(
    classifier: Classifier,
    table: Table,
    kept: list[str],
    request: Request,
    settings: Settings,
    is_pipe: bool,
) -> Windows:
    """Predict the table's rows in windows, and give each window's output rows."""
    if not table.rows:
        return ()
    shape = shape_for_model(table, settings.data.text_columns, classifier.manifest.shape)
    rows = _counting_empty_texts(rows_and_texts(table, shape))

    def answered(window: list[Row]) -> list[dict[str, Any]]:
        texts = [text for _, text in window]
        predictions = classifier.predict(texts, request.point, explain=request.explain)
        pairs = zip(window, predictions, strict=True)
        return [dict(zip(kept, cells, strict=False), **p.row()) for (cells, _), p in pairs]

    return map(answered, _as_they_arrive(rows) if is_pipe else growing_windows(rows))


def _counting_empty_texts(rows: Iterator[Row]) -> Iterator[Row]:
    empty = 0
    for row in rows:
        empty += row[1] in ("", ("", ""))
        yield row
    if empty:
        log.warning("%d rows have no text, so their answers mean nothing", empty)


def _as_they_arrive(rows: Iterator[Row]) -> Iterator[list[Row]]:
    """Give whatever rows are waiting, so that a slow writer's are not held for a full window."""
    waiting: Queue[Row | Exception | None] = Queue(_WAITING_ROWS)

    def read() -> None:
        try:
            for row in rows:
                waiting.put(row)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    most = 1
    while True:
        items = [waiting.get()]
        items += [waiting.get() for _ in range(min(waiting.qsize(), most - 1))]
        if window := [item for item in items if isinstance(item, tuple)]:
            yield window
        if isinstance(items[-1], Exception):
            raise items[-1]
        if items[-1] is None:
            return
        most = min(4 * most, _WAITING_ROWS)


def _with_progress(windows: Windows, visible: bool) -> Windows:
    with tqdm(desc="predicting", unit=" texts", disable=not visible) as bar:
        for window in windows:
            yield window
            bar.update(len(window))
