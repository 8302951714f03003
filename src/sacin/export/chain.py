"""Describing a network as a chain of steps, with what each costs."""

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from sacin.nn.network import Network
from sacin.routing.ladder import Chain, Part, Step


def describe(network: Network, name: str) -> Chain:
    """`network` must use eager attention, whose operations torch can count."""
    depth = len(network.blocks)
    steps = [
        Step(
            name=f"layer_{layer}",
            block=_part(network, f"blocks.{layer - 1}"),
            head=_part(network, f"heads.{layer - 1}"),
            layer=layer,
            route="exit" if layer < depth else "full",
        )
        for layer in range(1, depth + 1)
    ]
    steps += [
        Step(
            name=f"enhancer_{layer}",
            block=_part(network, f"enhancer.blocks.{layer - 1}"),
            head=_part(network, "enhancer.head"),
            layer=depth + layer,
            route="enhanced",
            corrects=f"layer_{depth}",
        )
        for layer in range(1, len(network.enhancer.blocks) + 1)
    ]
    return Chain(name=name, embeddings=Part(name="embeddings"), steps=tuple(steps))


def _part(network: Network, name: str) -> Part:
    """Cost is quadratic in a row's length, so three lengths fix it."""
    lengths, counts = [2, 3, 4], []
    for length in lengths:
        hidden = torch.zeros(1, length, network.config.hidden_size)
        with FlopCounterMode(display=False) as counter:
            network.get_submodule(name)(hidden, torch.ones(1, length))
        counts.append(counter.get_total_flops())
    per_pair, per_token, per_row = np.polyfit(lengths, counts, 2).round().astype(int).tolist()
    return Part(name=name, flops=(per_row, per_token, per_pair))
