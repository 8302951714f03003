"""Describing a network as a submodel of steps, with what each costs."""

import numpy as np
from torch.utils.flop_counter import FlopCounterMode

from sacin.nn.network import Network
from sacin.nn.ngrams import NgramNetwork
from sacin.nn.saved import AnyNetwork
from sacin.routing.cascade import Part, Route, Step, Submodel


def describe(network: AnyNetwork, name: str, multi_label: bool = False) -> Submodel:
    """An encoder must use eager attention, whose operations torch can count."""
    if isinstance(network, Network):
        steps = _layers(network, in_front=name == "small") + _enhancer_layers(network)
    else:
        block, head = _part(network, "block"), _part(network, "head")
        steps = [Step(name="tiny", block=block, head=head, layer=0, route="tiny")]
    embeddings, is_ngrams = _part(network, "embeddings"), isinstance(network, NgramNetwork)
    return Submodel(
        name=name,
        embeddings=embeddings,
        steps=tuple(steps),
        is_ngrams=is_ngrams,
        multi_label=multi_label,
    )


def _layers(network: Network, in_front: bool) -> list[Step]:
    depth = len(network.blocks)
    routes: list[Route] = ["small" if in_front else "exit"] * depth
    routes[-1] = "small" if in_front else "full"
    return [
        Step(
            name=f"{'small' if in_front else 'layer'}_{index + 1}",
            block=_part(network, f"blocks.{index}"),
            head=_part(network, f"heads.{index}") if str(index) in network.heads else None,
            layer=index + 1,
            route=route,
        )
        for index, route in enumerate(routes)
    ]


def _enhancer_layers(network: Network) -> list[Step]:
    depth = len(network.blocks)
    return [
        Step(
            name=f"enhancer_{index + 1}",
            block=_part(network, f"enhancer.blocks.{index}"),
            head=_part(network, "enhancer.head"),
            layer=depth + index + 1,
            route="enhanced",
            corrects=f"layer_{depth}",
        )
        for index in range(network.blueprint.enhancer_layers)
    ]


def _part(network: AnyNetwork, name: str) -> Part:
    """Cost is quadratic in a row's length, so three lengths fix it."""
    lengths, counts = [2, 3, 4], []
    for length in lengths:
        with FlopCounterMode(display=False) as counter:
            network.part(name)(*network.example(name, 1, length))
        counts.append(counter.get_total_flops())
    per_pair, per_token, per_row = np.polyfit(lengths, counts, 2).round().astype(int).tolist()
    return Part(name=name, flops=(per_row, per_token, per_pair))
