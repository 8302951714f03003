"""The result in a few sentences: the top of the report, and the last thing that a run prints."""

from typing import Any

_ROUTE_WORDS = {
    "tiny_share": "stop at the tiny model",
    "small_share": "stop at the small encoder",
    "exit_share": "exit early",
    "enhance_share": "are enhanced",
}


def answer(metrics: dict[str, Any]) -> list[str]:
    paper, full = metrics["points"]["paper"], metrics["points"]["full"]
    low, high = paper["accuracy_interval"]
    floor_accuracy = metrics["floor"]["accuracy"]
    floor = f"{_comparison(paper['against_floor'])} the TF-IDF floor ({floor_accuracy:.1%})"
    headline = (
        f"{metrics['dataset']}: {paper['accuracy']:.1%} accuracy ({low:.1%} to {high:.1%}) on "
        f"{paper['rows']:,} test rows"
    )
    speed = f"{paper['texts_per_second']:,.0f} texts/s"
    if paper["targets"] or paper["enhance_share"]:
        ratio = paper["texts_per_second"] / full["texts_per_second"]
        sentences = [
            f"{headline} at the paper point, {speed} ({ratio:.2f}x the full encoder's).",
            f"That is {_comparison(paper['against_full'])} the full encoder "
            f"({full['accuracy']:.1%}), and {floor}.",
            f"Of the rows, {_routes(paper)}, for {paper['mean_layers']:.1f} layers on average "
            f"against {full['mean_layers']:.0f}.",
        ]
    else:
        sentences = [f"{headline}, {speed}.", f"That is {floor}."]
    if enhanced := paper["routes"].get("enhanced"):
        sentences.append(_enhancer_effect(enhanced["against_full"]))
    sentences += _fast(metrics["points"]["fast"], full)
    if paper["against_floor"]["difference"] <= 0:
        sentences.append("Warning: the model does not beat the floor, which is cheap to run.")
    return sentences + [f"Warning: {warning}." for warning in paper["warnings"]]


def _fast(fast: dict[str, Any], full: dict[str, Any]) -> list[str]:
    if fast["mean_flops"] == full["mean_flops"]:
        return [fast["promise"]] if full["mean_layers"] else []
    return [
        f"{fast['promise']} On test it gave {fast['accuracy']:.1%}, at "
        f"{fast['texts_per_second']:,.0f} texts/s "
        f"({fast['texts_per_second'] / full['texts_per_second']:.2f}x the full encoder's)."
    ]


def _routes(point: dict[str, Any]) -> str:
    shares = [f"{point[name]:.1%} {words}" for name, words in _ROUTE_WORDS.items() if point[name]]
    *others, last = shares or ["all take the full encoder"]
    return f"{', '.join(others)} and {last}" if others else last


def _direction(paired: dict[str, Any]) -> int:
    """1 or -1 if the interval excludes zero, and else 0."""
    low, high = paired["difference_interval"]
    return (low > 0) - (high < 0)


def _comparison(paired: dict[str, Any]) -> str:
    points = f"{abs(paired['difference']) * 100:.1f} points"
    return {1: f"{points} above", -1: f"{points} below", 0: "within noise of"}[_direction(paired)]


def _enhancer_effect(paired: dict[str, Any]) -> str:
    verdict = {1: "it helps", -1: "it hurts", 0: "no effect beyond noise"}[_direction(paired)]
    return (
        f"On its {paired['rows']:,} rows the enhancer fixed {paired['fixed']:,} answers and broke "
        f"{paired['broken']:,}: {verdict}."
    )
