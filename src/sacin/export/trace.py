"""From the parts of a network to fp32 ONNX graphs."""

import logging
import warnings

import onnx
import onnxscript.optimizer
import torch
from onnxscript import ir
from torch import Tensor, nn

from sacin.nn.heads import JudgedHead
from sacin.nn.network import Network
from sacin.nn.saved import AnyNetwork

OPSET = 20  # the first with Gelu as one operator
_ROWS, _TOKENS = 3, 5

# Tracing takes seconds, so parts of one structure share a trace, which is kept without weights.
_TRACES: dict[tuple[str, str], onnx.ModelProto] = {}


def graph_of(network: AnyNetwork, part: str) -> onnx.ModelProto:
    module = network.part(part)
    # Sizes that show in no module's repr, such as the number of attention heads.
    unseen = repr(network.blueprint)
    if isinstance(network, Network):
        unseen = repr((network.config, isinstance(module, JudgedHead) and module.unit.multi_label))
    structure = (repr(module), unseen)
    if structure not in _TRACES:
        _TRACES[structure] = _trace(module, network.example(part, _ROWS, _TOKENS))
    model = ir.from_proto(_TRACES[structure])
    for name, weight in module.state_dict().items():
        model.graph.initializers[name].const_value = ir.tensor(weight.numpy(), name=name)
    # Without limits, each weight's transpose is folded into it, whatever its size.
    onnxscript.optimizer.optimize(model, input_size_limit=2**31, output_size_limit=2**31)
    for node in model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    return ir.to_proto(model)


def _varying_axes(example: Tensor) -> dict[int, str]:
    if len(example) != _ROWS:
        return {0: "words"}
    return {0: "rows", 1: "tokens"} if example.shape[1] == _TOKENS else {0: "rows"}


def _trace(module: nn.Module, example: tuple[Tensor, ...]) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            example,
            dynamic_shapes=[_varying_axes(tensor) for tensor in example],
            opset_version=OPSET,
            optimize=False,  # keeps each weight under its name
            verbose=False,
        )
    assert program is not None
    for name, weight in module.state_dict().items():
        empty = onnx.TensorProto(name=name, data_type=onnx.TensorProto.FLOAT, dims=weight.shape)
        program.model.graph.initializers[name].const_value = ir.tensor(empty)
    return program.model_proto
