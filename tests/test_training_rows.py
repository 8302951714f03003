"""A model folder does not give away its training rows, and its run's folder still knows them."""

import json
import shutil

import numpy as np
import onnxruntime as ort
import pytest
from safetensors.numpy import load_file
from test_old_formats import unpacked
from toys import make_rows, write_csv

import sacin
from sacin.data.dataset import Dataset
from sacin.files import read_json, write_json
from sacin.stages.upgrade import copy_model


@pytest.fixture
def mixed(finished_run, tmp_path):
    """40 rows that the toy model trained on, and 300 that it did not."""
    seen = Dataset.load(finished_run / "splits").splits["train"][["text", "label"]][:40]
    new = [(f"{text} {number}", label) for number, (text, label) in enumerate(make_rows(300, 5))]
    return write_csv(tmp_path / "mixed.csv", [*seen.itertuples(index=False), *new])


def test_neither_the_model_nor_the_registry_has_a_list_of_rows(finished_run):
    assert {path.name for path in (finished_run / "model").iterdir() if path.is_file()} == {
        "model.json"
    }
    registered = list((finished_run / ".mlflow").rglob("artifacts/model/*"))
    assert {path.name for path in registered if path.is_file()} == {"model.json"}


def test_in_its_runs_folder_a_model_knows_its_training_rows(finished_run, mixed, cli, tmp_path):
    scores = json.loads(cli("evaluate", finished_run / "model", mixed, "--json")[1])
    assert (scores["rows_in_train"], scores["points"]["full"]["not_in_train"]["rows"]) == (40, 300)
    errors = cli("calibrate", finished_run / "model", mixed, "--out", tmp_path / "again")[2]
    assert "40 rows left out: the model trained on them" in errors


@pytest.mark.parametrize("beside_other_splits", [False, True])
def test_elsewhere_it_says_that_it_does_not(
    finished_run, mixed, cli, tmp_path, beside_other_splits
):
    model = shutil.copytree(finished_run / "model", tmp_path / "model")
    if beside_other_splits:
        summary = shutil.copytree(finished_run / "splits", tmp_path / "splits") / "summary.json"
        write_json(summary, read_json(summary) | {"sha256": "0" * 64})
    scores = json.loads(cli("evaluate", model, mixed, "--json")[1])
    assert (scores["rows_in_train"], scores["points"]["full"]["not_in_train"]) == (None, None)
    status, _, errors = cli("calibrate", model, mixed, "--out", tmp_path / "again")
    assert (status, "which rows the model trained on is unknown" in errors) == (0, True)


def test_a_folder_of_format_4_still_knows(tmp_path, cli):
    model = unpacked("4/default", tmp_path)
    scores = json.loads(cli("evaluate", model, tmp_path / "data.csv", "--json")[1])
    assert scores["rows_in_train"] == 400


@pytest.mark.slow
def test_a_copy_of_format_4_gains_hashes_and_gives_no_row_away(tmp_path):
    old, new = unpacked("4/default", tmp_path), tmp_path / "copy"
    assert copy_model(old, new).files and not (new / "trained_on.npy").exists()
    before, after = (load_file(folder / "tiny/weights.safetensors") for folder in (old, new))
    rows = np.round(401 / np.exp(before["embeddings.rarity"] - 1) - 1)  # scikit-learn's IDF
    assert {1, 2, 3} <= set(rows)
    for name in ("embeddings.rarity", "embeddings.votes.weight"):
        np.testing.assert_array_equal(after[name][rows >= 3], before[name][rows >= 3])
        assert (after[name][rows < 3] == before[name][rows == 0][0]).all()

    # The graph too: a bigram of one training row scores as if it had never been seen.
    buckets = np.array([[np.argmax(rows == 1), np.argmax(rows == 0)]])
    graph = ort.InferenceSession(new / "tiny/embeddings.onnx")
    ((once, never),) = graph.run(None, {"ids": buckets, "counts": np.ones_like(buckets)})[0]
    np.testing.assert_array_equal(once, never)
    assert sacin.load(new).predict(["spy agent gadget"], "fast")[0].label == "007"
