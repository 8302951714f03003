"""Describing a network as a submodel of steps, with what each costs."""

import numpy as np
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from sacin.nn.network import Network
from sacin.nn.ngrams import NgramNetwork
from sacin.nn.saved import AnyNetwork
from sacin.nn.student import StudentNetwork
from sacin.routing.cascade import Kind, Part, Route, Step, Submodel

# What a token costs on a CPU beside the matrix products, in FLOPs that take as long.
_LAYER_OVERHEAD = 800  # for each hidden channel: norms, sums and quantisation
_TOKENISING_OVERHEAD = 900_000
_HASHING_OVERHEAD = 150_000


def describe(
    network: AnyNetwork, name: str, multi_label: bool = False, base: Submodel | None = None
) -> Submodel:
    """List a network's steps. A student has the tokenizer and embeddings of its `base`."""
    kind: Kind
    if isinstance(network, StudentNetwork):
        assert base is not None
        kind, embeddings, steps = "student", base.embeddings, _student_layers(network)
    elif isinstance(network, Network):
        kind, embeddings = "encoder", _part(network, "embeddings", _TOKENISING_OVERHEAD)
        steps = _layers(network, in_front=name == "small") + _enhancer_layers(network)
    else:
        kind = "ngrams" if isinstance(network, NgramNetwork) else "projection"
        embeddings = _part(network, "embeddings", _HASHING_OVERHEAD)
        block, head = _part(network, "block"), _part(network, "head")
        steps = [Step(name="tiny", block=block, head=head, layer=0, route="tiny")]
    return Submodel(
        name=name,
        kind=kind,
        embeddings=embeddings,
        steps=tuple(steps),
        base=base.name if base else None,
        multi_label=multi_label,
    )


def _student_layers(student: StudentNetwork) -> list[Step]:
    """Make a step of each of the student's layers."""
    size, steps = student.blueprint.hidden_size, []
    for index, layer in enumerate(student.layers):
        block = _part(student, f"blocks.{index}", _LAYER_OVERHEAD * size)
        saved = 2 * size * (layer.feed_forward.parts + 1) * layer.feed_forward.width
        steps.append(
            Step(
                name=f"student_{index + 1}",
                block=block.model_copy(update={"saved_by_drop": saved if layer.dropper else 0}),
                head=_part(student, f"heads.{index}"),
                layer=index + 1,
                route="student",
                drops_tokens=layer.dropper is not None,
            )
        )
    return steps


def _layers(network: Network, in_front: bool) -> list[Step]:
    """Make a step of each of an encoder's layers."""
    depth = len(network.blocks)
    routes: list[Route] = ["small" if in_front else "exit"] * depth
    routes[-1] = "small" if in_front else "full"
    return [
        Step(
            name=f"{'small' if in_front else 'layer'}_{index + 1}",
            block=_part(network, f"blocks.{index}", _LAYER_OVERHEAD * network.config.hidden_size),
            head=_part(network, f"heads.{index}") if str(index) in network.heads else None,
            layer=index + 1,
            route=route,
        )
        for index, route in enumerate(routes)
    ]


def _enhancer_layers(network: Network) -> list[Step]:
    """Make a step of each of the enhancer's layers, which share one head."""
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


def _part(network: AnyNetwork, name: str, overhead: int = 0) -> Part:
    """Count a part's FLOPs. They are quadratic in a row's length, so three lengths fix them."""
    lengths, counts = [2, 3, 4], []
    for length in lengths:
        # torch cannot count what its fused attention does on a CPU.
        with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
            network.part(name)(*network.example(name, 1, length))
        counts.append(counter.get_total_flops())
    per_pair, per_token, per_row = np.polyfit(lengths, counts, 2).round().astype(int).tolist()
    return Part(name=name, flops=(per_row, per_token, per_pair), overhead=overhead)
