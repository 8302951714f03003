"""What `sacin run` leaves behind."""

import json
import re

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score, recall_score
from toys import MARKER, SMALL, make_checkpoint, make_rows, write_csv

import sacin
from sacin.data.dataset import Dataset
from sacin.files import read_json


@pytest.mark.parametrize("point", ["paper", "fast", "full"])
def test_metrics_are_what_the_served_model_scores(finished_run, classifier, point):
    metrics = read_json(finished_run / "metrics.json")["points"][point]
    test = Dataset.load(finished_run / "splits").splits["test"]
    served = pd.DataFrame(p.row() for p in classifier.predict(test["text"], point))
    expected = {
        "accuracy": accuracy_score(test["label"], served["label"]),
        "macro_f1": f1_score(test["label"], served["label"], average="macro"),
        "exit_share": np.mean(served["route"] == "exit"),
        "enhance_share": np.mean(served["route"] == "enhanced"),
        "mean_layers": served["layers"].mean(),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert metrics["accuracy"] > 0.8
    recalls = recall_score(test["label"], served["label"], average=None)
    assert [each["recall"] for each in metrics["classes"]] == pytest.approx(recalls)
    for route, rows in served.groupby("route"):
        correct = rows["label"] == test["label"][rows.index]
        assert metrics["routes"][route]["accuracy"] == pytest.approx(correct.mean())


def test_calibration_shares_are_in_range(finished_run, classifier):
    assert read_json(finished_run / "metrics.json")["points"]["paper"]["target_met"] is True
    texts = Dataset.load(finished_run / "splits").texts("calibration")
    routes = np.array([p.route for p in classifier.predict(texts)])
    assert 0.20 <= np.mean(routes == "exit") <= 0.25
    assert 0.05 <= np.mean(routes == "enhanced") <= 0.10


def test_the_report_leads_with_the_answer_and_needs_no_other_file(finished_run):
    page = (finished_run / "report.html").read_text(encoding="utf-8")
    accuracy = read_json(finished_run / "metrics.json")["points"]["paper"]["accuracy"]
    assert page.index(f"{accuracy:.1%} accuracy") < page.index("<table>")
    assert re.findall(r'(?:src|href)="([a-z]+:)?', page) == ["data:"] * 6
    assert "&lt;b&gt;$x$&lt;/b&gt;" in (finished_run / "plots/confusion.svg").read_text("utf-8")


def test_mlflow_has_the_whole_run_and_a_model_that_predicts(finished_run, classifier):
    mlflow.set_tracking_uri(f"sqlite:///{finished_run / '.mlflow/mlflow.db'}")
    client, receipt = mlflow.MlflowClient(), read_json(finished_run / "mlflow.json")
    run = client.get_run(receipt["run_id"])
    paper = read_json(finished_run / "metrics.json")["points"]["paper"]
    assert run.data.metrics["paper.accuracy"] == paper["accuracy"]
    assert run.data.params["train.epochs"] == "3"
    assert run.data.tags["data_sha256"] == read_json(finished_run / "splits/summary.json")["sha256"]
    assert len(client.get_metric_history(receipt["run_id"], "train.loss1")) > 50
    artifacts = {file.path for file in client.list_artifacts(receipt["run_id"])}
    assert artifacts == {"metrics.json", "plots", "report.html"}

    texts = ["spy agent", "blank void"]
    logged = mlflow.pyfunc.load_model(receipt["model_uri"])
    answers = logged.predict(pd.DataFrame({"text": texts}), {"point": "full"})
    assert answers.to_dict("records") == [p.row() for p in classifier.predict(texts, "full")]
    mlflow.set_tracking_uri(None)


def test_nothing_but_the_splits_and_the_review_holds_a_rows_text_or_a_pickle(finished_run):
    assert MARKER in Dataset.load(finished_run / "splits").texts("test")[0]
    files = [p for p in finished_run.rglob("*") if p.is_file() and p.parent.name != "splits"]
    files.remove(finished_run / "review.csv")
    assert any(path.name == "mlflow.db" for path in files)
    assert [path for path in files if MARKER.encode() in path.read_bytes()] == []
    assert not {path.suffix for path in files} & {".pkl", ".pt", ".bin"}


@pytest.mark.slow
def test_pairs_an_unseen_label_and_an_encoder_too_shallow_to_exit(tmp_path, cli):
    def pairs(count, seed):  # the label is the second text's
        rows = zip(make_rows(count, seed), make_rows(count, seed + 1), strict=True)
        return [(first[:20], second, label) for (first, _), (second, label) in rows]

    header = ("left", "right", "label")
    data = write_csv(tmp_path / "pairs.csv", pairs(2500, 0), header)
    test = write_csv(tmp_path / "test.csv", [*pairs(99, 7), ("a", "b", "unseen")], header)
    backbone = make_checkpoint(tmp_path / "backbone", layers=2)
    settings = [
        *SMALL,
        f"model.backbone={backbone}",
        "data.text_columns=[left, right]",
        "backend=torch",
    ]
    status, output, errors = cli(
        "run", data, "--test", test, "--out", tmp_path, *(f"--set={s}" for s in settings)
    )
    paper = read_json(tmp_path / "metrics.json")["points"]["paper"]
    assert (status, paper["target_met"], paper["rows"]) == (0, False, 100)
    assert 0.7 < paper["accuracy"] <= 0.99
    assert "encoder of 2 layers" in errors
    assert f"{paper['accuracy']:.1%} accuracy" in output

    _, output, errors = cli("predict", tmp_path / "model", test)
    assert "uncertified" in errors
    classifier = sacin.load(tmp_path / "model")
    expected = classifier.predict([row[:2] for row in pairs(99, 7)])
    assert [json.loads(line)["label"] for line in output.splitlines()[:99]] == [
        p.label for p in expected
    ]
    with pytest.raises(sacin.SacinError, match="pair of strings"):
        classifier.predict(["ab"])
