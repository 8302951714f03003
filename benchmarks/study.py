"""Trains on seven data sets, and times each model beside what one would run instead.

python benchmarks/study.py [RUN]... [--device cuda] [--set KEY=VALUE]...
"""

from typing import Any

from runs import finished_run, result_path, save, study_parser
from speed import Contest, Setups, timing_options
from tables.speed import BERT_BASE, accuracies, against_smaller, every_side, headline, ratios

from sacin.files import read_json

_HELD_OUT = {
    "data.selection_share": 0.1,
    "data.calibration_share": 0.3,
    "data.max_selection_rows": 1000,
    "data.max_calibration_rows": 3000,
    "data.max_test_rows": 3000,
    "model.max_length": 128,
    "train.epochs": 2,
}
_LONG_POSTS = {
    "model.max_length": 256,
    "data.max_selection_rows": 600,
    "data.max_calibration_rows": 2000,
    "data.max_test_rows": 1500,
}
_FEW_REVIEWS = {"data.selection_share": 0.12, "data.calibration_share": 0.44}
# At most 300,000 training tokens an epoch, which two cores can finish.
RUNS: dict[str, dict[str, Any]] = {
    "sst2_sentences": {},
    "ag_news": _HELD_OUT | {"data.max_train_rows": 4500},
    "20newsgroups": _HELD_OUT | {"data.max_train_rows": 1300} | _LONG_POSTS,
    "yelp_full": _HELD_OUT | {"data.max_train_rows": 2200} | _FEW_REVIEWS,
    "book_review": _HELD_OUT | {"data.max_train_rows": 5000},
    "lcqmc": _HELD_OUT | {"data.max_train_rows": 12000},
    "weibo_no_tags": _HELD_OUT | {"data.max_train_rows": 6500, "data.test_share": 0.17},
    BERT_BASE: {"model.backbone": "google-bert/bert-base-uncased", "train.epochs": 1},
}
# What a user would try first for speed: a smaller stock encoder, fine-tuned alike. It is English.
_SMALLER = [
    "model.backbone=sentence-transformers/all-MiniLM-L6-v2",
    *("model.exit_heads=none", "model.enhancer=false", "model.student=none", "model.tiny=none"),
]
_ENGLISH = ("sst2_sentences", "ag_news", "20newsgroups", "yelp_full")


def main() -> None:
    parser = study_parser(__doc__, "study", parents=[timing_options()])
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"of {', '.join(RUNS)}")
    options = parser.parse_args()
    if unknown := set(options.runs) - set(RUNS):
        parser.error(f"there is no run {', '.join(unknown)}")
    path = result_path(options)
    # Timing only some of the runs again keeps the others' figures.
    earlier = read_json(path) if options.runs and path.exists() else {}
    setups: Setups = earlier.get("setups", {})
    results = earlier.get("results", {})
    for name in options.runs or RUNS:
        changes = [f"{key}={value}" for key, value in RUNS[name].items()]
        changes += ["backend=torch"] * (options.device == "cuda")
        data = "sst2_sentences" if name == BERT_BASE else name
        contest, smaller = Contest.of(finished_run(options, name, data, changes), options), None
        if name in _ENGLISH:
            run = finished_run(options, f"{name}-L6", data, changes + _SMALLER)
            smaller = Contest.of(run, options)
        results[name] = contest.result(setups, smaller)
        print(f"\n{name}\n\n{every_side(results[name])}")
        save(options, {"setups": setups, "results": {n: results[n] for n in RUNS if n in results}})
    tables = (ratios, accuracies, against_smaller, headline)
    print("", *(table(read_json(path)) for table in tables), sep="\n\n")


if __name__ == "__main__":
    main()
