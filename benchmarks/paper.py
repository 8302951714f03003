"""One run of the paper's study, through the whole pipeline, and its small result file.

python benchmarks/paper.py SIZE TASK.VARIANT.SEED [--set KEY=VALUE]...
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from runs import finished_run, save, study_parser
from tables.paper import packed

from sacin.files import read_json
from sacin.reporting.statistics import paired_difference
from sacin.routing.policies import Policy, SampleAdaptive
from sacin.routing.recording import Recording
from sacin.runtime.manifest import Manifest
from sacin.stages.recorded import load_recorded

HERE = Path(__file__).parent
STUDY = yaml.safe_load((HERE / "params.yaml").read_bytes())
_KEPT = (
    *("accuracy", "accuracy_interval", "against_full", "targets", "trusts_enhancer"),
    *("exit_share", "enhance_share", "mean_layers", "mean_flops"),
)


def main() -> None:
    parser = study_parser(__doc__, "paper")
    parser.add_argument("size", choices=["full", "two_cores"])
    parser.add_argument("run", metavar="TASK.VARIANT.SEED")
    options = parser.parse_args()
    try:
        changes = changes_of(options.size, options.run)
    except (KeyError, ValueError):
        parser.error(f"params.yaml has no task and variant for {options.run}")
    options.json = options.json or HERE / "results" / options.size / f"{options.run}.json"
    folder = study_run(options, options.size, options.run)
    save(options, {"settings": changes} | _figures(folder))


def changes_of(size: str, run: str) -> list[str]:
    task, variant, seed = run.split(".")
    shared, tasks = STUDY[size]["set"], STUDY[size]["tasks"]
    return [*shared, *tasks[task], *STUDY["variants"][variant], f"seed={seed}"]


def study_run(options: argparse.Namespace, size: str, run: str) -> Path:
    data = run.partition(".")[0].partition("-")[0]
    return finished_run(options, f"{size}/{run}", data, changes_of(size, run))


def _figures(folder: Path) -> dict[str, Any]:
    metrics, manifest = read_json(folder / "metrics.json"), Manifest.load(folder / "model")
    dataset, recordings = load_recorded(folder / "splits", folder / "logits", manifest)
    test, truth, points = recordings["test"], dataset.classes("test"), {}
    for name, point in manifest.points.items():
        figures, outcome = metrics["points"][name], test.replay(point.policy)
        points[name] = {key: figures[key] for key in _KEPT} | {
            # Which test rows it got right, so that two runs can be compared in pairs.
            "right": packed(outcome.classes == truth),
        }
    origin = manifest.provenance
    return {
        "commit": origin["git_commit"],  # of the run, which may be older than this call
        "data": origin["data"],
        "backbone": {k: origin["chains"]["backbone"][k] for k in ("name", "max_length", "int8")},
        "floor": metrics["floor"]["accuracy"],
        "points": points,
        "enhancer": _enhancer_effect(manifest.points["paper"].policy, test, truth),
    }


def _enhancer_effect(policy: Policy, test: Recording, truth: np.ndarray) -> dict[str, Any] | None:
    """Of its own answers, whether or not the point uses them."""
    if not isinstance(policy, SampleAdaptive):
        return None
    outcome = test.replay(policy.model_copy(update={"trusts_enhancer": True}))
    rows = outcome.routes == "enhanced"
    return paired_difference((outcome.classes == truth)[rows], (test.reference == truth)[rows])


if __name__ == "__main__":
    main()
