"""The report's figures, as SVG. Thresholds are swept by replay, with no model run."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sacin.reporting.curves import depth_sweep, every_rule, fixed_depths, thresholds
from sacin.reporting.metrics import ScoredRows
from sacin.reporting.statistics import proportion
from sacin.routing.calibration import chosen_routes, route_scores
from sacin.routing.cascade import Route
from sacin.routing.correctness import row_scores
from sacin.routing.inference import Outcome
from sacin.routing.policies import Policy, SampleAdaptive, full_depth
from sacin.routing.recording import Recording
from sacin.routing.scores import probability_norm
from sacin.task import task_of

_COLOURS = {
    "tiny": "#cc79a7",
    "student": "#56b4e9",
    "small": "#e69f00",
    "exit": "#009e73",
    "full": "#0072b2",
    "enhanced": "#d55e00",
}
_SCORE_NAMES = {
    "tiny": "tiny model's uncertainty",
    "small": "small model's uncertainty",
    "exit": "exit rule's uncertainty",
    "enhanced": "log10 score (Eq. 18)",
}
_SWEEP = np.linspace(0, 1, 31).tolist()
_MAX_CONFUSION_CLASSES = 30
STYLE: dict[Any, Any] = {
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
    """What the plots show: the test rows, and the policies of `paper` and `fast`."""

    test: ScoredRows
    served: Policy  # of the paper point
    fast: Policy

    @property
    def recording(self) -> Recording:
        return self.test.recording

    @property
    def outcome(self) -> Outcome:
        return self.recording.replay(self.served)

    @property
    def policy(self) -> SampleAdaptive:
        """The policy of `paper`, which has thresholds if there are `routes`."""
        assert isinstance(self.served, SampleAdaptive)
        return self.served

    @property
    def routes(self) -> list[Route]:
        """The routes that a threshold decides."""
        adapts = isinstance(self.served, SampleAdaptive)
        return chosen_routes(self.recording.submodels, self.policy) if adapts else []

    def thresholds(self, route: Route) -> np.ndarray:
        return thresholds(self.recording, self.policy, route, _SWEEP)

    def curve(self, policies: Sequence[Policy]) -> np.ndarray:
        """Mean GFLOPs, and accuracy: (2, policies)."""
        points = []
        for policy in policies:
            outcome = self.recording.replay(policy)
            flops = self.recording.flops(policy, outcome).mean()
            points.append((flops / 1e9, row_scores(outcome.classes, self.test.truth).mean()))
        return np.transpose(points)


def shares_by_threshold(figure: Figure, subject: Subject) -> None:
    panels = figure.subplots(1, len(subject.routes), squeeze=False)[0]
    shown = [route for route in _COLOURS if route in (*subject.routes, "full")]
    colours = [_COLOURS[route] for route in shown]
    for axes, route in zip(panels, subject.routes, strict=True):
        values = subject.thresholds(route)
        policies = [subject.policy.with_threshold(route, value) for value in values]
        outcomes = [subject.recording.replay(policy) for policy in policies]
        shares = [[outcome.share(route) for outcome in outcomes] for route in shown]
        axes.stackplot(values, shares, labels=shown, colors=colours, alpha=0.8)
        _mark(axes, subject.policy.threshold(route))
        axes.set(xlabel=_SCORE_NAMES[route])
        axes.margins(0)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set(ylabel="share of test rows")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )


def accuracy_by_cost(figure: Figure, subject: Subject) -> None:
    axes, policy, moved = figure.subplots(), subject.policy, subject.routes[0]
    variants = {f"as the {moved} threshold moves": policy}
    if "enhanced" in subject.routes[1:]:
        quarter = thresholds(subject.recording, policy, "enhanced", [0.25])[0]
        variants["with no enhancer"] = policy.with_threshold("enhanced", None)
        variants["enhancing the least sure quarter"] = policy.with_threshold("enhanced", quarter)
    for label, variant in variants.items():
        policies = [variant.with_threshold(moved, value) for value in subject.thresholds(moved)]
        axes.plot(*subject.curve(policies), label=label, linewidth=1.3)
    axes.plot(*subject.curve([policy]), "k*", markersize=11, label="paper")
    _against_full(axes, subject)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)


def exit_rules(figure: Figure, subject: Subject) -> None:
    axes, recording = figure.subplots(), subject.recording
    for name, policy in every_rule(recording, subject.policy.window).items():
        axes.plot(*subject.curve(depth_sweep(recording, policy, 16)), label=name, linewidth=1.2)
    axes.plot(*subject.curve(fixed_depths(recording)), "k.--", lw=1, label="stop at layer k")
    _against_full(axes, subject)
    figure.legend(loc="outside upper center", ncols=6, frameon=False)


def _against_full(axes: Axes, subject: Subject) -> None:
    """Mark `fast`, `full` and `full`'s interval, and label the axes."""
    axes.plot(*subject.curve([subject.fast]), "kD", markersize=5, label="fast")
    full = full_depth(subject.recording.submodels)
    axes.plot(*subject.curve([full]), "ks", fillstyle="none", label="full")
    # Without a yardstick, the axis would stretch a few rows' difference over the whole plot.
    correct = row_scores(subject.recording.replay(full).classes, subject.test.truth)
    low, high = proportion("accuracy", correct)["accuracy_interval"]
    axes.axhspan(low, high, color="0.92", zorder=0, label="full's 95% interval")
    axes.set(xlabel="mean GFLOPs a text", ylabel="test accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))


def exits_by_layer(figure: Figure, subject: Subject) -> None:
    axes, outcome = figure.subplots(), subject.outcome
    counts = np.bincount(outcome.stopped_at, minlength=len(outcome.steps))
    layers = outcome.layers_by_step
    for route, colour in _COLOURS.items():
        chosen = [
            i
            for i, step in enumerate(outcome.steps)
            if step.route == route and subject.served.reads(step)
        ]
        if chosen:
            bars = axes.bar(layers[chosen], counts[chosen], color=colour, label=route)
            axes.bar_label(bars, [str(count or "") for count in counts[chosen]])
    axes.set(xlabel="layers run", ylabel="test rows", xticks=layers)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)


def score_distributions(figure: Figure, subject: Subject) -> None:
    recording, policy = subject.recording, subject.policy
    panels = [
        (route_scores(recording, policy, route), _SCORE_NAMES[route], policy.threshold(route))
        for route in subject.routes
    ]
    panels.append((probability_norm(recording.answers("full")[0].log_probs), "‖P‖₂ (Eq. 7)", None))
    for axes, (values, label, threshold) in zip(
        figure.subplots(1, len(panels)), panels, strict=True
    ):
        # Rounded, because a spread near float precision cannot be cut into bins.
        axes.hist(values[np.isfinite(values)].round(9), bins=40, color=_COLOURS["full"])
        _mark(axes, threshold)
        axes.set(xlabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(3))
    figure.axes[0].set(ylabel="test rows")


def confusion(figure: Figure, subject: Subject) -> None:
    truth, predicted = subject.test.truth, subject.outcome.classes
    sizes = np.bincount(truth, minlength=len(subject.test.labels))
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
    ticks, names = np.arange(len(shown)) + 0.5, [_printable(subject.test.labels[c]) for c in shown]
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
    accuracy_by_cost: "Accuracy against FLOPs as the thresholds move (the paper's Fig. 6).",
    exit_rules: "Every exit rule on this model's heads, with no enhancer and no model in front.",
    shares_by_threshold: "The routes' shares as one threshold moves (the paper's Fig. 5).",
    exits_by_layer: "Where test rows stop at the paper point. The enhancer's layers come last.",
    score_distributions: "Measures of difficulty. Rows left of a dashed threshold take its route.",
    confusion: "True against predicted class at the paper point, for up to 30 common classes.",
}


def draw_all(subject: Subject, folder: Path) -> None:
    """Draw the plots that apply to this method."""
    plots = list(CAPTIONS) if subject.routes else [confusion]
    if subject.routes and not subject.recording.answers("exit"):
        plots.remove(exit_rules)
    if task_of(subject.test.truth).is_multi_label:
        plots.remove(confusion)
    folder.mkdir()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for plot in plots:
            figure = Figure(figsize=(8.5, 3.3), layout="constrained")
            plot(figure, subject)
            figure.savefig(folder / f"{plot.__name__}.svg", metadata={"Date": None})
