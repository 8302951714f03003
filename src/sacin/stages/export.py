"""Make an int8 model folder that has only the `full` point."""

import shutil
from pathlib import Path

import numpy as np

from sacin.config import Settings
from sacin.data.dataset import Dataset
from sacin.export.describe import describe
from sacin.export.exporter import Exporter
from sacin.files import read_json
from sacin.nn.saved import load_network
from sacin.routing.calibration import Point
from sacin.routing.policies import full_depth
from sacin.runtime.manifest import Manifest

_MAX_CHECK_ROWS = 1000


def run(splits: Path, trained: Path, exported: Path, settings: Settings) -> None:
    dataset, provenance = Dataset.load(splits), read_json(trained / "provenance.json")
    own = provenance["chains"].get("backbone", {})
    keeps_checkpoint, multi_label = "labels" in own, own.get("multi_label", dataset.multi_label)
    # Held-out rows, because a model is too sure of its training rows for int8 to change them.
    texts = dataset.texts("selection") or dataset.texts("train")
    if keeps_checkpoint:  # it trained on none of them
        texts = dataset.texts("selection") + dataset.texts("train")
    rows = np.random.default_rng(0).permutation(len(texts))
    sample = [texts[row] for row in rows[: _MAX_CHECK_ROWS * (2 if keeps_checkpoint else 1)]]
    submodels = []
    for name, facts in provenance["chains"].items():
        folder = shutil.copytree(trained / name, exported / name)
        network = load_network(folder, attention="eager")
        submodels.append(describe(network, name, multi_label))
        exporter = Exporter(exported, submodels[-1], network, settings.device, settings.threads)
        facts["int8"] = exporter.export(
            sample, settings.export.min_agreement, is_strict=keeps_checkpoint and facts is own
        )
        facts["parameters"] = sum(weight.numel() for weight in network.parameters())
        facts["bytes"] = sum(path.stat().st_size for path in folder.iterdir())

    Manifest(
        labels=own.get("labels") or dataset.labels,
        keeps_checkpoint=keeps_checkpoint,
        text_columns=dataset.shape.columns,
        joins_text=dataset.shape.is_joined,
        label_columns=dataset.label_columns,
        submodels=tuple(submodels),
        points={"full": Point(policy=full_depth(submodels))},
        provenance=provenance,
    ).save(exported)
