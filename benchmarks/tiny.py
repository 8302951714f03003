"""Trains PRADO and pQRNN from labels alone, and compares them with the TF-IDF baseline.

python benchmarks/tiny.py [DATA]... [--set KEY=VALUE]...
"""

import statistics
from functools import partial

import sacin
from sacin.data.dataset import Dataset
from sacin.files import read_json
from sacin.reporting.timing import interleaved_seconds

# isort: split
from runs import finished_run, save, settings_of, study_parser
from tables import features

REPEATS = 9


def main() -> None:
    parser = study_parser(__doc__, "tiny")
    parser.add_argument("data", nargs="*", default=["sst2", "book_review", "weibo_no_tags"])
    options = parser.parse_args()
    results, calls = {}, {}
    for data in options.data:
        for method in ("prado", "pqrnn"):
            name = f"{method} on {data}"
            folder = finished_run(options, name, data, [f"method={method}"])
            metrics = read_json(folder / "metrics.json")
            figures = ("accuracy", "accuracy_interval", "against_floor", "rows")
            results[name] = {key: metrics["points"]["full"][key] for key in figures}
            results[name] |= {"floor": metrics["floor"]["accuracy"], **metrics["chains"]["tiny"]}
            model = sacin.load(folder / "model", threads=settings_of(options).threads)
            calls[name] = partial(model.predict, Dataset.load(folder / "splits").texts("test"))

    for name, seconds in interleaved_seconds(calls, REPEATS).items():
        speeds = [results[name]["rows"] / time for time in seconds]
        results[name]["texts_per_second"] = statistics.median(speeds)
        results[name]["texts_per_second_range"] = [min(speeds), max(speeds)]
    print(features.tiny(save(options, {"results": results})))


if __name__ == "__main__":
    main()
