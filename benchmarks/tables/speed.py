"""Tables of `speed.py`, which times one run, and of `study.py`, which times several."""

import statistics

from tables import Result, markdown, rows_of, with_interval

FAST, NO_NGRAMS, STOP_AT = "sacin fast", "sacin fast, no front", "stop at layer k"
PAPER, FULL = "sacin paper", "sacin full"
BERT_BASE, SIX_LAYERS = "bert_base", "MiniLM-L6"


def ratio(run: Result, side: str) -> float:
    return run["sides"][side]["against_fastest_peer"]["median"]


def counted(study: Result) -> dict[str, Result]:
    """Fastest first. Where TF-IDF wins, the encoder is no fair rival of the n-gram model."""
    runs = sorted(study["results"].items(), key=lambda item: -ratio(item[1], FAST))
    return {n: run for n, run in runs if n != BERT_BASE and run["fp32_accuracy"] > run["floor"]}


def headline(study: Result) -> str:
    if not (gains := [ratio(run, FAST) for run in counted(study).values()]):
        return "The encoder beats the TF-IDF baseline on none of these data sets."
    return (
        f"On two CPU cores with MiniLM-L12, `fast` is a median of **{statistics.median(gains):.1f} "
        f"times** as fast as the fastest of ONNX Runtime,\nCTranslate2 and OpenVINO in int8 "
        f"({min(gains):.1f} to {max(gains):.1f} times, on {len(gains)} data sets)."
    )


def _title(name: str) -> str:
    return "`sst2_sentences`, BERT-base" if name == BERT_BASE else f"`{name}`"


def ratios(study: Result) -> str:
    def row(name: str, run: Result) -> list[str]:
        sides = run["sides"]
        encoders = [side for side in sides.values() if "workers" in side]
        waits = (sides[FAST]["single_ms"]["p50"], min(s["single_ms"]["p50"] for s in encoders))
        return [
            _title(name),
            f"{sides[run['fastest_peer']]['texts_per_second']['median']:,.0f}",
            "**{median:.2f}×** ({low:.1f} to {high:.1f})".format(
                **sides[FAST]["against_fastest_peer"]
            ),
            f"{ratio(run, NO_NGRAMS):.2f}×",
            f"{ratio(run, STOP_AT):.2f}×, k = {sides[STOP_AT]['mean_layers']:.0f}",
            *(f"{ratio(run, side):.2f}×" for side in (PAPER, FULL)),
            "{:.1f}, {:.1f}".format(*waits),
        ]

    header = ["", "Peer, texts/s", "`fast` (range)", "With no n-gram model", "Stop at layer k"]
    header += ["`paper`", "`full`", "One text, ms: `fast`, best peer"]
    return markdown(header, (row(*item) for item in study["results"].items()))


def accuracies(study: Result) -> str:
    def row(name: str, run: Result) -> list[str]:
        fast = run["sides"][FAST]
        return [
            _title(name),
            rows_of(run["data"]["splits"]),
            *(f"{share:.1%}" for share in (run["floor"], run["fp32_accuracy"], fast["accuracy"])),
            with_interval(fast["against_fp32"]),
            f"{fast['shares']['tiny']:.0%}",
            f"{fast['mean_layers']:.1f}",
        ]

    header = ["", "Rows: train, calibration, test", "TF-IDF", "fp32", "`fast`"]
    header += ["Points against fp32 (95%)", "Answered by n-grams", "Layers"]
    return markdown(header, (row(*item) for item in study["results"].items()))


def against_smaller(study: Result) -> str:
    def row(name: str, figures: Result) -> list[str]:
        speed = "{median:.2f}× ({low:.1f} to {high:.1f})".format(**figures["speed"])
        return [_title(name), figures["peer"], speed, with_interval(figures["accuracy"])]

    runs = {name: run["fast_against_smaller"] for name, run in study["results"].items()}
    header = ["", "Fastest peer", "Speed of `fast` (range)", "Points against its fp32 (95%)"]
    return markdown(header, (row(name, figures) for name, figures in runs.items() if figures))


def every_side(run: Result) -> str:
    def row(name: str, side: Result) -> list[str]:
        return [
            name,
            f"{side['timed_accuracy']:.1%}",
            f"{side['timed_agreement_with_fp32']:.1%}",
            "{median:,.0f} ({low:,.0f} to {high:,.0f})".format(**side["texts_per_second"]),
            "{p50:.2f}, {p99:.1f}".format(**side["single_ms"]),
            *(f"{side[key] / 1e6:,.0f}" for key in ("peak_bytes", "file_bytes")),
        ]

    header = ["", "Accuracy, timed rows", "Agrees with fp32", "Texts/s (range)"]
    header += ["One text, ms: p50, p99", "Peak MB", "Files, MB"]
    return markdown(header, (row(*item) for item in run["sides"].items()))
