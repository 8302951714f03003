"""The paper's study: its parameters, and the tables that come from its result files."""

import itertools

import numpy as np
import paper
import pytest
from tables import paper as tables

from sacin.data.catalog import catalog
from sacin.files import read_json
from sacin.methods import check_method
from sacin.params import load_settings

FULL = paper.STUDY["full"]["matrix"]
RUNS = {
    "full": [".".join(map(str, run)) for run in itertools.product(*FULL.values())],
    "two_cores": paper.STUDY["two_cores"]["runs"],
}


@pytest.mark.parametrize("size", RUNS)
def test_every_run_has_settings_that_can_work(size):
    for run in RUNS[size]:
        assert run.partition(".")[0].partition("-")[0] in catalog()
        check_method(load_settings(None, paper.changes_of(size, run)))


def test_the_results_are_those_of_the_parameters():
    files = {p.stem: read_json(p) for p in (paper.HERE / "results/two_cores").iterdir()}
    assert sorted(files) == sorted(RUNS["two_cores"])
    for run, result in files.items():
        assert result["settings"] == paper.changes_of("two_cores", run)


def run_with(row_scores, exit_share=0.22):
    right = np.array([mark == "1" for mark in row_scores])
    point = {"accuracy": right.mean(), "right": tables.packed(right)}
    point |= {"exit_share": exit_share, "enhance_share": 0.07}
    splits = {"train": 1, "calibration": 2000, "test": len(row_scores)}
    return {"data": {"splits": splits}, "floor": 0.5, "points": {"paper": point, "full": point}}


def test_an_ablation_is_paired_with_the_whole_method():
    runs = {"sst2.sacin.0": run_with("1111111000"), "sst2.no_aoa.0": run_with("0001111100")}
    # One fixed and three broken: (2 - 4) / 12 ± 1.96 √((6 / 12 - 1 / 36) / 12).
    assert "| No AoA | 50.0%: -20.0 (-55.5 to +22.2) |" in tables.ablations(runs)


@pytest.mark.parametrize(("share", "cell"), [(0.25, "25.0%"), (0.27, "27.0%\\*"), (0.28, "28.0%!")])
def test_a_share_outside_its_range_is_marked(share, cell):
    # At 2,000 rows in each split, sampling error reaches 25% + 2.7 points.
    assert f"| {cell} |" in tables.accuracy({"sst2.sacin.0": run_with("1" * 2000, share)})
