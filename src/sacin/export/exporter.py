"""Checking the exported graphs against torch, and keeping the layers that hurt in fp32."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from sacin.errors import SacinError
from sacin.export.quantize import quantize
from sacin.export.trace import Tracer
from sacin.routing.climb import Outcome
from sacin.routing.ladder import Chain
from sacin.routing.policies import FullDepth
from sacin.runtime.classifier import load
from sacin.runtime.tokens import Text

log = logging.getLogger(__name__)

_EXACT_ROWS = 16
_FP32_TOLERANCE = 1e-2  # on logits; a wrong graph is off by far more, and rounding by far less
_RANKING_ROWS = 64


class Exporter:
    """Writes one chain's graphs into a model folder that has its manifest and torch weights."""

    def __init__(
        self, folder: Path, chain: Chain, tracer: Tracer, device: str, threads: int | None
    ) -> None:
        self._folder, self._chain, self._threads = folder, chain, threads
        self._torch = load(folder, backend="torch", device=device, threads=threads).scheduler
        self._blocks = [chain.embeddings.name, *(step.block.name for step in chain.steps)]
        heads = dict.fromkeys(step.head.name for step in chain.steps)
        self._graphs = {part: tracer.graph(part) for part in [*self._blocks, *heads]}

    def export(self, texts: Sequence[Text], min_agreement: float) -> dict[str, Any]:
        """Heads stay in fp32: they are a small part of the cost, and thresholds read them."""
        self._write(list(self._graphs), int8=False)
        error = self._check_fp32(texts[:_EXACT_ROWS])
        reference = self._torch.route(texts, FullDepth()).classes

        self._write(self._blocks, int8=True)
        kept: list[str] = []
        worst_first = None
        while (agreement := np.mean(self._full(texts).classes == reference)) < min_agreement:
            if worst_first is None:
                log.info("int8 agrees with fp32 on %.1f%%: finding the cause", 100 * agreement)
                worst_first = self._rank_by_harm(texts[:_RANKING_ROWS])
            if not worst_first:
                break
            kept.append(worst_first.pop(0))
            self._write(kept[-1:], int8=False)
        log.info("int8 agrees with fp32 on %.1f%% of %d rows", 100 * agreement, len(texts))
        if kept:
            log.warning("to reach export.min_agreement, these stay in fp32: %s", ", ".join(kept))
        return {
            "agreement": agreement,
            "rows": len(texts),
            "kept_in_fp32": kept,
            "fp32_error": error,
        }

    def _check_fp32(self, texts: Sequence[Text]) -> float:
        """Before quantisation blurs the comparison, every head must match torch."""
        expected = self._torch.record(texts).arrays
        actual = load(self._folder, threads=self._threads).scheduler.record(texts).arrays
        outputs = [name for name in expected if name.startswith(("logits.", "scalar."))]
        error = np.max([np.abs(actual[name] - expected[name]).max() for name in outputs])
        if not error <= _FP32_TOLERANCE:
            raise SacinError(
                f"the ONNX graphs differ from torch by {error:.2g} before quantisation"
            )
        return float(error)

    def _rank_by_harm(self, texts: Sequence[Text]) -> list[str]:
        """The backbone's parts, by how much closer to torch it gets with each one in fp32."""
        expected = self._torch.route(texts, FullDepth()).log_probs
        backbone = [step.block.name for step in self._chain.steps if step.route != "enhanced"]
        error_without = {}
        for part in [self._chain.embeddings.name, *backbone]:
            self._write([part], int8=False)
            error_without[part] = np.abs(self._full(texts).log_probs - expected).mean()
            self._write([part], int8=True)
        return sorted(error_without, key=error_without.__getitem__)

    def _full(self, texts: Sequence[Text]) -> Outcome:
        return load(self._folder, threads=self._threads).scheduler.route(texts, FullDepth())

    def _write(self, parts: list[str], int8: bool) -> None:
        for part in parts:
            graph = quantize(self._graphs[part]) if int8 else self._graphs[part]
            onnx.save(graph, self._folder / self._chain.name / f"{part}.onnx")
