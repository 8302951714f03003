import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import sacin
from sacin.config import DataSettings, PublishSettings
from sacin.files import read_json
from sacin.params import load_settings
from sacin.reporting.gate import Challenger, failures_against, own_failures
from sacin.runtime.addresses import store_address
from sacin.shape import Shape
from sacin.stages.graph import run_stage
from sacin.task import SINGLE_LABEL

TRUTH = np.array(["a", "b", "a", "b"])
TASK = {"shape": Shape(["text"]), "task": SINGLE_LABEL}


def challenger(predicted, labels=("a", "b"), in_train=(0, 0, 0, 0), warnings=()):
    points = {"paper": SimpleNamespace(warnings=list(warnings))}
    manifest = SimpleNamespace(labels=labels, points=points, **TASK)
    correct = np.array(list(predicted)) == TRUTH
    metrics = {
        "default_point": "paper",
        "points": {"paper": {"accuracy": correct.mean()}},
        "floor": {"accuracy": 0.7},
    }
    return Challenger(manifest, metrics, [0, 1, 2, 3], TRUTH, correct, np.array(in_train, bool))


def champion(predicted, labels=("b", "a")):
    return SimpleNamespace(
        labels=labels,
        manifest=SimpleNamespace(**TASK),
        predict=lambda rows: [SimpleNamespace(label=predicted[row]) for row in rows],
    )


def test_the_gate_asks_for_accuracy_and_targets():
    assert own_failures(challenger("abaa"), PublishSettings()) == []
    assert "70.0%" in own_failures(challenger("aaaa"), PublishSettings())[0]
    assert "90.0%" in own_failures(challenger("abaa"), PublishSettings(min_accuracy=0.9))[0]
    assert own_failures(challenger("abab", warnings=["missed"]), PublishSettings()) == ["missed"]


@pytest.mark.parametrize(
    ("new", "old", "champion_saw", "max_loss", "failure"),
    [
        (challenger("abab"), champion("abab"), (0, 0, 0, 0), 0, None),
        (challenger("abaa"), champion("abab"), (0, 0, 0, 0), 0, "25.0 points under"),
        (challenger("abaa"), champion("abab"), (0, 0, 0, 0), 0.25, None),
        (challenger("abaa"), champion("abab"), (0, 0, 0, 1), 0, None),
        (
            challenger("bbab", in_train=(0, 0, 0, 1)),
            champion("abaa"),
            (0, 0, 0, 0),
            0,
            "on 3 test rows",
        ),
        (
            challenger("abab", in_train=(1, 1, 0, 0)),
            champion("abab"),
            (0, 0, 1, 1),
            0,
            "cannot be compared",
        ),
        (challenger("abab"), champion("0101", ("0", "1")), (0, 0, 0, 0), 0, "labels '0', '1'"),
    ],
)
def test_the_gate_compares_on_rows_that_neither_trained_on(
    new, old, champion_saw, max_loss, failure
):
    failures = failures_against(new, old, np.array(champion_saw, bool), max_loss)
    assert [failure in text for text in failures] == ([True] if failure else [])


@pytest.mark.parametrize("seed", [0, 1])
def test_the_gate_says_when_the_champion_may_have_seen_the_test_rows(seed):
    new, old = challenger("abaa"), champion("abab")
    for manifest, split_seed in [(new.manifest, 0), (old.manifest, seed)]:
        manifest.provenance = {"settings": {"data": dict(DataSettings(split_seed=split_seed))}}
    (failure,) = failures_against(new, old, None, 0)
    assert ("on 4 test rows" in failure, "may have trained" in failure) == (True, seed == 1)


def test_a_local_run_has_a_champion(finished_run, classifier, monkeypatch):
    monkeypatch.chdir(finished_run)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    assert sacin.load("models:/toy.csv@champion").predict(["spy"]) == classifier.predict(["spy"])


def test_the_registry_may_be_apart_from_the_tracking_server(finished_run, tracking, monkeypatch):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", store_address(finished_run / ".mlflow"))
    assert sacin.load("models:/toy.csv@champion").predict(["spy agent"])[0].label == "007"


def test_only_a_model_that_passes_replaces_the_champion(
    finished_run, classifier, tracking, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLFLOW_RUN_ID", "0" * 32)  # as a launcher sets it
    folder = shutil.copytree(
        finished_run, tmp_path / "run", ignore=shutil.ignore_patterns(".mlflow")
    )

    def publish():
        settings = load_settings(
            None, ["publish.registry_prefix=gate-", "publish.min_accuracy=0.5"]
        )
        run_stage("publish", folder, settings, store=tmp_path / "unused")
        return read_json(folder / "mlflow.json")["registry"]

    assert [publish()["version"], publish()["version"]] == ["1", "2"]
    manifest = classifier.manifest
    manifest.model_copy(update={"labels": manifest.labels[::-1]}).save(folder / "model")
    assert "points under the champion" in publish()["failures"][0]
    assert sacin.load("models:/gate-toy.csv@champion").predict(["spy"]) == classifier.predict(
        ["spy"]
    )
    assert not (tmp_path / "unused").exists()
    for address in ("models:/gate-toy.csv@absent", "models:/gate-toy.csv/3", "models:/absent"):
        with pytest.raises(sacin.SacinError, match="models:/"):
            sacin.load(address)
