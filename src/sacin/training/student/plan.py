"""Choosing the student's depth, widths and token dropping, for a share of the encoder's FLOPs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sacin.nn.blueprint import LayerBlueprint
from sacin.nn.student_layer import StudentLayer, Sublayer
from sacin.nn.token_dropping import LEAST_TOKENS
from sacin.training.student.pruning import cheaper_design
from sacin.training.student.sensitivity import SHARES, LayerSensitivity

_DROPPING_LAYERS = (0, 1, 2, 4)
_RETAINED = 0.95  # of the tokens' importance, at each drop
_LEAST_KEEP = 0.55
_WORTH_DROPPING = 0.8  # a drop must leave at most this share of the sample's tokens
_NEURON_GROUPS = 48  # widths go in steps of this part of a layer's, which is 32 for MiniLM
# What a sublayer's norm and quantisation cost at any width, as a share of a whole layer's FLOPs.
_OVERHEAD = 0.02
# The `auto` share of the FLOPs, before dropping, by the number of classes.
_AUTO_SHARES = {5: 0.2, 100: 0.35}


class LayerPlan(NamedTuple):
    blueprint: LayerBlueprint
    channels: list[np.ndarray]  # those that stay: of attention, then of the feed-forward part


class _Options(NamedTuple):
    """Each array has an entry for each width that a sublayer could have, from none up."""

    widths: np.ndarray
    importance: np.ndarray
    flops: np.ndarray
    overhead: float  # for any width but none
    ranked_channels: np.ndarray


def plan_layers(
    whole: Sequence[StudentLayer],
    measured: Sequence[LayerSensitivity],
    lengths: np.ndarray,
    is_pair: bool,
    classes: int,
    share: float | None,
) -> list[LayerPlan]:
    """Keep the most importance that fits in `share` of the FLOPs, for rows of these `lengths`.

    `whole` has all the encoder's layers, and `measured` those from which the student may take.
    """
    keeps, tokens = _dropping(measured, lengths, LEAST_TOKENS * (1 + is_pair))
    options = [
        (
            _options(layer.attention, sensitivity.heads.numpy(), tokens[number]),
            _options(layer.feed_forward, sensitivity.neurons.numpy(), tokens[number + 1]),
        )
        for number, (layer, sensitivity) in enumerate(zip(whole, measured, strict=False))
    ]
    whole_flops = sum(_flops(s, s.width, lengths) for layer in whole for s in layer.sublayers)
    if share is None:
        share = float(np.interp(np.log(classes), np.log([*_AUTO_SHARES]), [*_AUTO_SHARES.values()]))
        # Dropping tokens pays half for speed, and half for wider layers.
        share *= np.sqrt(np.mean(tokens[1:]) / lengths.mean())
    choices = _within_budget(options, share * whole_flops)
    plans: list[LayerPlan] = []
    for layer, keep, pair, chosen in zip(whole, keeps, options, choices, strict=False):
        channels = [
            np.sort(option.ranked_channels[: option.widths[index]])
            for option, index in zip(pair, chosen, strict=True)
        ]
        widths = len(channels[0]), len(channels[1])
        keep = keep if len(plans) < len(choices) - 1 else 1.0  # the last head reads them all
        design = cheaper_design(layer.attention.design)
        blueprint = LayerBlueprint(design=design, widths=widths, keep=keep)
        plans.append(LayerPlan(blueprint, channels))
    return plans


def _dropping(
    measured: Sequence[LayerSensitivity], lengths: np.ndarray, least: int
) -> tuple[list[float], list[np.ndarray]]:
    """The share that each layer keeps, and the rows' lengths before each layer and at the end."""
    keeps, tokens = [], [lengths]
    for number, sensitivity in enumerate(measured):
        keep = max(_LEAST_KEEP, round(SHARES[sensitivity.retained >= _RETAINED][0].item(), 2))
        left = np.ceil(tokens[-1] * keep).clip(min=least).clip(max=tokens[-1])
        drops = number in _DROPPING_LAYERS and left.sum() <= _WORTH_DROPPING * tokens[-1].sum()
        keeps.append(keep if drops else 1.0)
        tokens.append(left if drops else tokens[-1])
    return keeps, tokens


def _flops(sublayer: Sublayer, width: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """A mean row's FLOPs in the sublayer, were it `width` channels wide."""
    per_channel = 2.0 * (sublayer.parts + 1) * sublayer.size * lengths.mean()
    if sublayer.parts == 3:  # attention's scores, and its sum of the values
        per_channel += 4.0 * np.mean(lengths**2)
    return per_channel * width


def _options(sublayer: Sublayer, importance: np.ndarray, lengths: np.ndarray) -> _Options:
    unit = sublayer.width // len(importance)
    step = unit if unit > 1 else max(1, sublayer.width // _NEURON_GROUPS)
    order = np.argsort(-importance, kind="stable")
    widths = np.arange(0, sublayer.width + 1, step)
    return _Options(
        widths,
        np.concatenate([[0], importance[order].cumsum(dtype=float)])[widths // unit],
        _flops(sublayer, widths, lengths),
        _OVERHEAD * 24 * sublayer.size**2 * lengths.mean(),
        (order[:, None] * unit + np.arange(unit)).ravel(),
    )


def _within_budget(options: Sequence[tuple[_Options, ...]], budget: float) -> list[list[int]]:
    """Each sublayer takes the width that is best at a price per FLOP: the lowest price that fits.

    Gives each layer's choices. Layers above the last one that pays for itself are left out.
    """
    total = sum(option.importance[-1] for pair in options for option in pair)
    for price in np.geomspace(1e-5, 1e3, 800) * (total + 1e-30) / budget:
        gains = [
            [o.importance - price * (o.flops + o.overhead * (o.widths > 0)) for o in pair]
            for pair in options
        ]
        by_layer = [
            sum(gain.max() - price * o.overhead for gain, o in zip(both, pair, strict=True))
            for both, pair in zip(gains, options, strict=True)
        ]
        depth = 1 + int(np.cumsum(by_layer).argmax())
        choices = [[int(gain.argmax()) for gain in both] for both in gains[:depth]]
        spent = sum(
            option.flops[index]
            for pair, chosen in zip(options, choices, strict=False)
            for option, index in zip(pair, chosen, strict=True)
        )
        if spent <= budget:
            break
    return choices
