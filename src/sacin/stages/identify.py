"""Write down what DVC cannot watch, so that it runs exactly the stages that a change affects.

DVC watches fixed paths and the text of `params.yaml`. It cannot see into a folder that a setting
names, or see a value that the method chooses, and it cannot leave one key out of a section.
"""

from pathlib import Path
from typing import Any

from sacin import storage
from sacin.config import Settings
from sacin.data.catalog import catalog
from sacin.files import staged, write_json
from sacin.params import excerpt
from sacin.stages.graph import STAGES

# They say when and where progress is saved, and never change the weights.
_CHECKPOINT_KEYS = ("checkpoint_seconds", "checkpoint_store", "phase_cache")


def write_identities(entry: str, folder: Path, settings: Settings) -> None:
    """Write `<stage>.json`: the stage's settings, and hashes of the files that they name."""
    encoders = _versions([settings.model.backbone, settings.model.small])
    mirror = settings.data.mirror if entry in catalog() else None
    mirrored = _versions([mirror and storage.join(mirror, catalog()[entry].folder)])
    files = {"ingest": mirrored, "profile": encoders, "train": encoders}
    with staged(folder) as partial:
        partial.mkdir()
        for name, stage in STAGES.items():
            values: dict[str, Any] = excerpt(settings, stage.settings)
            for key in _CHECKPOINT_KEYS:
                values.get("train", {}).pop(key, None)
            write_json(partial / f"{name}.json", {"settings": values, "files": files.get(name)})


def _versions(addresses: list[str | None]) -> list[str]:
    """Hash each folder, here or in S3. A hub name has no hash, because it would take a download."""
    paths = [a if storage.is_remote(a) else Path(a).expanduser() for a in addresses if a]
    return [storage.version(path) for path in paths if isinstance(path, str) or path.is_dir()]
