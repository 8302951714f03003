"""The result in a few sentences: the top of the report, and the last thing that a run prints."""

from typing import Any


def answer(metrics: dict[str, Any]) -> list[str]:
    paper, full = metrics["points"]["paper"], metrics["points"]["full"]
    low, high = paper["accuracy_interval"]
    sentences = [
        f"{metrics['dataset']}: {paper['accuracy']:.1%} accuracy ({low:.1%} to {high:.1%}) on "
        f"{paper['rows']:,} test rows at the paper point, {paper['texts_per_second']:,.0f} texts/s "
        f"({paper['texts_per_second'] / full['texts_per_second']:.2f}x the full encoder's).",
        f"That is {_comparison(paper['against_full'])} the full encoder "
        f"({full['accuracy']:.1%}), and {_comparison(paper['against_floor'])} the TF-IDF floor "
        f"({metrics['floor']['accuracy']:.1%}).",
        f"{paper['exit_share']:.1%} of rows exit early and {paper['enhance_share']:.1%} are "
        f"enhanced, for {paper['mean_layers']:.1f} layers on average against "
        f"{full['mean_layers']:.0f}.",
    ]
    if enhanced := paper["routes"].get("enhanced"):
        sentences.append(_enhancer_effect(enhanced["against_full"]))
    if paper["against_floor"]["difference"] <= 0:
        sentences.append("Warning: the model does not beat the floor, which is far cheaper to run.")
    return sentences + [f"Warning: {warning}." for warning in paper["warnings"]]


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
