import shutil

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper, numpy_helper
from toys import make_rows

import sacin
from sacin.errors import SacinError
from sacin.export import exporter as exporter_module
from sacin.export.exporter import Exporter, falls_short
from sacin.export.quantize import quantize
from sacin.export.trace import graph_of
from sacin.nn.saved import load_network
from sacin.runtime.manifest import Manifest

TEXTS = [text for text, _ in make_rows(200, seed=5)]


def int8_product(activations, weight):
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "product",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", "tokens", len(weight)])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weight.astype(np.float32), "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    session = ort.InferenceSession(quantize(model).SerializeToString())
    return session.run(None, {"x": activations.astype(np.float32)})[0]


def test_each_token_has_its_own_scale():
    generator = np.random.default_rng(0)
    activations = generator.normal(size=(2, 3, 64)) * [[[1e-3], [1], [1e3]]]
    weight = generator.normal(size=(64, 32))
    exact = activations @ weight
    error = np.linalg.norm(int8_product(activations, weight) - exact, axis=-1)
    relative = error / np.linalg.norm(exact, axis=-1)
    assert 1e-4 < relative.min() <= relative.max() < 0.03


def test_the_largest_values_do_not_saturate_and_zeros_stay_zero():
    activations = np.stack([np.ones(64), -np.ones(64), np.zeros(64)])[None]
    np.testing.assert_allclose(
        int8_product(activations, np.ones((64, 4)))[0, :, 0], [64, -64, 0], rtol=1e-5
    )


def test_a_clipped_product_has_one_fixed_scale_and_adds_its_bias():
    generator = np.random.default_rng(0)
    x, weight = generator.normal(size=(2, 3, 64)), generator.normal(size=(64, 8))
    constants = {"low": np.array(-0.5), "high": np.array(2.05), "w": weight, "b": np.arange(8)}
    nodes = [("Clip", ["x", "low", "high"], ["c"]), ("MatMul", ["c", "w"], ["p"])]
    graph = helper.make_graph(
        [helper.make_node(*node) for node in [*nodes, ("Add", ["p", "b"], ["y"])]],
        "clipped",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(a.astype(np.float32), name) for name, a in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    int8 = quantize(model)
    assert [node.op_type for node in int8.graph.node] == ["QuantizeLinear", "MatMulIntegerToFloat"]
    (y,) = ort.InferenceSession(int8.SerializeToString()).run(None, {"x": x.astype(np.float32)})
    np.testing.assert_allclose(y, x.clip(-0.5, 2.05) @ weight + np.arange(8), atol=0.3)


def test_every_layer_of_the_model_is_int8(finished_run):
    paths = list((finished_run / "model/backbone").glob("*blocks*.onnx"))
    assert len(paths) == 6 + 3
    for path in paths:
        matrices = [t for t in onnx.load(path).graph.initializer if len(t.dims) == 2]
        assert [tensor.data_type for tensor in matrices] == [TensorProto.INT8] * 6
        assert b"site-packages" not in path.read_bytes()


@pytest.fixture(scope="module")
def network(finished_run):
    return load_network(finished_run / "trained/backbone")


@pytest.fixture
def folder(finished_run, tmp_path):
    return shutil.copytree(finished_run / "exported", tmp_path / "exported")


def exporter_of(folder, network):
    return Exporter(folder, Manifest.load(folder).reference, network, None, "cpu", 1)


def test_a_layer_that_int8_ruins_stays_in_fp32(folder, network, monkeypatch):
    ruined = graph_of(network, "blocks.5")

    def quantize_badly(model, two_bits):
        result = quantize(model, two_bits)
        if model.graph.initializer == ruined.graph.initializer:
            (gain,) = (
                t for t in result.graph.initializer if t.name == "inner.output.LayerNorm.weight"
            )
            gain.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(gain), gain.name))
        return result

    monkeypatch.setattr(exporter_module, "quantize", quantize_badly)
    result = exporter_of(folder, network).quantize(TEXTS, 0.97)
    assert result["kept_in_fp32"] == ["blocks.5"]
    Manifest.load(folder).model_copy(update={"files": None}).save(folder)  # hash the new graphs
    served, exact = (sacin.load(folder, backend=name).predict(TEXTS) for name in ("onnx", "torch"))
    assert np.mean([a.label == b.label for a, b in zip(served, exact, strict=True)]) >= 0.97


@pytest.mark.parametrize(
    ("rows", "differing", "least", "expected"),
    [(100, 3, 0.985, False), (100, 5, 0.985, True), (1000, 30, 0.985, True), (9, 1, 1.0, True)],
)
def test_a_few_near_ties_in_a_small_split_do_not_undo_int8(rows, differing, least, expected):
    assert falls_short(np.arange(rows) >= differing, least) == expected


def test_a_graph_that_differs_from_torch_stops_the_export(folder, network, monkeypatch):
    def wrong_head(network, part):
        return graph_of(network, part.replace("heads.1", "heads.0"))

    monkeypatch.setattr(exporter_module, "graph_of", wrong_head)
    with pytest.raises(SacinError, match="differ from torch"):
        exporter_of(folder, network).check_fp32(TEXTS)
