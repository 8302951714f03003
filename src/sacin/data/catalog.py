"""The public data sets that `catalog.yaml` describes."""

from functools import cache
from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel


class Source(BaseModel, frozen=True, extra="forbid"):
    mirror: str
    hub: tuple[str, str, str] | None = None
    url: str | None = None
    wheel: tuple[str, str] | None = None
    sha256: str | None = None
    tar_folder: str | None = None  # holds a folder for each class, and a file for each text


class Entry(BaseModel, frozen=True, extra="forbid"):
    credit: str
    files: dict[Literal["train", "dev", "test"], Source]
    folder: str
    encoding: str = "utf-8-sig"
    column_names: list[str] | None = None
    text_columns: list[str] = ["text"]
    label_column: str = "label"
    labels: dict[str, str] | None = None
    replace: dict[str, str] = {}
    selection_rows_from_dev: int = 0


@cache
def catalog() -> dict[str, Entry]:
    entries = yaml.safe_load(Path(__file__).with_name("catalog.yaml").read_bytes())
    return {name: Entry(**{"folder": name, **fields}) for name, fields in entries.items()}
