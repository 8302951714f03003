"""The plots of the docs, from result files."""

from itertools import cycle
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter
from tables import Result, in_points
from tables.speed import FAST, STOP_AT, counted, ratio

from sacin.reporting.plots import STYLE


def speed(study: Result, path: Path) -> None:
    """The gain of `fast` on each data set, with what it does to accuracy."""
    runs = counted(study)
    with matplotlib.rc_context(STYLE | {"font.size": 10}):
        figure = Figure(figsize=(8.6, 3.5), layout="constrained", facecolor="white")
        axes = figure.subplots()
        for side, title, shift, colour in [
            (FAST, "sacin, at its fast point", -0.14, "#0072b2"),
            (STOP_AT, "all texts stop at one certified layer", 0.28, "0.72"),
        ]:
            gains = [ratio(run, side) for run in runs.values()]
            places = [place + shift for place in range(len(runs))]
            axes.barh(places, gains, 0.56 if side == FAST else 0.26, color=colour, label=title)
        for place, run in enumerate(runs.values()):
            fast = run["sides"][FAST]
            change = in_points(fast["against_fp32"]["difference"])
            words = f"{ratio(run, FAST):.1f}×, {fast['accuracy']:.1%} accurate ({change})"
            end = (ratio(run, FAST), place - 0.14)
            axes.annotate(words, end, (5, 0), textcoords="offset points", va="center")
        axes.axvline(1, zorder=3, c="black", ls="--", lw=1, label="the fastest int8 runtime")
        axes.set_yticks(range(len(runs)), list(runs))
        axes.set(
            xlim=(0, 1.5 * max(ratio(run, FAST) for run in runs.values())),
            xlabel="speed against that runtime; in brackets, points of accuracy against fp32",
        )
        axes.xaxis.set_major_formatter("{x:.0f}×")
        axes.invert_yaxis()
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        figure.savefig(path, metadata={"Date": None})


def methods(results: Result, path: Path) -> None:
    """All the methods, and beside them a close view of those that keep the encoder's accuracy."""
    contenders = results["methods"]
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(10, 4.6), layout="constrained", facecolor="white")
        whole, close = figure.subplots(1, 2)
        for axes in (whole, close):
            colours = matplotlib.color_sequences["tab10"] + matplotlib.color_sequences["Dark2"]
            for (name, result), colour in zip(contenders.items(), cycle(colours)):
                style = {"c": "black", "ls": "--"} if name == STOP_AT else {"c": colour}
                axes.plot(*zip(*result["curve"], strict=True), marker=".", label=name, **style)
                point = result["chosen"]
                axes.plot(point["texts_per_second"], point["accuracy"], "o", c=style["c"])
            axes.axhline(results["floor"], c="0.5", ls=":", label="TF-IDF baseline")
            axes.set(xscale="log", xlabel="texts a second, from raw text")
            axes.xaxis.set_major_locator(
                LogLocator(subs=(1, 2, 5) if axes is whole else range(1, 10))
            )
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        speed, accuracy = contenders[STOP_AT]["curve"][0]
        close.set(xlim=(0.8 * speed, 4.5 * speed), ylim=(accuracy - 0.06, accuracy + 0.02))
        whole.set(ylabel=f"test accuracy on {results['dataset']}")
        figure.legend(
            *whole.get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False
        )
        figure.savefig(path, metadata={"Date": None})
