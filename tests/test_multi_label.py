"""Several labels a row, with a subject and a body that are joined."""

import json

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer
from toys import SMALL, make_checkpoint, make_tagged_rows, write_csv

import sacin
from sacin.cli import main
from sacin.config import DataSettings
from sacin.data.corpus import read_corpus
from sacin.data.dataset import Dataset
from sacin.files import read_json
from sacin.params import load_settings
from sacin.routing import scores
from sacin.routing.cascade import Answer
from sacin.routing.correctness import row_scores
from sacin.routing.rules import RULES, exit_rule
from sacin.stages.graph import run_stage
from sacin.task import MULTI_LABEL
from sacin.training.losses import cross_entropy

HEADER = ("subject", "body", "labels")


def as_saved(rows):
    return [(*text.split(" ", 1), "; ".join(labels) or "[]") for text, labels in rows]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("multi_label")
    rows = [*as_saved(make_tagged_rows(1500)), ("=spy", "agent gadget mission", "NA")]
    backbone = make_checkpoint(folder / "backbone", layers=4)
    settings = [*SMALL, f"model.backbone={backbone}", "model.enhancer_layers=1", "threads=1"]
    settings += ["train.epochs=10", "train.student_epochs=6"]
    data = write_csv(folder / "tickets.csv", rows, HEADER)
    assert main(["run", str(data), "--out", str(folder), *(f"--set={s}" for s in settings)]) == 0
    return folder


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["b|a", "a", "b"], ['["a", "b"]', '["a"]', '["b"]']),
        (["a, b", "a", "b", ""], ['["a", "b"]', '["a"]', '["b"]', ""]),
        (["['b', 'a']", "[]", "[1]"], ['["a", "b"]', "[]", '["1"]']),
        (["Billing, refunds", "Billing", "Post"], ["Billing, refunds", "Billing", "Post"]),
        (["1", "1,5", "5"], ["1", "1,5", "5"]),
        (["1", "2,1", "2"], ['["1"]', '["1", "2"]', '["2"]']),
        (["[bug]", "[idea]"], ["[bug]", "[idea]"]),
    ],
)
def test_lists_of_labels_are_told_from_labels_with_commas(tmp_path, cells, expected):
    data = write_csv(tmp_path / "a.csv", [("some text", cell) for cell in cells])
    assert read_corpus(str(data), None, DataSettings()).parts["train"]["label"].tolist() == expected


def test_the_student_gives_the_encoders_labels(run):
    texts = Dataset.load(run / "splits").texts("test")
    recording = sacin.load(run / "model").scheduler.record(texts)
    labels = recording.answers("student")[-1].log_probs.argmax(-1)
    assert np.mean((labels == recording.reference).all(1)) > 0.8


def test_json_arrays_and_a_column_for_each_label(tmp_path):
    (tmp_path / "a.jsonl").write_text(
        '{"text": "x", "labels": ["b", 7]}\n{"text": "y", "labels": []}'
    )
    write_csv(tmp_path / "a.csv", [("x", 1, "TRUE"), ("y", 0, "")], ("text", "7", "b"))
    for name, named in [("a.jsonl", None), ("a.csv", ["7", "b"])]:
        corpus = read_corpus(str(tmp_path / name), None, DataSettings(label_column=named))
        assert corpus.parts["train"]["label"].tolist() == ['["7", "b"]', "[]"]


def test_a_rows_score_is_its_f1_and_its_loss_is_binary():
    truth, guesses = np.random.default_rng(0).integers(2, size=(2, 200, 3))
    expected = f1_score(truth, guesses, average="samples", zero_division=1)
    assert row_scores(guesses, truth).mean() == pytest.approx(expected)
    logits, wanted = torch.linspace(-3, 3, 600).view(200, 3), torch.from_numpy(truth)
    binary = F.binary_cross_entropy_with_logits(logits, wanted.float(), reduction="none")
    torch.testing.assert_close(cross_entropy(logits, wanted), binary.sum(1))


@pytest.mark.parametrize("rule", RULES)
def test_a_row_is_as_uncertain_as_its_least_sure_label(rule):
    logits, gate = np.array([[9.0, -0.5, -7], [0.1, 3, -3]]), np.zeros(2)
    every, worst = (
        [Answer(None, scores.log_softmax(MULTI_LABEL.as_choices(each)), gate)] * 2
        for each in (logits, np.array([-0.5, 0.1]))
    )
    assert exit_rule(rule, 2).uncertainty(every) == pytest.approx(
        exit_rule(rule, 2).uncertainty(worst)
    )


@pytest.mark.parametrize("point", ["paper", "fast", "full"])
def test_metrics_are_what_the_served_model_scores(run, point):
    metrics = read_json(run / "metrics.json")["points"][point]
    test, classifier = Dataset.load(run / "splits").splits["test"], sacin.load(run / "model")
    served, binarise = classifier.predict(test["text"], point), MultiLabelBinarizer()
    truth = binarise.fit_transform(map(json.loads, test["label"]))
    guesses = binarise.transform(prediction.label for prediction in served)
    assert metrics["accuracy"] == pytest.approx(
        f1_score(truth, guesses, average="samples", zero_division=1)
    )
    assert metrics["macro_f1"] == pytest.approx(f1_score(truth, guesses, average="macro"))
    assert metrics["accuracy"] > 0.9
    assert ((classifier.predict_proba(test["text"], point) > 0.5) == guesses).all()
    assert metrics["mean_layers"] < 4 or point != "fast"


def test_the_model_remembers_that_its_columns_are_joined(run, cli, tmp_path):
    classifier = sacin.load(run / "model")
    (joined,) = classifier.predict([("spy agent", "the void is blank")])
    assert [joined] == classifier.predict(["spy agent\nthe void is blank"])
    assert joined.label == ["007", "NA"]
    with pytest.raises(sacin.SacinError, match="2 to join"):
        classifier.predict([("a", "b", "c")])
    data = write_csv(tmp_path / "a.csv", [("the void is blank", "spy agent")], ("Body", "Subject"))
    assert cli("predict", run / "model", data, "-o", tmp_path / "a.parquet")[0] == 0
    assert pd.read_parquet(tmp_path / "a.parquet")["label"][0].tolist() == ["007", "NA"]
    write_csv(data, [("1", "the void")], ("id", "body"))
    assert "subject and body" in cli("predict", run / "model", data)[2]


def test_mlflow_evaluate_and_calibrate_take_it(run, cli, tmp_path):
    mlflow.set_tracking_uri(f"sqlite:///{run / '.mlflow/mlflow.db'}")
    logged = mlflow.pyfunc.load_model(read_json(run / "mlflow.json")["model_uri"])
    mlflow.set_tracking_uri(None)
    answers = logged.predict(
        pd.DataFrame({"subject": ["spy agent"], "body": ["the void is blank"]})
    )
    assert answers["label"].tolist() == [["007", "NA"]]
    data = write_csv(tmp_path / "new.csv", as_saved(make_tagged_rows(600, seed=1)), HEADER)
    budget = "--set=calibrate.recall_budget={NA: 0.1}"
    assert cli("calibrate", run / "model", data, "--out", tmp_path / "new", budget)[0] == 0
    assert (
        json.loads(cli("evaluate", tmp_path / "new", data, "--json")[1])["points"]["fast"][
            "accuracy"
        ]
        > 0.9
    )


def test_the_review_finds_the_wrong_label(run):
    first = pd.read_csv(run / "review.csv").iloc[0]
    assert first[["reason", "label", "predicted"]].tolist() == [
        "suspect label",
        '["NA"]',
        '["007"]',
    ]
    assert first["text"] == "'=spy\nagent gadget mission"


@pytest.mark.parametrize(
    "choices",
    [
        "method=fastbert model.tiny=prado model.small=auto model.ternary=true",
        "method=berxit",
    ],
)
def test_the_other_recipes_train_on_it(run, tmp_path, choices):

    (tmp_path / "splits").symlink_to(run / "splits")
    quick = [
        "train.epochs=1",
        "train.ternary_epochs=1",
        "train.tiny_epochs=1",
        "train.batch_size=128",
        "threads=1",
    ]
    settings = load_settings(
        None, [*SMALL, f"model.backbone={run / 'backbone'}", *quick, *choices.split()]
    )
    for stage in ("profile", "train"):
        run_stage(stage, tmp_path, settings)
    for name, losses in pd.DataFrame(read_json(tmp_path / "history.json")).items():
        if name.endswith(("label_loss", "loss1", "joint_loss")):
            assert losses.dropna().iloc[-1] < losses.dropna().iloc[0]
