"""Hugging Face data sets: on the hub, in a folder of Parquet or Arrow files, and their classes."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sacin.data.grids import Rows, Table
from sacin.data.records import rows_of
from sacin.data.sources import check_size, is_hidden
from sacin.errors import SacinError, require_extra

log = logging.getLogger(__name__)

# A bare OWNER/NAME could be a mistyped path, which must not be sent anywhere.
HUB = "hf://datasets/"
_ON_HUB = re.compile(rf"({HUB}[\w.-]+/[\w.-]+)(?:@([^/]+))?(?:/([^/]+))?")


def is_on_hub(address: str | Path) -> bool:
    return Path(address).parts[:2] == Path(HUB).parts


def is_data_set(path: Path) -> bool:
    """Tell a hub address, or a folder with Parquet or Arrow files, from any other path."""
    files = (file for file in path.rglob("*") if file.suffix in (".parquet", ".arrow"))
    return is_on_hub(path) or any(not is_hidden(f.relative_to(path).as_posix()) for f in files)


def address_of(path: Path) -> str:
    """A path keeps only one of the scheme's slashes."""
    return HUB + "/".join(path.parts[2:]) if is_on_hub(path) else str(path)


def load_splits(path: Path) -> dict[str, Any]:
    """Give each split by its name. Rows are streamed, so no copy of them is left in a cache."""
    require_extra("train", "A Hugging Face data set")
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # it would report each load, even a local one
    datasets.disable_progress_bars()
    if is_on_hub(path):
        if not (match := _ON_HUB.fullmatch(address_of(path))):
            raise SacinError(f"give it as {HUB}OWNER/NAME, and perhaps @REVISION and /SUBSET")
        name, revision, subset = match.groups()
        return datasets.load_dataset(name, subset, revision=revision, streaming=True)
    if (path / "dataset_dict.json").exists():
        return datasets.load_from_disk(str(path))
    if (path / "state.json").exists():
        return {"train": datasets.load_from_disk(str(path))}
    # Absolute, since a folder named csv or text would be taken for the library's own reader.
    return datasets.load_dataset(str(path.resolve()), streaming=True)


def split_to_score(path: Path) -> Any:
    """The split to predict, score or calibrate on: the only one, or else `test`."""
    splits = load_splits(path)
    name = next(iter(splits)) if len(splits) == 1 else "test"
    if name not in splits:
        raise SacinError(f"it has no test split, but {', '.join(splits)}: give one of its files")
    log.info("reading the split %s", name)
    return splits[name]


def parse_split(split: Any, first_rows: int | None = None) -> Rows:
    """Read Arrow's own values, so that no image or sound is decoded."""

    def records() -> Iterator[dict[str, Any]]:
        size = rows = 0
        for batch in split.with_format("arrow").iter(4096):
            if first_rows is None:
                check_size(size := size + batch.nbytes, rows := rows + len(batch))
            yield from batch.to_pylist()

    return rows_of(records(), first_rows)


def read_split(split: Any, path: Path) -> tuple[Table, dict[str, list[str]]]:
    """Give a split's rows, and the names of its classes by column."""
    if not (table := Table.of(address_of(path), parse_split(split))).rows:
        raise SacinError("a split has no rows")
    return table, _class_names(split.features.to_dict().items() if split.features else ())


def class_names_of_file(path: Path) -> dict[str, list[str]]:
    """What the `datasets` library has noted in a Parquet file."""
    if path.suffix.lower() != ".parquet":
        return {}
    import pyarrow.parquet

    noted = (pyarrow.parquet.read_schema(path).metadata or {}).get(b"huggingface", "{}")
    return _class_names(json.loads(noted).get("info", {}).get("features", {}).items())


def _class_names(features: Iterable[tuple[str, Any]]) -> dict[str, list[str]]:
    """The names of each column of `ClassLabel`, or of lists of it."""
    found = {}
    for column, feature in features:
        item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(item, dict) and item.get("_type") == "ClassLabel":
            found[column] = item["names"]
    return found
