"""Make an int8 model folder that has only the `full` point."""

import shutil
from pathlib import Path

import numpy as np

from sacin.config import Settings
from sacin.data.dataset import Dataset
from sacin.data.trained_on import save_trained_on
from sacin.export.chain import describe
from sacin.export.exporter import Exporter
from sacin.export.trace import Tracer
from sacin.files import read_json
from sacin.nn.network import Network
from sacin.runtime.manifest import Manifest

_MAX_CHECK_ROWS = 1000


def run(splits: Path, trained: Path, exported: Path, settings: Settings) -> None:
    dataset = Dataset.load(splits)
    shutil.copytree(trained / "backbone", exported / "backbone")
    save_trained_on(exported, dataset.splits["train"]["key"])
    network = Network.load(trained / "backbone", attention="eager")
    chain = describe(network, "backbone")
    manifest = Manifest(
        labels=dataset.labels, text_columns=dataset.summary["text_columns"], chains=(chain,)
    )
    manifest.save(exported)

    # Held-out rows, because the model is too sure of its training rows for int8 to change them.
    texts = dataset.texts("selection") or dataset.texts("train")
    sample = [
        texts[row] for row in np.random.default_rng(0).permutation(len(texts))[:_MAX_CHECK_ROWS]
    ]
    exporter = Exporter(exported, chain, Tracer(network), settings.device, settings.threads)
    provenance = read_json(trained / "provenance.json")
    provenance["int8"] = exporter.export(sample, settings.export.min_agreement)
    manifest.model_copy(update={"provenance": provenance}).save(exported)
