"""Making the files that settings name reachable from where the tasks run."""

import logging
from pathlib import Path
from typing import NamedTuple

from sacin import storage
from sacin.config import Settings
from sacin.data.catalog import catalog
from sacin.data.download import mirror_has
from sacin.errors import SacinError
from sacin.params import changed
from sacin.stages.checkout import source_of

log = logging.getLogger("sacin")


class Experiment(NamedTuple):
    """One entry of `datasets`, with every address as a task will see it."""

    name: str
    data: str
    settings: Settings


class Transport(NamedTuple):
    """How local files reach the tasks: through an S3 folder, or by being on the same machine."""

    store: str | None
    same_machine: bool

    def reachable(self, address: str) -> str:
        """Return an address that tasks can read, uploading a local path under its hash."""
        if storage.is_remote(address):
            return address
        path = Path(address).expanduser().absolute()
        if self.store is None:
            if self.same_machine:
                return str(path)
            raise SacinError(
                f"{address} is on this machine, where the tasks cannot read it. Set cluster.store "
                "to an s3:// folder to have it uploaded, or give its s3:// address"
            )
        target = storage.join(self.store, "inputs", storage.version(path), path.name)
        log.info("uploading %s to %s", address, target)
        storage.upload(path, target)
        return target


def experiments(settings: Settings, transport: Transport) -> list[Experiment]:
    """Make an experiment of each entry of `datasets`, uploading the local files it needs."""
    entries = list(dict.fromkeys(settings.datasets))
    sources = [entry if storage.is_remote(entry) else source_of(entry) for entry in entries]
    for key, encoder in [("backbone", settings.model.backbone), ("small", settings.model.small)]:
        if encoder and Path(encoder).exists():
            settings = changed(settings, {f"model.{key}": transport.reachable(encoder)})
        elif encoder and encoder.startswith(("/", ".", "~")):
            raise SacinError(f"model.{key} is not a folder: {encoder}")
    if (unlabelled := settings.data.unlabelled) and not storage.is_remote(unlabelled):
        address = transport.reachable(source_of(unlabelled, "data.unlabelled"))
        settings = changed(settings, {"data.unlabelled": address})
    if transport.store and not settings.train.checkpoint_store:
        checkpoints = storage.join(transport.store, "checkpoints")
        settings = changed(settings, {"train.checkpoint_store": checkpoints})
    return [_experiment(source, settings, transport) for source in sources]


def _experiment(source: str, settings: Settings, transport: Transport) -> Experiment:
    if source not in catalog():
        own = changed(settings, {"data.mirror": None})
        return Experiment(Path(source).name, transport.reachable(source), own)
    mirror = settings.data.mirror
    if mirror and not storage.is_remote(mirror):
        folder = catalog()[source].folder
        if mirror_has(mirror, folder):  # only this set's part of the mirror need travel
            mirror = transport.reachable(storage.join(mirror, folder)).removesuffix(folder)
        else:
            mirror = None
    return Experiment(source, source, changed(settings, {"data.mirror": mirror}))
