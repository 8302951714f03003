"""Running a stage for one entry of `datasets`, as `dvc.yaml` does."""

import os
from pathlib import Path
from typing import Any

from sacin.config import Settings
from sacin.data.catalog import catalog
from sacin.errors import SacinError
from sacin.params import changed
from sacin.runtime.addresses import LOCAL_STORE
from sacin.stages.graph import run_stage
from sacin.stages.identify import write_identities
from sacin.storage import is_remote

_WATCHED = Path("data")


def run_for_entry(name: str, entry: str, settings: Settings) -> Path:
    """Run one stage of `dvc.yaml`, and return the folder of the entry's outputs."""
    folder = Path("out") / entry
    if name == "identify":
        write_identities(entry, folder / "identity", settings)
        return folder
    arguments: dict[str, dict[str, Any]] = {
        "ingest": {"data": source_of(entry) if name == "ingest" else None, "test": None},
        # `dvc exp run --temp` works in a copy that it deletes; DVC_ROOT is the real checkout.
        "publish": {"store": Path(os.environ.get("DVC_ROOT", ".")) / LOCAL_STORE},
    }
    if name == "ingest" and (unlabelled := settings.data.unlabelled):
        settings = changed(settings, {"data.unlabelled": source_of(unlabelled, "data.unlabelled")})
    run_stage(name, folder, settings, **arguments.get(name, {}))
    return folder


def source_of(entry: str, setting: str = "datasets") -> str:
    """Find an entry in the catalog or in `data/`. DVC would miss a change to any other file."""
    if entry in catalog():
        return entry
    if is_remote(entry):
        raise SacinError(
            f"DVC would not notice a change to {entry}. Run `dvc import-url {entry} {_WATCHED}/`, "
            f"and give the file's name in {setting}"
        )
    relative = Path(entry)
    if not relative.is_absolute() and ".." not in relative.parts:
        for path in (_WATCHED / relative, relative):
            if path.is_relative_to(_WATCHED) and path.exists() and path != _WATCHED:
                return str(path)
    raise SacinError(
        f"'{entry}' in {setting} is neither a file in the folder {_WATCHED}/, where DVC notices "
        f"changes, nor in the catalog ({', '.join(catalog())})"
    )
