"""What a caller gets for each text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sacin.routing.cascade import Answer
from sacin.routing.inference import Outcome
from sacin.routing.policies import Policy
from sacin.routing.scores import least_sure
from sacin.task import task_of

# What a table of predictions holds. For a multi-label model, `label` is a list.
FIELDS = {"label": str, "confidence": float, "route": str, "layers": int, "truncated": bool}


@dataclass(frozen=True, slots=True)
class Prediction:
    label: str | list[str]
    confidence: float
    route: str
    layers: int
    truncated: bool
    probabilities: dict[str, float]
    steps: list[dict[str, Any]] | None = None  # if an explanation was asked for

    def row(self) -> dict[str, Any]:
        row = {name: getattr(self, name) for name in FIELDS}
        return row if self.steps is None else row | {"steps": self.steps}


class Explanations:
    """A callback for the inference loop, which notes each head's answer beside its threshold."""

    def __init__(self, rows: int, labels: list[str], policy: Policy) -> None:
        self.steps: list[list[dict[str, Any]]] = [[] for _ in range(rows)]
        self._labels, self._policy = labels, policy

    def __call__(self, rows: np.ndarray, answers: Sequence[Answer]) -> None:
        test, given = (
            self._policy.test(answers),
            _choices(self._policy.verdict(answers), self._labels),
        )
        for index, (row, (label, confidence)) in enumerate(zip(rows, given, strict=True)):
            # A rule that waits for more heads has no score yet.
            decides = test if test and np.isfinite(test.scores[index]) else None
            self.steps[row].append(
                {
                    "step": answers[-1].step.name,
                    "label": label,
                    "confidence": confidence,
                    "measure": decides and decides.measure,
                    "score": decides and float(decides.scores[index]),
                    "threshold": decides and decides.threshold,
                    "stops_if": decides and ("under" if decides.stops_under else "at least"),
                }
            )


def predictions(
    outcome: Outcome, labels: list[str], explanations: Explanations | None = None
) -> list[Prediction]:
    """Turn the inference loop's outcome into a prediction for each row."""
    probabilities = task_of(outcome.classes).probabilities(outcome.log_probs)
    columns = (probabilities, outcome.routes, outcome.layers, outcome.truncated)
    rows = zip(
        _choices(outcome.log_probs, labels),
        *(column.tolist() for column in columns),
        explanations.steps if explanations else [None] * len(outcome.log_probs),
        strict=True,
    )
    return [
        Prediction(label, sure, route, layers, cut, dict(zip(labels, odds, strict=True)), steps)
        for (label, sure), odds, route, layers, cut, steps in rows
    ]


def _choices(log_probs: np.ndarray, labels: list[str]) -> Iterator[tuple[Any, float]]:
    """Give each row's label or labels, and its confidence."""
    classes = log_probs.argmax(-1)
    chosen = task_of(classes).decode(classes, labels)
    return zip(chosen, np.exp(least_sure(log_probs).max(-1)).tolist(), strict=True)
