"""A table for each of the smaller benchmarks."""

import statistics
from pathlib import PurePosixPath

from tables import Result, markdown, with_interval
from tables.speed import STOP_AT


def quick_start(run: Result) -> str:
    def row(name: str, point: Result) -> list[str]:
        return [
            f"`{name}`",
            "{:.1%} ({:.1%} to {:.1%})".format(point["accuracy"], *point["accuracy_interval"]),
            *(f"{point[key]:.1%}" for key in ("exit_share", "enhance_share")),
            f"{point['mean_layers']:.1f}",
            f"{point['texts_per_second']:,.0f}",
        ]

    header = ["Point", "Accuracy (95%)", "Exit", "Enhanced", "Layers", "Texts/s"]
    return (
        f"`make run` took {run['seconds'] / 60:.0f} minutes after the install, on "
        f"{run['splits']['train']:,} training rows. "
        f"The TF-IDF baseline scores {run['floor']:.1%}.\n\n"
        + markdown(header, (row(*item) for item in run["points"].items()))
    )


def accelerated(result: Result) -> str:
    rows = [
        [
            f"`{PurePosixPath(name).name}`, in {run['minutes']:.1f} minutes" if not index else "",
            f"`{side}`" if side in ("fast", "full") else side,
            f"{figures['disagreement']:.1%}",
            f"{figures['texts_per_second']:,.0f}",
            f"{figures['fast_gains']:.1f}×",
        ]
        for name, run in result["results"].items()
        for index, (side, figures) in enumerate(run["sides"].items())
    ]
    return markdown(["Checkpoint", "", "Differs from the original", "Texts/s", "`fast` is"], rows)


def serving(result: Result) -> str:
    rows = [
        [
            f"`{point}`",
            f"`{side}`",
            f"{figures['texts_per_second']:,.0f}",
            f"{figures['share_of_python']:.0%} of {sides['Python']['texts_per_second']:,.0f}",
            "{p50_ms:.0f}, {p99_ms:.0f}".format(**figures),
            "{errors}, {wrong}".format(**figures),
        ]
        for point, sides in result["results"].items()
        for side, figures in sides.items()
        if side != "Python"
    ]
    header = ["Point", "Server", "Texts/s", "Share of Python's", "Wait, ms: p50, p99"]
    return markdown([*header, "Failed, wrong"], rows)


def overload(result: Result) -> str:
    load = result["overload"]

    def statuses(kind: str) -> str:
        return ", ".join(f"{count} got {code}" for code, count in load[f"{kind}_statuses"].items())

    rows = [
        ["For 1,000 texts, sent at once", statuses("bulk")],
        ["The slowest refusal", f"{load['slowest_refusal_ms']:.0f} ms"],
        ["For one text, meanwhile", f"{statuses('single')}; median {load['single_p50_ms']:.0f} ms"],
        ["For 1,000 texts, afterwards", f"{load['status_afterwards']}"],
    ]
    return markdown(["Requests under overload", ""], rows)


def defaults(*results: Result) -> str:
    rows = [
        [
            f"`{name}`",
            str(task["labels"]),
            "{train:,}, {test:,}".format(**task["splits"]),
            *(f"{task[key]:.1%}" for key in ("floor", "accuracy")),
            with_interval(task["against_floor"]),
        ]
        for result in results
        for name, task in result["results"].items()
    ]
    header = ["Task", "Labels", "Rows: train, test", "TF-IDF", "`paper`"]
    return markdown([*header, "Points over TF-IDF (95%)"], rows)


def streaming(*results: Result) -> str:
    rows = [
        [
            f"{int(count):,}",
            *(f"{run[key]:,.0f}" for key in ("python_texts_per_second", "texts_per_second")),
            f"{run['first_seconds']:.1f}",
            f"{run['peak_bytes'] / 1e6:.0f}",
        ]
        for result in results
        for count, run in result["results"].items()
    ]
    header = ["Rows", "Python, texts/s", "Command, texts/s", "First answer, s", "Peak MB"]
    return markdown(header, rows)


def training(result: Result) -> str:
    speeds = result["tokens_per_second"].items()
    return markdown(["", "Tokens/s"], ([n, f"{statistics.median(s):,.0f}"] for n, s in speeds))


def scaling(result: Result) -> str:
    by_rows = result["cpu_seconds"]
    rows = [[f"{int(n):,}", *(f"{s:.1f}" for s in by.values())] for n, by in by_rows.items()]
    return markdown(["Rows", *next(iter(by_rows.values()))], rows)


def methods(result: Result) -> str:
    whole, _ = result["methods"][STOP_AT]["curve"][0]

    def row(name: str, method: Result) -> list[str]:
        point, submodels = method["chosen"], method["chains"].values()
        return [
            name,
            f"{method['full_accuracy']:.1%}",
            f"{point['accuracy']:.1%}",
            f"{point['mean_layers']:.1f}",
            f"{point['texts_per_second']:,.0f}",
            f"{point['texts_per_second'] / whole:.2f}×",
            f"{min(submodel['int8']['agreement'] for submodel in submodels):.1%}",
            f"{sum(submodel['bytes'] for submodel in submodels) / 1e6:.1f}",
        ]

    header = ["Method", "`full`", "Accuracy", "Layers", "Texts/s", "Speed-up", "int8 = fp32", "MB"]
    return (
        markdown(header, (row(*item) for item in result["methods"].items()))
        + "\n\nThe ternary encoder against its teacher, in points: "
        + f"{with_interval(result['ternary_against_teacher'])}."
    )


def tiny(result: Result) -> str:
    rows = [
        [
            name,
            *(f"{run[key]:.1%}" for key in ("accuracy", "floor")),
            *(f"{run[key]:,.0f}" for key in ("texts_per_second", "parameters")),
            f"{run['bytes'] / 1e3:.0f}",
        ]
        for name, run in result["results"].items()
    ]
    return markdown(["", "Accuracy", "TF-IDF", "Texts/s", "Parameters", "`tiny/`, KB"], rows)


def encoders(result: Result) -> str:
    rows = [
        [
            f"`{PurePosixPath(name).name}`",
            f"{run['state_error']:g}",
            *(f"{share:.0%}" for share in (run["accuracy"], run["floor"])),
            f"{run['int8']['agreement']:.0%}",
        ]
        for name, run in result["results"].items()
    ]
    header = ["Checkpoint", "Last state differs from transformers' by", "Accuracy", "TF-IDF"]
    return markdown([*header, "int8 = fp32"], rows)
