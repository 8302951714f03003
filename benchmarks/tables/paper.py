"""The paper's three tables, from the runs of `paper.py`; and the trials of `enhancer.py`."""

import base64
import statistics
from collections.abc import Iterator

import numpy as np

from sacin.reporting.statistics import paired_difference, within_sampling_error
from tables import Result, in_points, markdown, rows_of, with_interval
from tables.speed import BERT_BASE

Runs = dict[str, Result]  # by TASK.VARIANT.SEED

_DATA_SETS = (
    *("sst2", "sst2_sentences", "yelp_full", "ag_news", "20newsgroups"),
    *("weibo", "weibo_no_tags", "book_review", "lcqmc"),
)
_KINDS = {"": "", "-timed": " †", "-base": ", BERT-base"}  # a task's ending, and how it is shown
_TASKS = [data + kind for data in _DATA_SETS for kind in _KINDS]
_ABLATIONS = {
    "sacin": "The whole method",
    "no_adaptive": "No adaptive mechanism",
    "no_convolution": "No convolution",
    "no_aoa": "No AoA",
    "fine_tune": "An ordinary fine-tune",
}
_BASE_MODELS = {"sacin": "BERT", "fastbert": "FastBERT", "ternarybert": "TernaryBERT"}
# Accuracy of BERT-base on the whole training set, and with exits at a speed-up in FLOPs.
_PUBLISHED = {
    "sst2": ("PABEE, on the dev set", "92.1%", "92.0% at 1.62×"),
    "ag_news": ("FastBERT", "94.47%", "93.14% at 10.33×"),
    "weibo": ("FastBERT", "97.69%", "97.69% at 10.09×"),
    "book_review": ("FastBERT", "86.88%", "86.88% at 1.60×; 86.64% at 4.21×"),
    "lcqmc": ("FastBERT", "86.68%", "86.59% at 1.68×; 84.05% at 3.42×"),
}
_DEPTH = 12


def packed(right: np.ndarray) -> str:
    return base64.b64encode(np.packbits(right)).decode()


def _right(run: Result) -> np.ndarray:
    bits = np.frombuffer(base64.b64decode(run["points"]["paper"]["right"]), np.uint8)
    return np.unpackbits(bits, count=run["data"]["splits"]["test"])


def with_speed_study(runs: Runs, study: Result) -> Runs:
    """Adds its MiniLM runs. They have no FLOPs, and no per-row scores to pair."""
    added = {}
    for name, run in study["results"].items():
        points = {
            point: {key: side[key] for key in ("accuracy", "mean_layers")}
            | {"exit_share": side["shares"]["exit"], "enhance_share": side["shares"]["enhanced"]}
            for point in ("paper", "fast", "full")
            for side in [run["sides"][f"sacin {point}"]]
        }
        if name != BERT_BASE:
            added[f"{name}-timed.sacin.0"] = run | {"points": points}
    return added | runs


def _seeds(runs: Runs, task: str, variant: str = "sacin") -> list[Result]:
    return [runs[name] for name in sorted(runs) if name.startswith(f"{task}.{variant}.")]


def _each_run(runs: Runs, variant: str = "sacin") -> Iterator[tuple[str, Result]]:
    for task in _TASKS:
        for seed, run in enumerate(seeds := _seeds(runs, task, variant)):
            yield _title(task) + f", seed {seed}" * (len(seeds) > 1), run


def _title(task: str) -> str:
    data = task.partition("-")[0]
    return f"`{data}`{_KINDS[task.removeprefix(data)]}"


def _share(run: Result, name: str, low: float, high: float) -> str:
    """Marked * if only sampling error reaches the range, and ! if not even that does."""
    share, rows = run["points"]["paper"][name], run["data"]["splits"]
    is_near = within_sampling_error(share, low, high, (rows["calibration"], rows["test"]))
    return f"{share:.1%}" + ("" if low <= share <= high else "\\*" if is_near else "!")


def _shares(run: Result) -> list[str]:
    return [_share(run, "exit_share", 0.20, 0.25), _share(run, "enhance_share", 0.05, 0.10)]


def _against_full(run: Result) -> list[str]:
    paper, full = (run["points"][name] for name in ("paper", "full"))
    change = in_points(paper["accuracy"] - full["accuracy"])
    if "against_full" in paper:
        change = with_interval(paper["against_full"])
    return [f"{full['accuracy']:.1%}", f"**{paper['accuracy']:.1%}**", change]


def accuracy(runs: Runs) -> str:
    rows = [
        [
            title,
            rows_of(run["data"]["splits"]),
            f"{run['floor']:.1%}",
            *_against_full(run),
            *_shares(run),
        ]
        for title, run in _each_run(runs)
    ]
    header = ["", "Rows: train, calibration, test", "TF-IDF", "`full`", "`paper`"]
    return markdown([*header, "Points (95%)", "Exit", "Enhanced"], rows)


def base_models(runs: Runs) -> str:
    rows = [
        [_title(task), name, *_against_full(run), *_shares(run)]
        for task in _TASKS
        if _seeds(runs, task, "fastbert")
        for variant, name in _BASE_MODELS.items()
        for run in _seeds(runs, task, variant)[:1]
    ]
    header = ["", "Base model", "Alone (`full`)", "With the method", "Points (95%)"]
    return markdown([*header, "Exit", "Enhanced"], rows)


def _saving(points: Result, name: str) -> float:
    """In FLOPs, or else in layers."""
    if "mean_flops" in points[name]:
        return points["full"]["mean_flops"] / points[name]["mean_flops"]
    return _DEPTH / points[name]["mean_layers"]


def flops(runs: Runs) -> str:
    def row(title: str, points: Result) -> list[str]:
        counted = [
            f"{point['mean_flops'] / 1e9:.2f}" if "mean_flops" in point else "-"
            for point in (points[name] for name in ("full", "paper", "fast"))
        ]
        paper, fast = (points[name]["mean_layers"] for name in ("paper", "fast"))
        return [title, *counted, f"{paper:.1f}", f"{_DEPTH / paper:.2f}×", f"{fast:.1f}"]

    firsts = {_title(task): seeds[0] for task in _TASKS if (seeds := _seeds(runs, task))}
    header = ["", "GFLOPs a text: `full`", "`paper`", "`fast`"]
    header += ["Layers: `paper`", "Its speed by Eq. 19", "Layers: `fast`"]
    return markdown(header, (row(title, run["points"]) for title, run in firsts.items()))


def ablations(runs: Runs) -> str:
    """Each run is paired with the whole method's of the same seed."""
    tasks = [task for task in _TASKS if _seeds(runs, task, "no_aoa")]

    def cell(task: str, variant: str) -> str:
        own, whole = _seeds(runs, task, variant), _seeds(runs, task)
        if not own:
            return "-"
        scores = [run["points"]["paper"]["accuracy"] for run in own]
        if variant == "sacin":
            return ", ".join(f"{score:.1%}" for score in scores)
        paired = paired_difference(_right(own[0]), _right(whole[0]))
        spread = f", mean {statistics.mean(scores):.1%}" * (len(own) > 1)
        return f"{scores[0]:.1%}: {with_interval(paired)}{spread}"

    rows = [[title, *(cell(t, variant) for t in tasks)] for variant, title in _ABLATIONS.items()]
    return markdown(["", *map(_title, tasks)], rows)


def _data_of(task: str) -> str:
    return task.partition("-")[0].removesuffix("_sentences")


def published(runs: Runs) -> str:
    def row(task: str, run: Result) -> list[str]:
        points, data = run["points"], run["data"]
        return [
            f"{_title(task)}, {data['splits']['train']:,} rows",
            f"{points['full']['accuracy']:.1%}",
            f"{points['fast']['accuracy']:.1%} at {_saving(points, 'fast'):.2f}×",
            *_PUBLISHED[_data_of(task)],
        ]

    # The last task of each data set, which is BERT-base's where it has one.
    tasks = {_data_of(task): task for task in _TASKS if _seeds(runs, task)}
    chosen = [tasks[name] for name in _PUBLISHED if name in tasks]
    rows = [row(task, run) for task in chosen for run in _seeds(runs, task)[:1]]
    return markdown(["Ours", "`full`", "`fast`", "Published by", "BERT-base", "Adaptive"], rows)


def enhancer(runs: Runs) -> str:
    """What its answers would do to the test rows that it handles."""

    def row(title: str, effect: Result, is_used: str) -> list[str]:
        counts = (f"{effect[key]:,}" for key in ("rows", "fixed", "broken"))
        return [title, *counts, with_interval(effect), is_used]

    rows = [
        row(title, run["enhancer"], "yes" if run["points"]["paper"]["trusts_enhancer"] else "no")
        for title, run in _each_run(runs)
        if run.get("enhancer")
    ]
    header = ["", "Enhanced rows", "Fixed", "Broken", "Points on those rows (95%)"]
    return markdown([*header, "Passed calibration"], rows)


def enhancer_trials(result: Result) -> str:
    rows = [
        [
            name,
            f"{trial['training_rows']:,}" if trial["training_rows"] else "",
            *(str(trial[key]) for key in ("fixed", "broken")),
            with_interval(trial),
            f"{trial['mean_shift']:.2f}",
        ]
        for name, trial in result["trials"].items()
    ]
    header = ["", "Rows taught", "Fixed", "Broken"]
    scored = next(iter(result["trials"].values()))["rows"]
    return (
        f"Of {result['selection_rows']:,} validation rows, these are the {scored} least sure, "
        "where "
        f"the last head is right on {result['last_head']:.1%}.\n\n"
        + markdown([*header, "Points on those rows (95%)", "Mean shift, nats"], rows)
    )
