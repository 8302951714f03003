"""Makes what a user would run instead: the same fine-tuned BERT encoder and last head, whole."""

import logging
import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path

import sides  # first: it switches off the peers' telemetry

# isort: split
import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from plain import PlainClassifier
from transformers import PreTrainedTokenizerFast

from sacin.data.dataset import Dataset
from sacin.files import staged
from sacin.runtime.tokens import Subwords, Text

_OPENVINO_CALIBRATION_ROWS = 32


def convert(backbone: Path, dataset: Dataset, folder: Path) -> None:
    """Fills `folder` with a file or folder for each entry of `sides.FILES`."""
    model = PlainClassifier(backbone, "eager")
    logging.disable(logging.WARNING)
    with staged(folder) as partial, warnings.catch_warnings(action="ignore"):
        partial.mkdir()
        paths = {name: partial / file for name, file in sides.FILES.items()}
        exported = convert_for_onnx_runtime(model, partial)
        _openvino(exported, Subwords.load(backbone), dataset.texts("train"), paths[sides.OPENVINO])
        _ctranslate2(model, backbone, paths[sides.CTRANSLATE2])
        _fasttext(dataset, paths[sides.FASTTEXT])
        exported.unlink()
    logging.disable(logging.NOTSET)


def convert_for_onnx_runtime(model: PlainClassifier, folder: Path) -> Path:
    """Gives the fp32 graph that it started from."""
    exported = _export(model, folder / "fp32.onnx")
    for name in (sides.ORT, sides.ORT_TUNED):
        _onnx_runtime(model, exported, folder / sides.FILES[name], fuse_norms=name == sides.ORT)
    return exported


def _export(model: PlainClassifier, path: Path) -> Path:
    example = tuple(torch.ones(3, 5, dtype=torch.long) for _ in sides.INPUTS)
    example[-1][0, -1] = 0  # some padding, or tracing would leave the mask out
    torch.onnx.export(
        model,
        example,
        path,
        input_names=list(sides.INPUTS),
        dynamic_axes={name: {0: "rows", 1: "tokens"} for name in sides.INPUTS},
        opset_version=17,
        dynamo=False,  # the optimiser recognises attention only in what the older exporter writes
    )
    return path


def _onnx_runtime(model: PlainClassifier, exported: Path, path: Path, fuse_norms: bool) -> None:
    config = model.encoder.config
    shape = config.num_attention_heads, config.hidden_size
    fused = optimize_model(str(exported), "bert", *shape)
    if fused.get_fused_operator_statistics()["Attention"] != config.num_hidden_layers:
        raise SystemExit("the optimiser did not fuse attention, so the peer would be unfairly slow")
    graph = fused.model
    if not fuse_norms:
        _split_norms(graph.graph)
    del graph.graph.value_info[:]  # the quantiser infers shapes again, and trips over these
    quantize_dynamic(
        graph,
        path,
        weight_type=QuantType.QInt8,
        per_channel=True,
        reduce_range=True,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def _split_norms(graph: onnx.GraphProto) -> None:
    """Undoes one fusion, whose kernel is slow, after the fusion of attention has relied on it."""
    nodes, make = [], onnx.helper.make_node
    for node in graph.node:
        if node.op_type != "SkipLayerNormalization":
            nodes.append(node)
            continue
        total, skip, scale, shift, *bias = node.input
        for index, term in enumerate([*bias, skip]):
            nodes.append(make("Add", [total, term], [total := f"{node.name}_sum_{index}"]))
        epsilon = onnx.helper.get_node_attr_value(node, "epsilon")
        operands = [total, scale, shift]
        nodes.append(make("LayerNormalization", operands, node.output[:1], epsilon=epsilon))
    graph.ClearField("node")
    graph.node.extend(nodes)


def _openvino(exported: Path, tokenizer: Subwords, texts: Sequence[Text], folder: Path) -> None:
    import nncf
    import openvino

    tokens = tokenizer(texts[:: len(texts) // _OPENVINO_CALIBRATION_ROWS + 1])
    samples = [sides.feed(tokens.padded(np.array([row]))) for row in range(len(tokens.lengths))]
    model = nncf.quantize(
        openvino.Core().read_model(exported),
        nncf.Dataset(samples),
        model_type=nncf.ModelType.TRANSFORMER,
        subset_size=len(samples),
    )
    openvino.save_model(model, folder / "model.xml")


def _ctranslate2(model: PlainClassifier, backbone: Path, folder: Path) -> None:
    """It converts encoders alone, so the last head runs as our fp32 graph of it."""
    from ctranslate2.converters.transformers import BertLoader

    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(backbone / Subwords.FILE_NAME))
    tokenizer.unk_token = tokenizer.convert_ids_to_tokens(0)  # it wants one, and is given only ids
    specification = BertLoader()(model.encoder, tokenizer)
    specification.validate()
    specification.optimize(quantization="int8")
    folder.mkdir()
    specification.save(str(folder))
    last = model.encoder.config.num_hidden_layers - 1
    shutil.copy(backbone / f"heads.{last}.onnx", folder / "head.onnx")


def _fasttext(dataset: Dataset, path: Path) -> None:
    import fasttext

    rows = zip(dataset.classes("train"), dataset.texts("train"), strict=True)
    lines = path.with_suffix(".txt")
    lines.write_text("".join(f"__label__{c} {sides.spaced(text)}\n" for c, text in rows), "utf-8")
    options = {"dim": 16, "wordNgrams": 2, "bucket": 200_000, "epoch": 50, "lr": 1.0}
    fasttext.train_supervised(str(lines), thread=12, verbose=0, **options).save_model(str(path))
    lines.unlink()
