"""Rewrites of an fp32 graph that make it faster and change no result."""

from onnxscript import ir


def fuse_attention(graph: ir.Graph, heads: int) -> None:
    """Let each Attention split and join its heads itself, in place of four transposed copies.

    Rotary positions act on the split heads, so such a layer keeps its copies.
    """
    for attention in [node for node in graph if node.op_type == "Attention"]:
        _expand_mask(graph, attention)
        whole = [_before(value, "Transpose", "Reshape") for value in attention.inputs[:3]]
        if not all(whole):
            continue
        for index, value in enumerate(whole):
            attention.replace_input_with(index, value)
        for name in ("q_num_heads", "kv_num_heads"):
            attention.attributes.add(ir.AttrInt64(name, heads))
        (transpose,) = attention.outputs[0].consumers()
        (reshape,) = transpose.outputs[0].consumers()
        attention.outputs[0].shape = None
        ir.convenience.replace_all_uses_with(reshape.outputs[0], attention.outputs[0])


def _expand_mask(graph: ir.Graph, attention: ir.Node) -> None:
    """ONNX Runtime wants a row of the mask (rows, 1, queries, tokens) for each query."""
    mask = attention.inputs[3]
    tokens = ir.node("Shape", [mask], {"start": 3})
    one = ir.node("Shape", [mask], {"start": 1, "end": 2})
    shape = ir.node("Concat", [*tokens.outputs, *one.outputs], {"axis": 0})
    expanded = ir.node("Expand", [mask, *shape.outputs])
    graph.insert_before(attention, [tokens, one, shape, expanded])
    attention.replace_input_with(3, expanded.outputs[0])


def _before(value: ir.Value | None, *operators: str) -> ir.Value | None:
    """Follow `value` back through these operators, if they are what made it."""
    for operator in operators:
        producer = value and value.producer()
        value = producer.inputs[0] if producer and producer.op_type == operator else None
    return value
