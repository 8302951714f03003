"""A model folder as older versions wrote it. The names and fields here are theirs, for good."""

import shutil

import pytest
from safetensors.numpy import load_file, save_file
from toys import make_rows, write_csv

import sacin
from sacin.files import read_json, write_json


def dense(*names):
    return [f"{name}.{kind}" for name in names for kind in ("weight", "bias")]


def attention(name):
    maps = (f"{name}.{part}" for part in ("query", "value", "information_and_gate"))
    return [*dense(*maps), f"{name}.key.weight"]


def head(name):
    return [*attention(f"{name}.attention"), *dense(f"{name}.output")]


ENHANCER_HEAD = [
    *dense("narrow", "widen", "norm", "halting_gate"),
    *("convolution.kernels", "local_weight", *attention("fusion"), *head("classifier")),
]
HEADS = [name for layer in range(6) for name in head(f"heads.{layer}")]
HEADS += [f"enhancer.head.{name}" for name in ENHANCER_HEAD]
ENCODER = ("embeddings.inner.", *(f"blocks.{n}.inner." for n in range(6)), "enhancer.blocks.")


def only(fields, *keys):
    return {key: fields[key] for key in keys}


@pytest.fixture(scope="module")
def current(finished_run, tmp_path_factory):
    """Before format 4, the enhancer's answer was always used."""
    folder = shutil.copytree(finished_run / "model", tmp_path_factory.mktemp("current") / "model")
    model = read_json(folder / "model.json")
    model["points"]["paper"]["policy"]["trusts_enhancer"] = True
    write_json(folder / "model.json", model)
    return folder


@pytest.mark.parametrize("backend", ["onnx", "torch"])
def test_format_1_opens_and_answers_the_same(current, tmp_path, backend):
    folder = shutil.copytree(current, tmp_path / "model")
    weights = load_file(folder / "backbone/weights.safetensors")
    names = [*HEADS, *(name for name in weights if name.startswith(ENCODER))]
    save_file(only(weights, *names), folder / "backbone/weights.safetensors")
    network = read_json(folder / "backbone/network.json")
    network = only(network, "classes", "head_width", "enhancer_layers", "encoder")
    write_json(folder / "backbone/network.json", network)
    model = read_json(folder / "model.json")
    paper = only(model["points"]["paper"]["policy"], "exit_threshold", "enhance_threshold")
    paper |= {"rule": "sample_adaptive", "first_layer": 3, "window": 2}
    model["points"] = {"paper": {"policy": paper}, "full": {"policy": {"rule": "full"}}}
    model |= {"format_version": 1, "provenance": {"backbone": "toy", "max_length": 48}}
    write_json(folder / "model.json", model)

    texts = [text for text, _ in make_rows(100, seed=2)]
    old, new = (sacin.load(path, backend=backend) for path in (folder, current))
    for point in ("paper", "full"):
        assert old.predict(texts, point) == new.predict(texts, point)


@pytest.mark.parametrize("backend", ["onnx", "torch"])
def test_format_2_opens_and_answers_the_same(current, tmp_path, cli, backend):
    folder = shutil.copytree(current, tmp_path / "model")
    network, model = read_json(folder / "backbone/network.json"), read_json(folder / "model.json")
    del network["multi_label"], model["joins_text"], model["label_columns"]
    model["chains"] = [only(c, "name", "embeddings", "steps", "is_bag") for c in model["chains"]]
    model["points"] = {
        n: only(p, "policy", "targets", "promise") for n, p in model["points"].items()
    }
    del model["points"]["paper"]["policy"]["trusts_enhancer"]
    model["provenance"]["settings"]["data"] = {"label_column": "label", "encoding": "utf-8-sig"}
    write_json(folder / "backbone/network.json", network)
    write_json(folder / "model.json", model | {"format_version": 2})

    rows = make_rows(100, seed=2)
    old, new = (sacin.load(path, backend=backend) for path in (folder, current))
    for point in ("paper", "fast", "full"):
        assert old.predict(dict(rows).keys(), point) == new.predict(dict(rows).keys(), point)
    data = write_csv(tmp_path / "new.csv", rows)
    assert cli("calibrate", folder, data, "--out", tmp_path / "again")[0] == 0


def test_format_3_opens_and_answers_the_same(current, tmp_path):
    folder = shutil.copytree(current, tmp_path / "model")
    model = read_json(folder / "model.json")
    del model["points"]["paper"]["policy"]["trusts_enhancer"]
    write_json(folder / "model.json", model | {"format_version": 3})
    texts = [text for text, _ in make_rows(100, seed=2)]
    old, new = (sacin.load(path).predict(texts) for path in (folder, current))
    assert old == new
    assert "enhanced" in {prediction.route for prediction in old}
