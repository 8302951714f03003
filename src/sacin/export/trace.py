"""From the parts of a network to fp32 ONNX graphs."""

import logging
import warnings

import onnx
import onnxscript.optimizer
import torch
from onnxscript import ir
from torch import Tensor, nn

from sacin.export.fusion import fuse_attention
from sacin.nn.heads import JudgedHead
from sacin.nn.network import Network
from sacin.nn.saved import AnyNetwork
from sacin.nn.student import StudentNetwork
from sacin.nn.student_layer import StudentLayer

OPSET = 23  # the first with Attention as one operator
_ROWS, _TOKENS = 3, 5

# Tracing takes seconds, so parts of one structure share a trace, which is kept without weights.
_TRACES: dict[str, onnx.ModelProto] = {}


def graph_of(network: AnyNetwork, part: str) -> onnx.ModelProto:
    """The fp32 graph of one part, with its weights."""
    module = network.part(part)
    if (structure := _structure(network, module)) not in _TRACES:
        _TRACES[structure] = _trace(module, network.example(part, _ROWS, _TOKENS))
    model = ir.from_proto(_TRACES[structure])
    weights = module.state_dict()
    for name, initializer in model.graph.initializers.items():
        if (weight := weights.get(name)) is None:  # a constant of the trace
            continue
        initializer.const_value = ir.tensor(weight.numpy(), name=name)
        initializer.shape = ir.Shape(weight.shape)
    if isinstance(module, StudentLayer):  # the traced layer had other widths
        for value in (value for node in model.graph for value in node.outputs):
            value.shape = value.shape if value.is_graph_output() else None
    # Without limits, each weight's transpose is folded into it, whatever its size.
    onnxscript.optimizer.optimize(model, input_size_limit=2**31, output_size_limit=2**31)
    if isinstance(module, StudentLayer):
        fuse_attention(model.graph, module.attention.width // module.attention.design.head_size)
    elif isinstance(network, Network):
        fuse_attention(model.graph, network.config.num_attention_heads)
    onnxscript.optimizer.remove_unused_nodes(model)
    for node in model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    return ir.to_proto(model)


def _structure(network: AnyNetwork, module: nn.Module) -> str:
    """Describe a module with all that its trace depends on, some of which no repr shows."""
    if isinstance(module, StudentLayer):
        return repr(module.structure())
    if isinstance(network, Network):
        is_multi_label = isinstance(module, JudgedHead) and module.unit.multi_label
        return repr((module, network.config, is_multi_label))
    return repr((module, None if isinstance(network, StudentNetwork) else network.blueprint))


def _varying_axes(example: Tensor) -> dict[int, str]:
    if len(example) != _ROWS:
        return {0: "words"}
    return {0: "rows", 1: "tokens"} if example.shape[1] == _TOKENS else {0: "rows"}


def _trace(module: nn.Module, example: tuple[Tensor, ...]) -> onnx.ModelProto:
    """Trace a module to ONNX, and return the graph without its weights."""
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
    weights, initializers = module.state_dict(), program.model.graph.initializers
    for name in weights.keys() & initializers.keys():
        shape = weights[name].shape
        empty = onnx.TensorProto(name=name, data_type=onnx.TensorProto.FLOAT, dims=shape)
        initializers[name].const_value = ir.tensor(empty)
    return program.model_proto
