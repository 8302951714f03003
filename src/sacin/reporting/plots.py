"""The report's figures, as SVG. Thresholds are swept by replay, with no model run."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sacin.reporting.metrics import ScoredRows
from sacin.reporting.statistics import proportion
from sacin.routing.calibration import least_exit_scores
from sacin.routing.climb import Outcome
from sacin.routing.policies import FullDepth, SampleAdaptive
from sacin.routing.scores import log_enhance_score, probability_norm

_COLOURS = {"exit": "#009e73", "full": "#0072b2", "enhanced": "#d55e00"}
_SWEEP = np.linspace(0, 1, 41)
_MAX_CONFUSION_CLASSES = 30
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the viewer draws the text, in any script
    "svg.hashsalt": "sacin",
    "text.parse_math": False,  # a label may hold dollar signs
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass(frozen=True)
class Subject:
    test: ScoredRows
    policy: SampleAdaptive
    labels: list[str]

    @property
    def outcome(self) -> Outcome:
        return self.test.recording.replay(self.policy)

    @property
    def last_head(self) -> np.ndarray:
        return self.test.recording.answers("full")[0].log_probs

    @property
    def exit_scores(self) -> np.ndarray:
        """Each row's least t; empty if the encoder is too shallow for any exit."""
        scores = least_exit_scores(self.test.recording, self.policy)
        return scores[np.isfinite(scores)]

    def varied(self, **thresholds: float | None) -> SampleAdaptive:
        return self.policy.model_copy(update=thresholds)

    def exit_thresholds(self) -> np.ndarray:
        scores = self.exit_scores
        return np.quantile(scores, _SWEEP) if len(scores) else np.array([0.0, 1.0])

    def enhance_thresholds(self) -> np.ndarray:
        return np.quantile(log_enhance_score(self.last_head), _SWEEP)


def shares_by_threshold(figure: Figure, subject: Subject) -> None:
    sweeps = [
        ("exit_threshold", subject.exit_thresholds(), "T1 (exit threshold)"),
        ("enhance_threshold", subject.enhance_thresholds(), "log10 T2 (enhance threshold)"),
    ]
    for axes, (name, values, label) in zip(figure.subplots(1, 2), sweeps, strict=True):
        outcomes = [subject.test.recording.replay(subject.varied(**{name: v})) for v in values]
        shares = [[outcome.share(route) for outcome in outcomes] for route in _COLOURS]
        axes.stackplot(
            values, shares, labels=list(_COLOURS), colors=list(_COLOURS.values()), alpha=0.8
        )
        _mark(axes, getattr(subject.policy, name))
        axes.set(xlabel=label, ylabel="share of test rows")
        axes.margins(0)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )


def accuracy_by_cost(figure: Figure, subject: Subject) -> None:
    axes, recording = figure.subplots(), subject.test.recording

    def position(policy: SampleAdaptive | FullDepth) -> tuple[float, float]:
        outcome = recording.replay(policy)
        accuracy = np.mean(outcome.classes == subject.test.truth)
        return recording.flops(policy, outcome).mean() / 1e9, accuracy

    for label, threshold in [
        ("no enhancer", None),
        ("T2 as calibrated", subject.policy.enhance_threshold),
        ("T2 enhancing the least sure quarter", subject.enhance_thresholds()[len(_SWEEP) // 4]),
    ]:
        curve = [
            position(subject.varied(exit_threshold=value, enhance_threshold=threshold))
            for value in subject.exit_thresholds()
        ]
        axes.plot(*zip(*curve, strict=True), label=label, linewidth=1.3)
    axes.plot(*position(subject.policy), "k*", markersize=11, label="paper")
    axes.plot(*position(FullDepth()), "ks", fillstyle="none", label="full")
    # Without a yardstick, the axis would stretch a few rows' difference over the whole plot.
    correct = recording.replay(FullDepth()).classes == subject.test.truth
    low, high = proportion("accuracy", correct)["accuracy_interval"]
    axes.axhspan(low, high, color="0.92", zorder=0, label="full's 95% interval")
    axes.set(xlabel="mean GFLOPs a text", ylabel="test accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)


def exits_by_layer(figure: Figure, subject: Subject) -> None:
    axes, outcome = figure.subplots(), subject.outcome
    counts = np.bincount(outcome.stopped_at, minlength=len(outcome.steps))
    layers = [step.layer for step in outcome.steps]
    for route, colour in _COLOURS.items():
        chosen = [index for index, step in enumerate(outcome.steps) if step.route == route]
        if chosen:
            bars = axes.bar([layers[i] for i in chosen], counts[chosen], color=colour, label=route)
            axes.bar_label(bars, [str(count or "") for count in counts[chosen]])
    axes.set(xlabel="layers run", ylabel="test rows", xticks=layers)
    axes.legend(frameon=False, loc="upper left")


def score_distributions(figure: Figure, subject: Subject) -> None:
    panels = [
        (probability_norm(subject.last_head), "‖P‖₂ (Eq. 7)", None),
        (subject.exit_scores, "least t (Eq. 16)", subject.policy.exit_threshold),
        (
            log_enhance_score(subject.last_head),
            "log10 score (Eq. 18)",
            subject.policy.enhance_threshold,
        ),
    ]
    for axes, (values, label, threshold) in zip(figure.subplots(1, 3), panels, strict=True):
        # Rounded, because a spread near float precision cannot be cut into bins.
        axes.hist(values.round(9), bins=40, color=_COLOURS["full"])
        _mark(axes, threshold)
        axes.set(xlabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(5))
    figure.axes[0].set(ylabel="test rows")


def confusion(figure: Figure, subject: Subject) -> None:
    truth, predicted = subject.test.truth, subject.outcome.classes
    sizes = np.bincount(truth, minlength=len(subject.labels))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MAX_CONFUSION_CLASSES])
    counts = np.array(
        [np.bincount(predicted[truth == c], minlength=len(sizes))[shown] for c in shown]
    )
    shares = counts / sizes[shown].clip(min=1)[:, None]
    figure.set_figheight(min(9, 2.5 + 0.3 * len(shown)))
    axes = figure.subplots()
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(
            column + 0.5, row + 0.5, counts[row, column], ha="center", va="center", c=colour, size=8
        )
    ticks, names = np.arange(len(shown)) + 0.5, [_printable(subject.labels[c]) for c in shown]
    axes.set_xticks(ticks, names, rotation=45, ha="right")
    axes.set_yticks(ticks, names)
    axes.set(xlabel="predicted", ylabel="true", aspect="equal", ylim=(len(shown), 0))


def _mark(axes: Axes, threshold: float | None) -> None:
    if threshold is not None:
        axes.axvline(threshold, color="black", linestyle="--", linewidth=1, label="calibrated")


def _printable(label: str) -> str:
    """XML allows no control characters."""
    return "".join(character if character.isprintable() else " " for character in label[:24])


CAPTIONS: dict[Callable[[Figure, Subject], None], str] = {
    accuracy_by_cost: "Accuracy against FLOPs as T1 moves, for three T2 (the paper's Fig. 6).",
    shares_by_threshold: "The routes' shares as one threshold moves (the paper's Fig. 5).",
    exits_by_layer: "Where test rows stop at the paper point. The enhancer's layers come last.",
    score_distributions: "Three measures of difficulty, with the calibrated thresholds dashed.",
    confusion: "True against predicted class at the paper point, for up to 30 common classes.",
}


def draw_all(subject: Subject, folder: Path) -> None:
    folder.mkdir()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for plot in CAPTIONS:
            figure = Figure(figsize=(8.5, 3.3), layout="constrained")
            plot(figure, subject)
            figure.savefig(folder / f"{plot.__name__}.svg", metadata={"Date": None})
