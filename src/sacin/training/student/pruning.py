"""Copying the encoder's layers into a student's, whole or pruned, and refitting what is left."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sacin.nn.blueprint import LayerBlueprint, LayerDesign
from sacin.nn.encoder import LayerAnatomy, SublayerWeights
from sacin.nn.student import StudentNetwork
from sacin.nn.student_layer import Clip, State, StudentLayer, Sublayer
from sacin.training.student.sensitivity import ridge

_RIDGE = 1e-2
_GELU_SLOPE = 1.702  # GELU(x) is within 0.02 of SiLU(1.702 x) / 1.702
_CLIP_FACTORS = torch.linspace(1, 0.2, 9)  # of the whole range of a linear map's inputs
_CLIP_BINS = 4096


def whole_layer(anatomy: LayerAnatomy) -> StudentLayer:
    """A student's layer that computes just what the encoder's does."""
    sources = (anatomy.attention, anatomy.feed_forward)
    (size, attention), (_, neurons) = (s.project.get_parameter("weight").shape for s in sources)
    blueprint = LayerBlueprint(design=anatomy.design, widths=(attention, neurons))
    layer = StudentLayer(size, blueprint, is_pair=False).requires_grad_(False)
    copy_layer(layer, anatomy, [torch.arange(width) for width in blueprint.widths])
    return layer


def cheaper_design(design: LayerDesign) -> LayerDesign:
    """Replace GELU by SiLU, which takes a third of the time on a CPU."""
    is_gelu = design.activation.startswith("gelu")
    return design.model_copy(update={"activation": "silu"}) if is_gelu else design


@torch.no_grad()
def copy_layer(layer: StudentLayer, anatomy: LayerAnatomy, channels: Sequence[Tensor]) -> None:
    """Copy these channels of the attention and of the feed-forward part."""
    sources = anatomy.attention, anatomy.feed_forward
    for sublayer, source, kept in zip(layer.sublayers, sources, channels, strict=True):
        _copy_channels(sublayer, source, kept)
    if layer.feed_forward.width and layer.feed_forward.design != anatomy.design:
        for weight in layer.feed_forward.expand[0].parameters():
            weight.mul_(_GELU_SLOPE)
        layer.feed_forward.project.weight.div_(_GELU_SLOPE)


def _copy_channels(sublayer: Sublayer, source: SublayerWeights, channels: Tensor) -> None:
    for norm in (sublayer.norm_before, sublayer.norm_after):
        norm.load_state_dict(source.norm.state_dict(), strict=False)  # it may have no bias
    if not sublayer.width:
        return
    weights, biases = zip(*map(_weight_and_bias, source.expand), strict=True)
    parts = (torch.cat(each).chunk(sublayer.parts) for each in (weights, biases))
    for linear, weight, bias in zip(sublayer.expand, *parts, strict=True):
        linear.weight.copy_(weight[channels])
        linear.bias.copy_(bias[channels])
    weight, bias = _weight_and_bias(source.project)
    sublayer.project.weight.copy_(weight[:, channels])
    sublayer.project.bias.copy_(bias)


def _weight_and_bias(linear: torch.nn.Module) -> tuple[Tensor, Tensor]:
    weights = linear.state_dict()
    return weights["weight"], weights.get("bias", torch.zeros_like(weights["weight"][:, 0]))


def at_positions(whole: Tensor, state: State) -> Tensor:
    """From the encoder's (rows, tokens, size), the tokens that the student still has."""
    return whole[torch.arange(len(whole), device=whole.device)[:, None], state.positions[..., 0]]


@torch.no_grad()
def refit(
    layers: Sequence[StudentLayer], whole: Sequence[StudentLayer], batches: Sequence[State]
) -> None:
    """From the bottom up, fit each output projection so that the student follows the encoder.

    Each sublayer thus also makes up for the errors of those under it.
    """
    own, wanted = list(batches), list(batches)
    for layer, original in zip(layers, whole, strict=False):
        for sublayer, teacher in zip(layer.sublayers, original.sublayers, strict=True):
            if layer.dropper and sublayer is layer.feed_forward:
                own = [State(*layer.dropper(*state)) for state in own]
            sums = [teacher.residual_sum(state, teacher.features(state)) for state in wanted]
            _fit(sublayer, own, sums)
            own = [sublayer(state) for state in own]
            wanted = [
                state._replace(hidden=teacher.norm_after(total))
                for state, total in zip(wanted, sums, strict=True)
            ]


def _fit(sublayer: Sublayer, states: Sequence[State], sums: Sequence[Tensor]) -> None:
    """Fit the output projection so that the residual sum comes closest to the encoder's `sums`."""
    hidden = _tokens([state.hidden for state in states], states)
    missing = _tokens([*map(at_positions, sums, states)], states) - hidden
    if not sublayer.width:
        sublayer.bias.copy_(missing.mean(0))
        return
    features, project = _tokens([*map(sublayer.features, states)], states), sublayer.project
    errors = missing - project(features)
    change = ridge(features - features.mean(0), errors - errors.mean(0), _RIDGE)
    project.weight.add_(change.T)
    project.bias.add_(errors.mean(0) - features.mean(0) @ change)
    torch.clear_autocast_cache()  # it has the old weights


@torch.no_grad()
def fit_clips(student: StudentNetwork, batches: Sequence[State]) -> None:
    """Set the fixed range of each linear map's input, from the values that it takes on a sample."""
    states = list(batches)
    for layer in student.train().layers:  # in training, nothing is clipped
        for sublayer in layer.sublayers:
            if layer.dropper and sublayer is layer.feed_forward:
                states = [State(*layer.dropper(*state)) for state in states]
            if sublayer.width:
                inputs = [sublayer.norm_before(state.hidden) for state in states]
                _fit_clip(sublayer.input_clip, _tokens(inputs, states))
                _fit_clip(sublayer.feature_clip, _tokens([*map(sublayer.features, states)], states))
            states = [sublayer(state) for state in states]


def _fit_clip(clip: Clip, values: Tensor) -> None:
    """Choose the range with the least squared error, from clipping and from rounding to 8 bits."""
    least, most = min(values.min().item(), 0.0), max(values.max().item(), 1e-6)  # int8 needs zero
    counts = values.histc(_CLIP_BINS, least, most).cpu()
    centres = torch.linspace(least, most, _CLIP_BINS)
    lows, highs = torch.cartesian_prod(least * _CLIP_FACTORS, most * _CLIP_FACTORS).T[..., None]
    errors = (centres - centres.clamp(lows, highs)).square() + ((highs - lows) / 255).square() / 12
    best = (errors * counts).sum(1).argmin()
    clip.low.fill_(lows[best].item())
    clip.high.fill_(highs[best].item())


def _tokens(values: Sequence[Tensor], states: Sequence[State]) -> Tensor:
    """The batches' values as one (tokens, size) table, without padding."""
    pairs = zip(values, states, strict=True)
    return torch.cat([value[state.mask.bool()] for value, state in pairs]).float()
