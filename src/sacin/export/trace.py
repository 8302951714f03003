"""From the parts of a network to fp32 ONNX graphs."""

import logging
import warnings

import onnx
import onnxscript.optimizer
import torch
from onnxscript import ir
from torch import Tensor, nn

from sacin.nn.encoder import Embeddings
from sacin.nn.network import Network

OPSET = 20  # the first with Gelu as one operator


class Tracer:
    """Tracing takes seconds, so parts of one structure share a trace and swap in their weights."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._traces: dict[str, onnx.ModelProto] = {}

    def graph(self, part: str) -> onnx.ModelProto:
        module = self._network.get_submodule(part)
        structure = repr(module)
        if structure not in self._traces:
            self._traces[structure] = _trace(module, self._example(module))
        model = ir.from_proto(self._traces[structure])
        for name, weight in module.state_dict().items():
            model.graph.initializers[name].const_value = ir.tensor(weight.numpy(), name=name)
        # Without limits, each weight's transpose is folded into it, whatever its size.
        onnxscript.optimizer.optimize(model, input_size_limit=2**31, output_size_limit=2**31)
        for node in model.graph:
            node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
        return ir.to_proto(model)

    def _example(self, module: nn.Module) -> tuple[Tensor, Tensor]:
        rows, tokens = 3, 5
        if isinstance(module, Embeddings):
            return torch.zeros(rows, tokens).long(), torch.zeros(rows, tokens).long()
        return torch.zeros(rows, tokens, self._network.config.hidden_size), torch.ones(rows, tokens)


def _trace(module: nn.Module, example: tuple[Tensor, Tensor]) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            example,
            dynamic_shapes=[{0: "rows", 1: "tokens"}] * len(example),
            opset_version=OPSET,
            optimize=False,  # keeps each weight under its name
            verbose=False,
        )
    assert program is not None
    return program.model_proto
