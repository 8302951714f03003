"""Each side of the speed benchmark, as a function from raw texts to class numbers.

A side imports only what it needs, so that the memory of its process is its own.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import sacin
from sacin.routing.calibration import Point
from sacin.runtime.hashing import words_of
from sacin.runtime.tokens import Padded, Subwords, Text

os.environ.update(CI="true", NNCF_CI="1")  # or OpenVINO and its quantiser would call home

Forward = Callable[[Padded], np.ndarray]
Classify = Callable[[Sequence[Text]], list[int]]

INPUTS = ("ids", "segments", "mask")
ORT, ORT_TUNED = "ONNX Runtime int8", "ONNX Runtime int8, tuned"
CTRANSLATE2, OPENVINO = "CTranslate2 int8", "OpenVINO int8"
TRANSFORMERS, FASTTEXT = "transformers", "fastText"
FILES = {
    ORT: "stock.onnx",
    ORT_TUNED: "tuned.onnx",
    CTRANSLATE2: "ctranslate2",
    OPENVINO: "openvino",
    FASTTEXT: "fasttext.bin",
}


class Side(NamedTuple):
    name: str
    run: str  # the folder that the pipeline filled
    threads: int
    device: str
    workers: int = 1  # a peer's batches in flight, which share its threads
    batch_tokens: int = 512
    policy: dict[str, Any] | None = None  # ours have one

    @property
    def backbone(self) -> Path:
        return Path(self.run, "model", "backbone")

    @property
    def path(self) -> Path:
        return Path(self.run, "peers", FILES[self.name])

    def open(self) -> Classify:
        os.environ.setdefault("RAYON_NUM_THREADS", str(self.threads))
        if self.policy:
            return _sacin(self)
        return _fasttext(self) if self.name == FASTTEXT else self.batched(ENCODERS[self.name](self))

    def batched(self, forward: Forward) -> Classify:
        """Batches are sorted by length and bounded by tokens, which beats a count of rows."""
        tokenizer, pool = Subwords.load(self.backbone), ThreadPoolExecutor(self.workers)

        def classify(texts: Sequence[Text]) -> list[int]:
            tokens, classes = tokenizer(texts), np.empty(len(texts), int)
            waiting, batches = np.argsort(-tokens.lengths), []
            while len(waiting):
                size = max(1, self.batch_tokens // tokens.lengths[waiting[0]])
                batches.append(waiting[:size])
                waiting = waiting[size:]
            run_each = pool.map if self.workers > 1 else map
            answers = run_each(lambda rows: forward(tokens.padded(rows)).argmax(-1), batches)
            classes[np.concatenate(batches)] = np.concatenate(list(answers))
            return classes.tolist()

        return classify

    def file_bytes(self) -> int:
        """Of the weights and graphs that it loads."""
        if self.policy and self.device == "cpu":
            paths = list(self.backbone.parent.rglob("*.onnx"))
        elif self.policy or self.name == TRANSFORMERS:
            paths = list(self.backbone.glob("*.safetensors"))
        else:
            paths = [self.path] if self.path.is_file() else list(self.path.iterdir())
        return sum(path.stat().st_size for path in paths)


def feed(
    padded: Padded, dtype: type = np.int64, names: Sequence[str] = INPUTS
) -> dict[str, np.ndarray]:
    return {name: getattr(padded, name).astype(dtype) for name in names}


def spaced(text: Text) -> str:
    """fastText splits at spaces alone."""
    return " ".join(words_of(text if isinstance(text, str) else " ".join(text)))


def _sacin(side: Side) -> Classify:
    classifier = sacin.load(side.backbone.parent, threads=side.threads, device=side.device)
    classifier.manifest.points["timed"] = point = Point(policy=side.policy)
    classifier.scheduler.load(point.policy)
    numbers = {label: number for number, label in enumerate(classifier.labels)}
    return lambda texts: [numbers[p.label] for p in classifier.predict(texts, "timed")]


def _fasttext(side: Side) -> Classify:
    import fasttext

    model = fasttext.load_model(str(side.path))
    return lambda texts: [
        int(label.removeprefix("__label__"))
        for (label,) in model.predict(list(map(spaced, texts)))[0]
    ]


def _session(path: Path, threads: int, disabled: Sequence[str] = ()) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return ort.InferenceSession(path, options, disabled_optimizers=list(disabled))


def _onnx_runtime(side: Side) -> Forward:
    disabled = ["SkipLayerNormFusion"] * (side.name == ORT_TUNED)
    session = _session(side.path, side.threads // side.workers, disabled)
    dtype = np.int32 if "32" in session.get_inputs()[0].type else np.int64
    names = [node.name for node in session.get_inputs()]  # DistilBERT's has no segments
    return lambda padded: session.run(None, feed(padded, dtype, names))[0]


def _ctranslate2(side: Side) -> Forward:
    import ctranslate2

    threads = {"inter_threads": side.workers, "intra_threads": side.threads // side.workers}
    encoder = ctranslate2.Encoder(str(side.path), compute_type="int8", **threads)
    head = _session(side.path / "head.onnx", 1)

    def forward(padded: Padded) -> np.ndarray:
        lengths = padded.mask.sum(1).astype(int)
        ids, segments = (
            [row[:n] for row, n in zip(array.tolist(), lengths, strict=True)]
            for array in padded[:2]
        )
        hidden = encoder.forward_batch(ids, token_type_ids=segments).last_hidden_state
        return head.run(None, {"hidden": np.asarray(hidden), "mask": padded.mask})[0]

    return forward


def _openvino(side: Side) -> Forward:
    import openvino

    options = {"NUM_STREAMS": side.workers, "INFERENCE_NUM_THREADS": side.threads}
    model = openvino.Core().compile_model(side.path / "model.xml", "CPU", options)
    own = threading.local()

    def forward(padded: Padded) -> np.ndarray:
        if not hasattr(own, "request"):
            own.request = model.create_infer_request()
        return own.request.infer(feed(padded))[0]

    # Its bindings can deadlock if their first call is made by two threads at once.
    forward(Padded(np.ones((1, 2)), np.zeros((1, 2)), np.ones((1, 2))))
    return forward


def _transformers(side: Side) -> Forward:
    """In fp32 on a CPU, and in half precision on a GPU."""
    import torch
    from plain import PlainClassifier

    torch.set_num_threads(side.threads // side.workers)
    dtype = torch.float32 if side.device == "cpu" else torch.float16
    model = PlainClassifier(side.backbone, "sdpa").to(side.device, dtype)

    @torch.inference_mode()
    def forward(padded: Padded) -> np.ndarray:
        inputs = (torch.from_numpy(array).to(side.device) for array in feed(padded).values())
        return model(*inputs).float().cpu().numpy()

    return forward


ENCODERS: dict[str, Callable[[Side], Forward]] = {
    ORT: _onnx_runtime,
    ORT_TUNED: _onnx_runtime,
    CTRANSLATE2: _ctranslate2,
    OPENVINO: _openvino,
    TRANSFORMERS: _transformers,
}
