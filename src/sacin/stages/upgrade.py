"""Copying a model folder into today's format, for `sacin calibrate`."""

import shutil
from pathlib import Path

import torch

from sacin.data.trained_on import FORMAT_4_FILE
from sacin.export.quantize import quantize
from sacin.export.trace import graph_of
from sacin.nn.ngrams import NgramNetwork
from sacin.nn.saved import load_network, save_network
from sacin.runtime.manifest import Manifest
from sacin.training.ngrams import MIN_TEXTS


def copy_model(source: Path, target: Path) -> Manifest:
    """Copy a model. One of format 4 gains hashes, and loses what gave its training texts away.

    That changes its n-gram model, so the copy's operating points must be fitted again.
    """
    manifest, ignored = Manifest.load(source), shutil.ignore_patterns(FORMAT_4_FILE)
    # Not the files' modes: the source can be a read-only cache.
    shutil.copytree(source, target, ignore=ignored, copy_function=shutil.copyfile)
    if manifest.files is None:
        for submodel in manifest.submodels:
            if submodel.kind == "ngrams":
                in_fp32 = manifest.provenance["chains"][submodel.name]["int8"]["kept_in_fp32"]
                _drop_rare_ngrams(target / submodel.name, int8="embeddings" not in in_fp32)
        manifest.save(target)
    return Manifest.load(target)


@torch.no_grad()
def _drop_rare_ngrams(folder: Path, int8: bool) -> None:
    """Make each bucket that too few training rows filled look like an empty one."""
    network = load_network(folder)
    assert isinstance(network, NgramNetwork)
    idf = network.embeddings.rarity
    rows = (idf.max() - idf).exp().round() - 1  # the IDF is a constant less log(1 + rows)
    network.embeddings.votes.weight[rows < MIN_TEXTS] = 0
    idf[rows < MIN_TEXTS] = idf.max()
    save_network(network, folder)
    graph = graph_of(network, "embeddings")
    graph = quantize(graph) if int8 else graph
    (folder / "embeddings.onnx").write_bytes(graph.SerializeToString())
