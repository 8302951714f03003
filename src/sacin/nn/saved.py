"""A submodel's network on disk."""

import json
from pathlib import Path

import torch
from safetensors.numpy import load, save_file
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from sacin.files import write_json
from sacin.nn.blueprint import Blueprint, NgramBlueprint, StudentBlueprint, TinyBlueprint
from sacin.nn.checked_path import ModelPath
from sacin.nn.network import Network
from sacin.nn.ngrams import NgramNetwork
from sacin.nn.packing import PACKED_FILE, pack, unpack
from sacin.nn.student import StudentNetwork
from sacin.nn.tiny import TinyNetwork

AnyNetwork = Network | StudentNetwork | TinyNetwork | NgramNetwork

_DESCRIPTION, _WEIGHTS = "network.json", "weights.safetensors"


def save_network(network: AnyNetwork, folder: Path, packed: bool = False) -> None:
    """Write a network's description and weights, `packed` if it was trained for few bits."""
    write_json(folder / _DESCRIPTION, network.description())
    weights = {name: weight.cpu().numpy() for name, weight in network.state_dict().items()}
    save_file(pack(weights) if packed else weights, folder / (PACKED_FILE if packed else _WEIGHTS))


def load_network(folder: ModelPath, attention: str = "sdpa") -> AnyNetwork:
    """Build the network that a submodel's folder describes, and load its weights."""
    description = json.loads((folder / _DESCRIPTION).read_bytes())
    network: AnyNetwork
    if "encoder" in description:
        config = AutoConfig.for_model(**description.pop("encoder"))
        kind = AutoModelForSequenceClassification if description.get("head") == "own" else AutoModel
        encoder = kind.from_config(config, attn_implementation=attention)
        network = Network(encoder, Blueprint(**description))
    elif "layers" in description:
        network = StudentNetwork(StudentBlueprint(**description))
    elif "buckets" in description:
        network = NgramNetwork(NgramBlueprint(**description))
    else:
        network = TinyNetwork(TinyBlueprint(**description))
    if (packed := folder / PACKED_FILE).exists():
        weights = unpack(load(packed.read_bytes()))
    else:
        weights = load((folder / _WEIGHTS).read_bytes())
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return network.eval()
