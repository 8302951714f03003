"""Rewrites an fp32 graph to int8, with a scale for each token, or a fixed one after a Clip.

ONNX Runtime's own dynamic quantisation takes one scale for the whole batch, which makes a row's
answer depend on its neighbours and on padding.
"""

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from sacin.nn.packing import BYTE_LIMIT, TRITS_OF_BYTE, WEIGHT_LIMIT, to_int8, to_two_bits

_CONTRIB = "com.microsoft"


def quantize(model: onnx.ModelProto, two_bits: bool = False) -> onnx.ModelProto:
    """Every product with a weight matrix, and every embedding table, goes to 8 bits.

    With `two_bits`, a ternary matrix is stored in 2, which ONNX Runtime widens as it loads.
    """
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    rewriter = _Rewriter(two_bits)
    clips, biases = _clips(model.graph, constants), _biases(model.graph, constants)
    done = set(clips)  # outputs whose nodes are folded into a product
    for node in model.graph.node:
        weight = _weight_matrix(node, constants)
        if node.output[0] in done:
            continue
        if weight is None:
            rewriter.nodes.append(node)
        elif node.op_type == "Gather":
            rewriter.lookup(weight, node.input[1], node.output[0])
        elif node.input[0] in clips:
            bias, output = biases.get(node.output[0], ("", node.output[0]))
            rewriter.clipped_product(clips[node.input[0]], weight, bias, output)
            done.add(output)
        else:
            rewriter.product(node.input[0], weight, node.output[0])

    used = {name for node in rewriter.nodes for name in node.input}
    graph = helper.make_graph(
        rewriter.nodes,
        model.graph.name,
        model.graph.input,
        model.graph.output,
        [tensor for tensor in [*constants.values(), *rewriter.constants] if tensor.name in used],
        value_info=[info for info in model.graph.value_info if info.name in used],
    )
    opsets = [*model.opset_import, helper.make_opsetid(_CONTRIB, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version)


def _weight_matrix(node: onnx.NodeProto, constants: dict[str, TensorProto]) -> np.ndarray | None:
    """Give the fp32 matrix that a node multiplies by or looks rows up in, if it has one."""
    place = {"MatMul": 1, "Gather": 0}.get(node.op_type)
    weight = None if place is None else constants.get(node.input[place])
    is_matrix = weight and len(weight.dims) == 2 and weight.data_type == TensorProto.FLOAT
    return numpy_helper.to_array(weight) if weight and is_matrix else None


class _Clipped(NamedTuple):
    value: str  # before the Clip
    low: float
    high: float


def _clips(graph: onnx.GraphProto, constants: dict[str, TensorProto]) -> dict[str, _Clipped]:
    """Find each Clip that feeds only matrix products, by the name of its output."""
    multiplied = {node.input[0] for node in graph.node if node.op_type == "MatMul"}
    multiplied -= {name for node in graph.node if node.op_type != "MatMul" for name in node.input}
    return {
        node.output[0]: _Clipped(
            node.input[0], *(numpy_helper.to_array(constants[n]).item() for n in node.input[1:])
        )
        for node in graph.node
        if node.op_type == "Clip" and node.output[0] in multiplied
    }


def _biases(
    graph: onnx.GraphProto, constants: dict[str, TensorProto]
) -> dict[str, tuple[str, str]]:
    """Find each value to which a constant is added. Returns that constant and the sum."""
    adds = [node for node in graph.node if node.op_type == "Add" and node.input[1] in constants]
    return {node.input[0]: (node.input[1], node.output[0]) for node in adds}


class _Rewriter:
    """Collects the nodes and constants of the int8 graph."""

    def __init__(self, two_bits: bool) -> None:
        self._two_bits = two_bits
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._zero_point = self._constant(np.uint8(128))
        self._least_peak = self._constant(np.float32(1e-12))
        self._quantized: dict[str, tuple[str, str]] = {}
        self._in_range: dict[_Clipped, tuple[str, str, str]] = {}

    def product(self, activations: str, weight: np.ndarray, output: str) -> None:
        """Add an int8 matrix product, whose input has a scale for each token."""
        codes, token_scale = self._per_token(activations)
        if ternary := self._ternary(weight.T):
            weight_codes, column_scale = self._node("Transpose", ternary[0]), ternary[1]
        else:
            by_output, column_scale = to_int8(weight.T, WEIGHT_LIMIT)
            weight_codes = self._constant(by_output.T)
        # The kernel takes a scale for each token too, which it applies in place.
        operands = [codes, weight_codes, token_scale, self._constant(column_scale[:, 0])]
        self.nodes.append(
            helper.make_node(
                "MatMulIntegerToFloat", [*operands, self._zero_point], [output], domain=_CONTRIB
            )
        )

    def clipped_product(
        self, clipped: _Clipped, weight: np.ndarray, bias: str, output: str
    ) -> None:
        """Add an int8 product with a fixed input scale. Quantising does the clipping."""
        if clipped not in self._in_range:
            step = (clipped.high - clipped.low) / 255
            scale = self._constant(np.float32(step))
            zero = self._constant(np.uint8(round(-clipped.low / step)))
            codes = self._node("QuantizeLinear", clipped.value, scale, zero)
            self._in_range[clipped] = codes, scale, zero
        codes, scale, zero = self._in_range[clipped]
        by_output, column_scale = to_int8(weight.T, WEIGHT_LIMIT)
        operands = [codes, self._constant(by_output.T), scale, self._constant(column_scale[:, 0])]
        self.nodes.append(
            helper.make_node(
                "MatMulIntegerToFloat", [*operands, zero, "", bias], [output], domain=_CONTRIB
            )
        )

    def lookup(self, table: np.ndarray, ids: str, output: str) -> None:
        """Add a lookup in an int8 embedding table."""
        if ternary := self._ternary(table):
            codes, scales = ternary
        else:
            by_row, scales = to_int8(table, BYTE_LIMIT)
            codes = self._constant(by_row)
        values = self._node("Cast", self._node("Gather", codes, ids), to=TensorProto.FLOAT)
        scale = self._node("Gather", self._constant(scales), ids)
        self.nodes.append(helper.make_node("Mul", [values, scale], [output]))

    def _ternary(self, matrix: np.ndarray) -> tuple[str, np.ndarray] | None:
        """The name of its int8 codes, and its rows' scales."""
        if not (packed := self._two_bits and to_two_bits(matrix)):
            return None
        indices = self._node("Cast", self._constant(packed[0]), to=TensorProto.INT32)
        fours = self._node("Gather", self._constant(TRITS_OF_BYTE), indices)
        return self._node("Reshape", fours, self._constant(np.array(matrix.shape))), packed[1]

    def _per_token(self, activations: str) -> tuple[str, str]:
        """Codes and scales, made once for the queries, keys and values that share them."""
        if activations not in self._quantized:
            minus_one = self._constant(np.array([-1]))
            # Two reductions and one per-axis quantisation: no pass copies the activations.
            highest = self._node("ReduceMax", activations, minus_one)
            lowest = self._node("ReduceMin", activations, minus_one)
            peak = self._node("Max", highest, self._node("Neg", lowest), self._least_peak)
            scale = self._node("Div", peak, self._constant(np.float32(BYTE_LIMIT)))
            scales = self._node("Reshape", scale, minus_one)
            zero_points = self._node("Expand", self._zero_point, self._node("Shape", scales))
            tokens = self._node("Flatten", activations, axis=-1)
            codes = self._node("QuantizeLinear", tokens, scales, zero_points, axis=0)
            codes = self._node("Reshape", codes, self._node("Shape", activations))
            self._quantized[activations] = codes, scale
        return self._quantized[activations]

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"int8_value_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _constant(self, value: np.ndarray | np.generic) -> str:
        name = f"int8_constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
