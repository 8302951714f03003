"""Training for few bits: forward passes see rounded values, and gradients ignore the rounding."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from sacin.nn.packing import BYTE_LIMIT, WEIGHT_LIMIT

Rounding = Callable[[Tensor], Tensor]


def ternary(weight: Tensor, by_row: bool = False) -> Tensor:
    """-a, 0 or a: cut at 0.7 of the mean magnitude, with a the mean of the magnitudes kept."""
    dims = (1,) if by_row else (0, 1)
    size = weight.abs()
    kept = (size - 0.7 * size.mean(dims, keepdim=True)).sign_().relu_()
    scale = size.mul_(kept).sum(dims, keepdim=True) / kept.sum(dims, keepdim=True).clamp(min=1)
    return kept.mul_(scale).copysign_(weight)


def int8(values: Tensor, limit: int = WEIGHT_LIMIT) -> Tensor:
    """Round as export does, with a scale for each of a matrix's outputs, or for each token."""
    scale = values.abs().amax(-1, keepdim=True).clamp_(min=1e-7) / limit
    return (values / scale).round_().mul_(scale)


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, rounding: Rounding) -> Tensor:
        return rounding(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


class _Rounded(nn.Module):
    def __init__(self, rounding: Rounding) -> None:
        super().__init__()
        self.rounding = rounding

    def forward(self, values: Tensor) -> Tensor:
        return _StraightThrough.apply(values, self.rounding)


@contextmanager
def rounded(weights: Rounding, network: nn.Module, inputs: bool = True) -> Iterator[None]:
    """Round each linear map's weights, and its inputs to 8 bits. The weights stay rounded."""
    to_8_bits = _Rounded(lambda values: int8(values, BYTE_LIMIT))
    with ExitStack() as stack:
        for linear in [module for module in network.modules() if isinstance(module, nn.Linear)]:
            stack.enter_context(rounded_weight(weights, linear))
            if inputs:
                stack.enter_context(linear.register_forward_pre_hook(lambda _, x: to_8_bits(x[0])))
        yield


@contextmanager
def rounded_weight(rounding: Rounding, module: nn.Module) -> Iterator[None]:
    parametrize.register_parametrization(module, "weight", _Rounded(rounding))
    try:
        yield
    finally:
        parametrize.remove_parametrizations(module, "weight")
