"""Labelling a large data set in S3 in parallel shards.

Each piece of the input has one output object with a fixed name, so a retry replaces and never adds.
"""

import json
import math
import shutil
import tempfile
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, PositiveInt

from sacin import storage
from sacin.config import S3Address, Settings
from sacin.data.columns import named_column, rows_and_texts, shape_for_model
from sacin.data.tables import read_table
from sacin.errors import SacinError
from sacin.files import write_json
from sacin.runtime.addresses import fetch_registered, is_registered
from sacin.runtime.classifier import load_as_configured


class Job(BaseModel, frozen=True):
    model: str
    input: S3Address  # an object, or a folder of them
    output: S3Address  # an empty folder
    shards: PositiveInt = 4
    id_column: str = "id"
    point: str | None = None


class Piece(BaseModel, frozen=True):
    """Slice `index` of `slices` equal ones, of the rows of one object."""

    source: str
    etag: str
    index: int
    slices: int
    name: str


class Plan(BaseModel, frozen=True):
    job: Job  # with an alias replaced by its version
    pieces: list[Piece]


def plan(job: Job, model: Path, settings: Settings) -> Plan:
    """Fix the input's objects, and copy the model to `model`, which every shard then uses."""
    if storage.listing(job.output):
        raise SacinError(f"{job.output} is not empty, and old parts would mix with the new")
    objects = {
        storage.join(job.input, name).rstrip("/"): etag
        for name, etag in storage.listing(job.input).items()
        if not PurePosixPath(name).name.startswith(("_", "."))  # such as Spark's _SUCCESS
    }
    if not objects:
        raise SacinError(f"there is nothing at {job.input}")
    if is_registered(job.model):
        folder, pinned = fetch_registered(job.model)
    else:
        folder, pinned = storage.local_copy(job.model), job.model
    load_as_configured(folder, settings).predict([], job.point)  # fail here, not in every shard
    shutil.copytree(folder, model)

    slices = math.ceil(job.shards / len(objects))
    cuts = [(source, etag, index) for source, etag in objects.items() for index in range(slices)]
    pieces = [
        Piece(source=source, etag=etag, index=index, slices=slices, name=f"part-{number:05}.jsonl")
        for number, (source, etag, index) in enumerate(cuts)
    ]
    return Plan(job=job.model_copy(update={"model": pinned}), pieces=pieces)


def score_shard(work: Plan, shard: int, model: Path, settings: Settings) -> None:
    """Label this shard's pieces, and upload a part for each."""
    job, data, classifier = work.job, settings.data, load_as_configured(model, settings)
    for piece in work.pieces[shard :: job.shards]:
        with tempfile.TemporaryDirectory() as scratch:
            source, part = (
                Path(scratch, "in", PurePosixPath(piece.source).name),
                Path(scratch, "part"),
            )
            storage.download(piece.source, source)
            if storage.listing(piece.source) != {"": piece.etag}:
                raise SacinError(f"{piece.source} changed during the run")
            table, texts = read_table(source, data, known=classifier.manifest.shape.columns), []
            if table.rows:
                shape = shape_for_model(table, data.text_columns, classifier.manifest.shape)
                texts = [text for _, text in rows_and_texts(table, shape)]
            ids = table.column(named_column(table, job.id_column, "--id-column")) if texts else []
            rows = slice(*(len(ids) * n // piece.slices for n in (piece.index, piece.index + 1)))
            with part.open("w") as file:
                predictions = classifier.stream(texts[rows], job.point)
                for row_id, prediction in zip(ids[rows], predictions, strict=True):
                    file.write(json.dumps({"id": row_id, **prediction.row()}) + "\n")
            storage.upload(part, storage.join(job.output, piece.name))


def finish(work: Plan, receipt: Path) -> None:
    """Write `_SUCCESS` beside the parts, once all are there."""
    parts = [piece.name for piece in work.pieces]
    if missing := set(parts) - set(storage.listing(work.job.output)):
        raise SacinError(f"{work.job.output} lacks {', '.join(sorted(missing))}")
    write_json(receipt, work.job.model_dump() | {"parts": parts})
    storage.upload(receipt, storage.join(work.job.output, "_SUCCESS"))
