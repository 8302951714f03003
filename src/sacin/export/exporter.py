"""Checking the exported graphs against torch, and keeping the layers that hurt in fp32."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.external_data_helper import set_external_data
from scipy import stats

from sacin.errors import SacinError
from sacin.export.quantize import quantize
from sacin.export.trace import graph_of
from sacin.nn.packing import PACKED_FILE
from sacin.nn.saved import AnyNetwork
from sacin.routing.cascade import Submodel
from sacin.routing.correctness import differ
from sacin.routing.inference import Outcome
from sacin.routing.policies import Thresholds
from sacin.runtime.classifier import open_cascade
from sacin.runtime.tokens import Text

log = logging.getLogger(__name__)

_EXACT_ROWS = 16
_FP32_TOLERANCE = 1e-2  # on logits; a wrong graph is off by far more, and rounding by far less
_RANKING_ROWS = 64
_SIGNIFICANCE = 0.05
_LEAST_SHARED_BYTES = 128


class Exporter:
    """Writes one submodel's graphs, at first in fp32, into a folder that has its torch weights."""

    def __init__(
        self,
        folder: Path,
        submodel: Submodel,
        network: AnyNetwork,
        base: Submodel | None,
        device: str,
        threads: int | None,
    ) -> None:
        self._folder, self._submodel = folder / submodel.name, submodel
        self._policy = Thresholds(thresholds={}, last=submodel.last_step.name)
        needed = [submodel, base] if base else [submodel]
        opened = partial(open_cascade, folder, needed, network.blueprint.classes, threads)
        self._torch = opened("torch", device, half=False)
        self._open_onnx = partial(opened, "onnx", "cpu")
        self._graphs = {part: graph_of(network, part) for part in submodel.parts}
        packed = self._folder / PACKED_FILE
        self._packed = packed.read_bytes() if packed.exists() else None
        self._write(submodel.parts, int8=False)

    def quantize(
        self, texts: Sequence[Text], min_agreement: float, is_strict: bool = False
    ) -> dict[str, Any]:
        """Rewrite the graphs to int8, but for the layers that must stay in fp32 to agree enough.

        Unless `is_strict`, a miss within sampling error is let pass.
        """
        submodel = self._submodel
        reference = self._torch.route(texts, self._policy).classes
        # The heads of Transformer layers stay in fp32: they cost little, and thresholds read them.
        heads = [step.head.name for step in submodel.steps if step.head and not submodel.is_tiny]
        self._write([part for part in submodel.parts if part not in heads], int8=True)
        kept: list[str] = []
        # A packed network was trained for int8, and one layer in fp32 would double its size.
        worst_first: list[str] | None = [] if self._packed else None
        while True:
            agrees = ~differ(self._full(texts).classes, reference)
            agreement = np.mean(agrees)
            if agreement >= min_agreement or not (is_strict or falls_short(agrees, min_agreement)):
                break
            if worst_first is None:
                log.info("int8 agrees with fp32 on %.1f%%: finding the cause", 100 * agreement)
                worst_first = self._rank_by_harm(texts[:_RANKING_ROWS])
            if not worst_first:
                break
            kept.append(worst_first.pop(0))
            self._write(kept[-1:], int8=False)
        log.info(
            "%s: int8 agrees with fp32 on %.1f%% of %d rows",
            submodel.name,
            100 * agreement,
            len(texts),
        )
        if kept:
            log.warning("to reach export.min_agreement, these stay in fp32: %s", ", ".join(kept))
        return {"agreement": agreement, "rows": len(texts), "kept_in_fp32": kept}

    def check_fp32(self, texts: Sequence[Text]) -> float:
        """Before quantisation blurs the comparison, check that every head matches torch."""
        texts, names = texts[:_EXACT_ROWS], [self._submodel.name]
        expected = self._torch.record(texts, names).arrays
        actual = self._open_onnx().record(texts, names).arrays
        outputs = [name for name in expected if name.startswith(("logits.", "scalar."))]
        errors = [np.abs(actual[n] - expected[n]).reshape(len(texts), -1).max(1) for n in outputs]
        # Rounding can decide which of two tokens is dropped, and so change a row or two.
        drops = any(step.drops_tokens for step in self._submodel.steps)
        error = np.quantile(np.max(errors, 0), 0.8 if drops else 1)
        if not error <= _FP32_TOLERANCE:
            raise SacinError(
                f"the ONNX graphs differ from torch by {error:.2g} before quantisation"
            )
        return float(error)

    def _rank_by_harm(self, texts: Sequence[Text]) -> list[str]:
        """The encoder's parts, by how much closer to torch it gets with each one in fp32."""
        expected = self._torch.route(texts, self._policy).log_probs
        layers = [step.block.name for step in self._submodel.steps if step.route != "enhanced"]
        error_without = {}
        for part in [self._submodel.embeddings.name, *layers]:
            self._write([part], int8=False)
            error_without[part] = np.abs(self._full(texts).log_probs - expected).mean()
            self._write([part], int8=True)
        return sorted(error_without, key=error_without.__getitem__)

    def _full(self, texts: Sequence[Text]) -> Outcome:
        return self._open_onnx().route(texts, self._policy)

    def _write(self, parts: list[str], int8: bool) -> None:
        for part in parts:
            graph = self._graphs[part]
            graph = quantize(graph, two_bits=bool(self._packed)) if int8 else graph
            graph = _sharing(graph, self._packed) if self._packed else graph
            (self._folder / f"{part}.onnx").write_bytes(graph.SerializeToString())


def falls_short(agrees: np.ndarray, least: float) -> bool:
    """Beyond sampling error, or a few near ties in a small split would undo int8 altogether."""
    return stats.binom.cdf(agrees.sum(), len(agrees), least) < _SIGNIFICANCE


def _sharing(graph: onnx.ModelProto, packed: bytes) -> onnx.ModelProto:
    """Copy a graph so that it points into the packed file, and no tensor is saved twice."""
    graph = onnx.load_from_string(graph.SerializeToString())
    for tensor in graph.graph.initializer:
        data = tensor.raw_data
        if len(data) >= _LEAST_SHARED_BYTES and (offset := packed.find(data)) >= 0:
            set_external_data(tensor, PACKED_FILE, offset, len(data))
            tensor.ClearField("raw_data")
    return graph
