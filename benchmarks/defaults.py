"""Whether the default settings beat the TF-IDF baseline on small, skewed and multi-label tasks.

python benchmarks/defaults.py [TASK]... [--file FILE]... [--set KEY=VALUE]...
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from runs import finished_run, result_path, save, settings_of, study_parser
from tables import features

from sacin.config import DataSettings
from sacin.data.corpus import read_corpus
from sacin.files import read_json

_TEST_ROWS = 1000
# 600,000 training tokens an epoch.
_STUDY_SIZE = [
    "data.max_train_rows=2600",
    "data.max_calibration_rows=600",
    "data.max_test_rows=2000",
]
TASKS = ("ag_news_500", "sst2_sentences_500", "multi_label", "imbalanced", "20newsgroups")


def main() -> None:
    parser = study_parser(__doc__, "defaults")
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"of {', '.join(TASKS)}")
    parser.add_argument("--file", type=Path, action="append", default=[], help="a file of your own")
    options = parser.parse_args()
    if unknown := set(options.tasks) - set(TASKS):
        parser.error(f"there is no task {', '.join(unknown)}")
    options.out.mkdir(parents=True, exist_ok=True)
    path = result_path(options)
    results = read_json(path)["results"] if path.exists() else {}
    for task in [*options.file, *(options.tasks or (() if options.file else TASKS))]:
        if isinstance(task, Path):
            folder = finished_run(options, task.stem, str(task), [])
        elif task == "20newsgroups":
            folder = finished_run(options, task, task, _STUDY_SIZE)
        else:
            data, test = _derived(task, options.out, settings_of(options).data)
            folder = finished_run(options, task, data, [], test)
        metrics, summary = (read_json(folder / n) for n in ("metrics.json", "splits/summary.json"))
        results[folder.name] = {
            "splits": summary["splits"],
            "labels": len(summary["labels"]),
            "floor": metrics["floor"]["accuracy"],
            **{
                key: metrics["points"]["paper"][key]
                for key in ("accuracy", "macro_f1", "against_floor")
            },
        }
        save(options, {"results": results})
    print(features.defaults(read_json(path)))


def _derived(task: str, folder: Path, settings: DataSettings) -> tuple[str, str]:
    """A file made from a catalog entry's training rows, and one from its test rows."""
    source = task.removesuffix("_500") if task.endswith("_500") else "ag_news"
    parts, paths = read_corpus(source, None, settings).parts, []
    for part, rows in [("train", 500 if task.endswith("_500") else 1500), ("test", _TEST_ROWS)]:
        shuffled = parts[part].sample(frac=1, random_state=0)
        make = {"multi_label": _digests, "imbalanced": _skewed}.get(task, pd.DataFrame.head)
        frame = make(shuffled, rows)
        paths.append(folder / f"{task}_{part}.csv")
        frame.to_csv(paths[-1], index=False)
    return str(paths[0]), str(paths[1])


def _skewed(stories: pd.DataFrame, rows: int) -> pd.DataFrame:
    """The first 16 words of stories, of whose four topics three have 3% of the rows each."""
    topics = [topic for _, topic in stories.groupby("label")]
    shares = zip(topics, (0.91, 0.03, 0.03, 0.03), strict=True)
    chosen = pd.concat(topic[: round(share * rows)] for topic, share in shares)
    return chosen.assign(text=[" ".join(text.split()[:16]) for text in chosen["text"]])


def _digests(stories: pd.DataFrame, rows: int) -> pd.DataFrame:
    """Each row joins the first 16 words of one to three stories, and has all their topics."""
    owners = np.repeat(np.arange(rows), np.random.default_rng(0).integers(1, 4, rows))
    return (
        stories[: len(owners)]
        .groupby(owners)
        .agg(
            text=("text", lambda texts: ". ".join(" ".join(text.split()[:16]) for text in texts)),
            labels=("label", lambda labels: json.dumps(sorted(set(labels)))),
        )
    )


if __name__ == "__main__":
    main()
