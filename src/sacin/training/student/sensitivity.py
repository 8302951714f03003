"""Measuring how much the encoder's answer depends on each head, neuron and token."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sacin.nn.network import Network
from sacin.nn.student_layer import State, StudentLayer
from sacin.training.losses import as_choices, divergence

SHARES = torch.linspace(0, 1, 21)  # of a row's tokens
_RIDGE = 1e-2
_CLOSE_ENOUGH = 0.15  # of the first exit head's divergence from the last head


class LayerSensitivity(NamedTuple):
    heads: Tensor  # the squared gradient of a gate on each, summed over rows
    neurons: Tensor
    token_score: Tensor  # (size,): from the state after attention to a token's importance
    retained: Tensor  # for each of `SHARES`, the share of importance that the best tokens hold
    state_metric: Tensor  # (size, size): stretches the output's directions by their importance


class _Measurements:
    """What the backward passes have shown of one layer so far."""

    def __init__(self, head_size: int) -> None:
        self.head_size = head_size
        self.sums: dict[str, Tensor] = {}
        self.attended: list[tuple[Tensor, Tensor, Tensor]] = []  # states, gradient norms and mask

    @torch.no_grad()
    def add(self, values: Sequence[Tensor], gradients: Sequence[Tensor], mask: Tensor) -> None:
        """Both hold the attention's features and output, then the feed-forward part's."""
        outputs, slopes = values[3][mask.bool()], gradients[3][mask.bool()]
        centred = outputs - outputs.mean(0)
        with torch.autocast(mask.device.type, enabled=False):  # fp16 cannot hold these sums
            moments = [each.float().T @ each.float() for each in (slopes, centred)]
        terms = {
            "heads": _gate_importance(values[0], gradients[0], mask, self.head_size),
            "neurons": _gate_importance(values[2], gradients[2], mask, 1),
            "gradient_moments": moments[0],
            "state_moments": moments[1],
            "tokens": mask.sum(),
        }
        self.sums = {name: self.sums.get(name, 0) + term.float() for name, term in terms.items()}
        norms = gradients[1].float().norm(dim=-1)
        self.attended.append((values[1].detach().bfloat16(), norms, _droppable(mask)))

    def result(self) -> LayerSensitivity:
        sums = {name: total.cpu() for name, total in self.sums.items()}
        score = _fit_token_score(*zip(*self.attended, strict=True))
        curves = [_retained(state.float() @ score, *rest) for state, *rest in self.attended]
        metric = _state_metric(sums["gradient_moments"], sums["state_moments"] / sums["tokens"])
        retained = torch.cat(curves).mean(0).cpu()
        return LayerSensitivity(sums["heads"], sums["neurons"], score.cpu(), retained, metric)


@torch.no_grad()
def useful_depth(encoder: Network, batches: Sequence[State], classes: Tensor) -> int:
    """Find the first layer whose exit head is close to the last head. A student needs no more."""
    if not encoder.exit_heads:
        return len(encoder.blocks)
    distances = torch.zeros(len(encoder.blocks))
    for hidden, mask, _ in batches:
        answers = []
        for block, head in zip(encoder.blocks, encoder.heads.values(), strict=True):
            answers.append(head(hidden := block(hidden, mask), mask))
        by_layer = [divergence(answer, answers[-1], classes) for answer in answers]
        distances += len(mask) * torch.stack(by_layer).cpu()
    return 1 + int((distances <= _CLOSE_ENOUGH * distances[0]).int().argmax())


def sensitivities(
    layers: Sequence[StudentLayer], head: nn.Module, batches: Sequence[State], classes: Tensor
) -> list[LayerSensitivity]:
    """Take one backward pass for each batch, from the margin of the encoder's own answer.

    `classes` only tells one label a row from several.
    """
    measurements = [_Measurements(layer.attention.design.head_size) for layer in layers]
    for batch in batches:
        state, watched = batch._replace(hidden=batch.hidden.detach().requires_grad_()), []
        for sublayer in (sublayer for layer in layers for sublayer in layer.sublayers):
            features = sublayer.features(state)
            hidden = sublayer.norm_after(sublayer.residual_sum(state, features))
            state = state._replace(hidden=hidden)
            watched += [features, hidden]
        best = as_choices(head(state.hidden, batch.mask), classes).topk(2).values
        gradients = torch.autograd.grad((best[..., 0] - best[..., 1]).sum(), watched)
        for number, layer in enumerate(measurements):
            own = slice(4 * number, 4 * number + 4)
            layer.add(watched[own], gradients[own], batch.mask)
    return [layer.result() for layer in measurements]


def _gate_importance(features: Tensor, gradient: Tensor, mask: Tensor, unit: int) -> Tensor:
    """For a gate on each `unit` channels, its squared gradient, summed over the rows."""
    # A bias can stand in for a channel's mean, so only what varies counts.
    varying = features.float() - features[mask.bool()].float().mean(0)
    return (varying * gradient).sum(1).view(len(mask), -1, unit).sum(-1).square().sum(0)


def _state_metric(gradient_moments: Tensor, covariance: Tensor) -> Tensor:
    """The square root of the gradients' second moment, scaled to give the states unit variance."""
    strengths, directions = torch.linalg.eigh(gradient_moments.double())
    variance = (gradient_moments.double() * covariance).sum().clamp(min=1e-30)
    return (directions * (strengths.clamp(min=0) / variance).sqrt()).float()


def _droppable(mask: Tensor) -> Tensor:
    return mask * (torch.arange(mask.shape[1], device=mask.device) > 0)


def _fit_token_score(
    states: Sequence[Tensor], norms: Sequence[Tensor], masks: Sequence[Tensor]
) -> Tensor:
    """Ridge regression for the log of the gradient's norm. Only differences within a row count."""
    rows = []
    for state, norm, mask in zip(states, norms, masks, strict=True):
        both = torch.cat([state.float(), norm.clamp(min=1e-12).log()[..., None]], -1)
        mean = (both * mask[..., None]).sum(1, keepdim=True) / mask.sum(1)[:, None, None]
        rows.append((both - mean)[mask.bool()])
    table = torch.cat(rows)
    return ridge(table[:, :-1], table[:, -1:], _RIDGE)[:, 0]


def _retained(scores: Tensor, norms: Tensor, mask: Tensor) -> Tensor:
    """(rows, shares). A row that depends on no token but its first retains everything."""
    order = scores.masked_fill(mask == 0, -torch.inf).argsort(descending=True)
    mass = (norms.square() * mask).gather(1, order)
    left = nn.functional.pad(mass.flip(1).cumsum(1).flip(1), (0, 1))
    counts = (mask.sum(1, keepdim=True) * SHARES.to(mask.device)).round().long()
    return 1 - left.gather(1, counts) / left[:, :1].clamp(min=1e-30)


def ridge(inputs: Tensor, targets: Tensor, strength: float) -> Tensor:
    """The (inputs, targets) weights. The penalty is `strength` times the inputs' mean square."""
    with torch.autocast(inputs.device.type, enabled=False):
        gram = (inputs.T @ inputs).double()
        gram.diagonal().add_(strength * gram.diagonal().mean() + 1e-12)
        return torch.linalg.solve(gram, (inputs.T @ targets).double()).float()
