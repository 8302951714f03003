"""The plot of `methods.py`."""

from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from sacin.reporting.plots import STYLE


def draw(results: dict[str, Any], rival: str, path: Path) -> None:
    """All the methods, and beside them a close view of those that keep the encoder's accuracy."""
    methods = results["methods"]
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(10, 4.6), layout="constrained", facecolor="white")
        whole, close = figure.subplots(1, 2)
        for axes in (whole, close):
            colours = matplotlib.color_sequences["tab10"] + matplotlib.color_sequences["Dark2"]
            for (name, result), colour in zip(methods.items(), cycle(colours)):
                style = {"c": "black", "ls": "--"} if name == rival else {"c": colour}
                axes.plot(*zip(*result["curve"], strict=True), marker=".", label=name, **style)
                point = result["chosen"]
                axes.plot(point["texts_per_second"], point["accuracy"], "o", c=style["c"])
            axes.axhline(results["floor"], c="0.5", ls=":", label="TF-IDF floor")
            axes.set(xscale="log", xlabel="texts a second, from raw text")
            axes.xaxis.set_major_locator(
                LogLocator(subs=(1, 2, 5) if axes is whole else range(1, 10))
            )
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        speed, accuracy = methods[rival]["curve"][0]
        close.set(xlim=(0.8 * speed, 4.5 * speed), ylim=(accuracy - 0.06, accuracy + 0.02))
        whole.set(ylabel=f"test accuracy on {results['dataset']}")
        figure.legend(
            *whole.get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False
        )
        figure.savefig(path, metadata={"Date": None})
