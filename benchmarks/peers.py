"""What a user would run instead: the same fine-tuned BERT encoder and last head, as one model."""

import logging
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from torch import Tensor, nn
from transformers import AutoModel

from sacin.nn.saved import load_network
from sacin.runtime.tokens import Padded, Reader, Text

Forward = Callable[[Padded], np.ndarray]
INPUTS = ("ids", "segments", "mask")


class PlainClassifier(nn.Module):
    def __init__(self, folder: Path, attention: str) -> None:
        super().__init__()
        network = load_network(folder, attention)
        self.encoder = AutoModel.from_config(network.config, add_pooling_layer=False)
        self.encoder.embeddings = network.embeddings.inner
        self.encoder.encoder.layer = nn.ModuleList(block.inner for block in network.blocks)
        self.head = network.last_head
        self.eval()

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor) -> Tensor:
        output = self.encoder(input_ids=ids, token_type_ids=segments, attention_mask=mask)
        return self.head(output.last_hidden_state, mask.float())


def classify(
    forward: Forward, tokenizer: Reader, batch_size: int, texts: Sequence[Text]
) -> np.ndarray:
    """From raw text to classes, in batches sorted by length."""
    tokens = tokenizer(texts)
    order = np.argsort(tokens.lengths)
    classes = np.empty(len(texts), int)
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        padded = tokens.padded(rows)
        classes[rows] = forward(padded._replace(mask=padded.mask.astype(np.int64))).argmax(-1)
    return classes


def torch_fp32(folder: Path, threads: int) -> Forward:
    torch.set_num_threads(threads)
    model = PlainClassifier(folder, "sdpa")

    @torch.inference_mode()
    def forward(padded: Padded) -> np.ndarray:
        return model(*map(torch.from_numpy, padded[:3])).numpy()

    return forward


def stock_int8_graphs(folder: Path, scratch: Path) -> dict[str, Path]:
    """`quantize_dynamic`, with and without ONNX Runtime's transformer optimiser before it."""
    model = PlainClassifier(folder, "eager")
    example = tuple(torch.ones(3, 5, dtype=torch.long) for _ in INPUTS)
    example[-1][0, -1] = 0  # some padding, or tracing would leave the mask out
    export = partial(torch.onnx.export, model, example, input_names=list(INPUTS), verbose=False)
    axes = {0: "rows", 1: "tokens"}
    plain, optimised = scratch / "plain.onnx", scratch / "optimised.onnx"
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        export(plain, dynamic_shapes=[axes] * 3, opset_version=20, external_data=False)
        # The optimiser recognises attention only in what the older exporter writes.
        export(
            optimised,
            dynamic_axes=dict.fromkeys(INPUTS, axes),
            opset_version=17,
            dynamo=False,
        )
    config = model.encoder.config
    fused = optimize_model(str(optimised), "bert", config.num_attention_heads, config.hidden_size)
    if fused.get_fused_operator_statistics()["Attention"] != config.num_hidden_layers:
        raise SystemExit("the optimiser did not fuse attention, so the peer would be unfairly slow")
    fused.save_model_to_file(str(optimised))
    for path in (plain, optimised):
        graph = onnx.load(path)
        del graph.graph.value_info[:]  # the quantiser infers shapes again, and trips over these
        quantize_dynamic(
            graph,
            path,
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
    return {"plain export": plain, "transformer optimiser": optimised}


def onnx_runtime(path: Path, threads: int, disabled: Sequence[str] = ()) -> Forward:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Or its idle threads would spin on into the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = ort.InferenceSession(path, options, disabled_optimizers=list(disabled))
    # The optimiser narrows the inputs to 32 bits.
    types = {i.name: np.int32 if "32" in i.type else np.int64 for i in session.get_inputs()}
    return lambda padded: session.run(
        None, {n: getattr(padded, n).astype(t) for n, t in types.items()}
    )[0]
