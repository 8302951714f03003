"""Make an int8 model folder that has only the `full` point."""

import shutil
from pathlib import Path

import numpy as np

from sacin.config import Settings
from sacin.data.dataset import Dataset
from sacin.export.describe import describe
from sacin.export.exporter import Exporter
from sacin.files import read_json
from sacin.methods import ENCODER
from sacin.nn.saved import load_network
from sacin.routing.calibration import Point
from sacin.routing.cascade import Submodel
from sacin.routing.policies import full_depth
from sacin.runtime.manifest import Manifest

_MAX_CHECK_ROWS = 1000
_STUDENT_CHECK_ROWS = 300


def run(splits: Path, trained: Path, exported: Path, settings: Settings) -> None:
    dataset, provenance = Dataset.load(splits), read_json(trained / "provenance.json")
    own = provenance["chains"].get(ENCODER, {})
    keeps_checkpoint = "labels" in own
    multi_label = own.get("multi_label", dataset.task.is_multi_label)
    # Held-out rows, because a model is too sure of its training rows for int8 to change them.
    texts = dataset.texts("selection") or dataset.texts("train")
    if keeps_checkpoint:  # it trained on none of them
        texts = dataset.texts("selection") + dataset.texts("train")
    rows = np.random.default_rng(0).permutation(len(texts))
    sample = [texts[row] for row in rows[: _MAX_CHECK_ROWS * (2 if keeps_checkpoint else 1)]]
    submodels, exporters = dict[str, Submodel](), dict[str, Exporter]()
    for name, facts in reversed(provenance["chains"].items()):  # a base before its student
        network = load_network(shutil.copytree(trained / name, exported / name))
        base = submodels.get(facts.get("base"))
        submodels[name] = describe(network, name, multi_label, base)
        exporters[name] = Exporter(
            exported, submodels[name], network, base, settings.device, settings.threads
        )
        facts["int8"] = {"fp32_error": exporters[name].check_fp32(sample)}
        facts["parameters"] = sum(weight.numel() for weight in network.parameters())
    for name, exporter in exporters.items():
        facts = provenance["chains"][name]
        if submodels[name].base:  # a student is certified as it is served, and is there for speed
            facts["int8"] |= exporter.quantize(sample[:_STUDENT_CHECK_ROWS], min_agreement=0)
        else:
            is_strict = keeps_checkpoint and facts is own
            facts["int8"] |= exporter.quantize(sample, settings.export.min_agreement, is_strict)
        facts["bytes"] = sum(path.stat().st_size for path in (exported / name).iterdir())

    cascade = tuple(reversed(submodels.values()))
    Manifest(
        labels=own.get("labels") or dataset.labels,
        keeps_checkpoint=keeps_checkpoint,
        text_columns=dataset.shape.columns,
        joins_text=dataset.shape.is_joined,
        label_columns=dataset.label_columns,
        submodels=cascade,
        points={"full": Point(policy=full_depth(cascade))},
        provenance=provenance,
    ).save(exported)
