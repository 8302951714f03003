"""Writes the docs' tables and plots again, from the files in results/.

python benchmarks/report.py [--size full]
"""

import argparse
import re
from pathlib import Path

import plots
from tables import features, paper, speed

from sacin.files import read_json

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks/results"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def paper_tables(size: str) -> dict[str, str]:
    runs = {path.stem: read_json(path) for path in (RESULTS / size).glob("*.json")}
    if size == "two_cores":
        runs = paper.with_speed_study(runs, read_json(RESULTS / "study.json"))
    tables = (paper.accuracy, paper.base_models, paper.flops, paper.ablations, paper.enhancer)
    return {table.__name__: table(runs) for table in (*tables, paper.published)}


def blocks() -> dict[str, str]:
    """By the names that the pages' markers give."""
    files = {path.stem: read_json(path) for path in RESULTS.glob("*.json")}
    study = files["study"]
    return paper_tables("two_cores") | {
        "headline": speed.headline(study),
        "ratios": speed.ratios(study),
        "accuracies": speed.accuracies(study),
        "every_side": speed.every_side(study["results"]["sst2_sentences"]),
        "enhancer_trials": paper.enhancer_trials(files["enhancer"]),
        "quick_start": features.quick_start(files["quick_start"]),
        "accelerated": features.accelerated(files["accelerating"]),
        "serving": features.serving(files["serving"]),
        "overload": features.overload(files["serving"]),
        "defaults": features.defaults(files["defaults"], files["imbalanced"]),
        "streaming": features.streaming(files["streaming"], files["streaming_memory"]),
        "training": features.training(files["training"]),
        "scaling": features.scaling(files["scaling"]),
        "methods": features.methods(files["methods"]),
        "tiny": features.tiny(files["tiny"]),
        "encoders": features.encoders(files["encoders"]),
    }


def filled(page: str, by_name: dict[str, str]) -> str:
    return _BLOCK.sub(lambda block: f"{block[1]}{by_name[block[2]]}\n\n{block[3]}", page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", help="only print the paper's tables, for the study of this size")
    if size := parser.parse_args().size:
        if not any((RESULTS / size).glob("*.json")):
            parser.error(f"{RESULTS / size} has no results")
        print(*paper_tables(size).values(), sep="\n\n")
        return
    by_name = blocks()
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8"), by_name), "utf-8")
    plots.speed(read_json(RESULTS / "study.json"), RESULTS / "study.svg")
    plots.methods(read_json(RESULTS / "methods.json"), RESULTS / "methods.svg")


if __name__ == "__main__":
    main()
