"""The result in a few sentences: the top of the report, and the last thing that a run prints."""

from typing import Any

_NOTABLE_SHARE = 0.05
_ROUTE_WORDS = {
    "tiny_share": "stop at the tiny model",
    "student_share": "stop in the student",
    "small_share": "stop at the small encoder",
    "exit_share": "exit early",
    "enhance_share": "are enhanced",
}


def answer(metrics: dict[str, Any]) -> list[str]:
    return _trained(metrics) if metrics["floor"] else _accelerated(metrics)


def _accelerated(metrics: dict[str, Any]) -> list[str]:
    """Summarise an accelerated checkpoint, against the original."""
    fast, full = metrics["points"]["fast"], metrics["points"]["full"]
    sentences = [
        f"{metrics['dataset']}: the fast point differs from the original on "
        f"{fast['disagreement']:.1%} of {fast['rows']:,} test rows, at "
        f"{fast['texts_per_second']:,.0f} texts/s "
        f"({fast['texts_per_second'] / full['texts_per_second']:.2f}x the full encoder's).",
        fast["promise"],
        f"It runs {fast['mean_layers']:.1f} layers on average, of {full['mean_layers']:.0f}. "
        f"The full encoder, as it is served, differs on {full['disagreement']:.1%}.",
    ]
    if metrics["labelled"]:
        sentences.append(
            f"Its {measure(metrics)} is {fast['accuracy']:.1%}, "
            f"{_comparison(fast['against_full'])} the original's."
        )
    return sentences + class_warnings({"fast": fast}, metrics["baseline"])


def _trained(metrics: dict[str, Any]) -> list[str]:
    """Summarise a trained model, against the full encoder and the TF-IDF baseline."""
    paper, full = metrics["points"]["paper"], metrics["points"]["full"]
    low, high = paper["accuracy_interval"]
    baseline_accuracy = metrics["floor"]["accuracy"]
    baseline = (
        f"{_comparison(paper['against_floor'])} the TF-IDF baseline ({baseline_accuracy:.1%})"
    )
    headline = (
        f"{metrics['dataset']}: {paper['accuracy']:.1%} {measure(metrics)} "
        f"({low:.1%} to {high:.1%}) on {paper['rows']:,} test rows"
    )
    speed = f"{paper['texts_per_second']:,.0f} texts/s"
    if paper["targets"] or paper["enhance_share"]:
        ratio = paper["texts_per_second"] / full["texts_per_second"]
        sentences = [
            f"{headline} at the paper point, {speed} ({ratio:.2f}x the full encoder's).",
            f"That is {_comparison(paper['against_full'])} the full encoder "
            f"({full['accuracy']:.1%}), and {baseline}.",
            f"Of the rows, {_routes(paper)}, for {paper['mean_layers']:.1f} layers on average "
            f"against {full['mean_layers']:.0f}.",
        ]
    else:
        sentences = [f"{headline}, {speed}.", f"That is {baseline}."]
    if not paper["trusts_enhancer"]:
        sentences.append(
            "On the calibration rows the enhancer broke more answers than it fixed, so its rows "
            "keep the last head's answer."
        )
    elif enhanced := paper["routes"].get("enhanced"):
        sentences.append(_enhancer_effect(enhanced["against_full"]))
    sentences += _fast(metrics["points"]["fast"], full)
    if paper["against_floor"]["difference"] <= 0:
        sentences.append("Warning: the model does not beat the TF-IDF baseline, a far cheaper one.")
    if paper["truncated_share"] >= _NOTABLE_SHARE:
        sentences.append(
            f"{paper['truncated_share']:.0%} of the texts are cut short at model.max_length."
        )
    sentences += class_warnings(metrics["points"])
    return sentences + [f"Warning: {warning}." for warning in paper["warnings"]]


def scores_in_words(scores: dict[str, Any]) -> list[str]:
    """Format the lines that `sacin evaluate` prints."""
    lines = [f"{scores['dataset']}: {scores['rows']:,} rows"]
    lines += [f"{rows:,} left out: {reason}" for reason, rows in scores["left_out"].items()]
    if rows := scores["rows_with_unknown_labels"]:
        lines.append(f"{rows:,} have a label that the model lacks, which counts against it")
    if rows := scores["rows_in_train"]:
        lines.append(f"{rows:,} were in the model's training")
    elif rows is None:
        lines.append("an unknown number were in the model's training")
    original = scores["baseline"] != "full"
    for name, point in scores["points"].items():
        (low, high), novel = point["accuracy_interval"], point["not_in_train"]
        lines.append(
            f"{name}: {point['accuracy']:.1%} {measure(scores)} ({low:.1%} to {high:.1%}), "
            f"macro-F1 {point['macro_f1']:.1%}, {point['mean_layers']:.1f} layers"
            + (f", differs from the original on {point['disagreement']:.1%}" if original else "")
            + (f"; {novel['accuracy']:.1%} on the new rows alone" if rows and novel else "")
        )
    return lines + class_warnings(scores["points"], scores["baseline"])


def measure(metrics: dict[str, Any]) -> str:
    name = "accuracy" if metrics["labelled"] else "agreement with the original"
    return f"{name} (mean F1 a row)" if metrics["multi_label"] else name


def class_warnings(points: dict[str, Any], baseline: str = "full") -> list[str]:
    """Warn of each class that a point gives up. A rare one hardly shows in accuracy."""
    warnings = []
    for name, point in points.items():
        lost = [
            f"{each['label']!r} ({100 * each['against_full']['difference']:+.0f} points)"
            for each in sorted(point["classes"], key=lambda c: c["against_full"]["difference"])
            if _direction(each["against_full"]) < 0
            and each["against_full"]["difference"] <= -_NOTABLE_SHARE
        ]
        if lost:
            warnings.append(
                f"Warning: against {baseline}, {name} loses recall of {', '.join(lost[:3])}"
                + ("; see calibrate.recall_budget." if name == "fast" else ".")
            )
        missed = [repr(each["label"]) for each in point["classes"] if not each["recall"]]
        if missed and name == "full":
            more = f" and {len(missed) - 5} more" if len(missed) > 5 else ""
            warnings.append(f"Warning: full finds no row of {', '.join(missed[:5])}{more}.")
    return warnings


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
