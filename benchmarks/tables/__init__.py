"""Markdown from result files. The scripts print these tables, and `report.py` puts them in docs."""

from collections.abc import Iterable, Sequence
from typing import Any

Result = dict[str, Any]


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def in_points(share: float) -> str:
    return f"{100 * share:+z.1f}"


def with_interval(paired: Result) -> str:
    """A paired difference in points, and its 95% interval."""
    low, high = map(in_points, paired["difference_interval"])
    return f"{in_points(paired['difference'])} ({low} to {high})"


def rows_of(splits: dict[str, int]) -> str:
    return "{train:,}, {calibration:,}, {test:,}".format(**splits)
