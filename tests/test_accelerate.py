"""`sacin accelerate`, on tiny checkpoints that transformers made."""

import json

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from test_old_formats import unpacked
from toys import TOPICS, make_checkpoint, make_recording, make_rows, write_csv
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

import sacin
from sacin.cli import main
from sacin.config import CalibrateSettings
from sacin.data.dataset import Dataset
from sacin.files import read_json, write_json
from sacin.nn.blueprint import Blueprint
from sacin.nn.encoder import Block
from sacin.nn.families import ARCHITECTURES
from sacin.nn.network import Network
from sacin.nn.pretrained import labels_of, load_classifier, load_tokenizer
from sacin.nn.saved import load_network, save_network
from sacin.params import load_settings
from sacin.routing.candidates import ValidationSet
from sacin.routing.certificate import CalibrationSet
from sacin.routing.points import fit_points
from sacin.routing.recording import ORIGINAL
from sacin.stages.graph import run_stage

UNSORTED = {2: "<b>$x$</b>", 0: "NA", 1: "007"}
QUICK = ["--set=model.head_width=16", "--set=device=cpu", "--set=threads=1", "--set=train.epochs=4"]
QUICK += ["--set=train.student_epochs=2"]
ALONE = ["model.tiny=none", "model.student=none"]
NEW_TEXTS = [text for text, _ in make_rows(1000, seed=8)]


def make_classifier(folder, family="bert", layers=3, steps=0, **config):
    make_checkpoint(folder, layers=layers, family=family)  # which also seeds the new head
    config = {"id2label": UNSORTED} | config
    model = AutoModelForSequenceClassification.from_pretrained(folder, **config)
    tokenizer, optimizer = (
        AutoTokenizer.from_pretrained(folder),
        torch.optim.Adam(model.parameters(), 3e-3),
    )
    numbers = {label: number for number, label in UNSORTED.items()}
    for step in range(steps):
        texts, labels = zip(*make_rows(32, seed=100 + step), strict=True)
        classes = torch.tensor([numbers[label] for label in labels])
        if model.config.problem_type == "multi_label_classification":
            classes = torch.eye(3)[classes]
        model(**tokenizer(texts, padding=True, return_tensors="pt"), labels=classes).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return make_classifier(tmp_path_factory.mktemp("checkpoint"), steps=100)


@pytest.fixture(scope="module")
def run(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("accelerated")
    (folder / "traffic.txt").write_text("\n".join(text for text, _ in make_rows(3000)))
    arguments = [checkpoint, folder / "traffic.txt", "--out", folder, *QUICK]
    assert main(["accelerate", *map(str, arguments)]) == 0
    return folder


@pytest.mark.parametrize(
    ("family", "config"),
    [*((family, {}) for family in ARCHITECTURES), ("modernbert", {"classifier_pooling": "mean"})],
)
def test_the_fp32_network_gives_transformers_logits(tmp_path, family, config):
    folder = make_classifier(tmp_path, family, **config)
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    inputs = AutoTokenizer.from_pretrained(folder)(NEW_TEXTS[:8], padding=True, return_tensors="pt")
    blueprint = Blueprint(classes=3, head_width=8, enhancer_layers=0, head="own")
    save_network(Network(load_classifier(str(folder)), blueprint), tmp_path)
    ids, mask = inputs["input_ids"], inputs["attention_mask"]
    with torch.no_grad():
        logits = load_network(tmp_path).logits(ids, 0 * ids, mask.float())
        torch.testing.assert_close(logits, model(input_ids=ids, attention_mask=mask).logits)
    assert labels_of(load_classifier(str(folder)).config) == ["NA", "007", "<b>$x$</b>"]


def test_full_is_the_checkpoint_and_fast_keeps_its_guarantee(run, checkpoint):
    theirs = pipeline("text-classification", str(checkpoint))(NEW_TEXTS, batch_size=64)
    exact = sacin.load(run / "model", backend="torch").predict(NEW_TEXTS, "full")
    assert [
        {"label": p.label, "score": pytest.approx(p.confidence, abs=1e-4)} for p in exact
    ] == theirs
    classifier = sacin.load(run / "model")
    fast = classifier.predict(NEW_TEXTS)
    assert classifier.labels == ["NA", "007", "<b>$x$</b>"]
    assert np.mean([p.label != t["label"] for p, t in zip(fast, theirs, strict=True)]) <= 0.02
    assert np.mean([p.layers for p in fast]) < 2
    student = classifier.scheduler.record(NEW_TEXTS).answers("student")[-1].log_probs.argmax(1)
    assert np.mean(np.array(classifier.labels)[student] == [t["label"] for t in theirs]) > 0.8


def test_the_report_gives_the_disagreement_with_the_original(run, checkpoint):
    texts, fast = (
        Dataset.load(run / "splits").texts("test"),
        read_json(run / "metrics.json")["points"]["fast"],
    )
    theirs = pipeline("text-classification", str(checkpoint))(texts, batch_size=64)
    served = sacin.load(run / "model").predict(texts)
    assert fast["disagreement"] == np.mean(
        [p.label != t["label"] for p, t in zip(served, theirs, strict=True)]
    )
    assert "differs from the original on at most 2% of rows" in fast["promise"]
    assert "Agreement with the original" in (run / "report.html").read_text("utf-8")
    assert read_json(run / "mlflow.json")["registry"]["version"] == "1"


def test_new_thresholds_are_against_the_original_too(run, cli, tmp_path):
    (tmp_path / "new.txt").write_text("\n".join(NEW_TEXTS))
    errors = cli("calibrate", run / "model", tmp_path / "new.txt", "--out", tmp_path / "model")[2]
    assert "differs from the original on at most 2%" in errors


def test_evaluate_compares_with_the_original(tmp_path, cli):
    model = unpacked("4/accelerated", tmp_path)
    weights = load_file(path := model / "backbone/weights.safetensors")
    weights["heads.1.layers.2.bias"][0] += 100  # so the fp32 original, and not int8, says NA
    save_file(weights, path)
    data = write_csv(tmp_path / "new.csv", rows := make_rows(100, seed=8))
    full = json.loads(cli("evaluate", model, data, "--json")[1])["points"]["full"]
    served = sacin.load(model).predict([text for text, _ in rows], "full")
    assert full["disagreement"] == np.mean([p.label != "NA" for p in served]) > 0.5


def with_tokenizer(folder, **options):
    path = make_classifier(folder, layers=2) / "tokenizer_config.json"
    write_json(path, read_json(path) | options)
    return folder


def run_stages(folder, checkpoint, data, *stages):
    choices = ["method=accelerate", f"model.backbone={checkpoint}", *ALONE]
    settings = load_settings(None, [*choices, "model.head_width=8", "train.epochs=1", "threads=1"])
    run_stage("ingest", folder, settings, data=str(data), test=None)
    for stage in stages:
        run_stage(stage, folder, settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"truncation_side": "left", "model_max_length": 48},
        {"model_max_length": 12},
        {"model_input_names": ["input_ids", "attention_mask"], "model_max_length": 48},
    ],
    ids=lambda options: next(iter(options)),
)
def test_it_reads_text_as_the_checkpoints_tokenizer_does(tmp_path, options):
    checkpoint = with_tokenizer(tmp_path / "checkpoint", **options)
    pairs = list(zip(NEW_TEXTS[:60], NEW_TEXTS[60:120], strict=True))
    data = write_csv(tmp_path / "a.csv", pairs, ("premise", "hypothesis"))
    run_stages(tmp_path, checkpoint, data, "profile", "train", "export")
    pairs = [*pairs[:5], (" ".join(NEW_TEXTS), "spy agent")]
    theirs = pipeline("text-classification", str(checkpoint), top_k=None, truncation=True)(
        [{"text": first, "text_pair": second} for first, second in pairs]
    )
    expected = [[s["score"] for s in sorted(row, key=lambda s: s["label"])] for row in theirs]
    for backend, tolerance in [("torch", 1e-5), ("onnx", 0.01)]:
        model = sacin.load(tmp_path / "exported", backend=backend)
        actual = model.predict_proba(pairs)[:, np.argsort(model.labels)]
        np.testing.assert_allclose(actual, expected, atol=tolerance)


def test_other_tokens_than_transformers_are_refused(tmp_path):
    checkpoint = with_tokenizer(tmp_path / "checkpoint", split_special_tokens=True)
    data = write_csv(tmp_path / "a.csv", make_rows(60))
    with pytest.raises(sacin.SacinError, match="its tokenizer gives other tokens"):
        run_stages(tmp_path, checkpoint, data, "profile", "train")


def test_a_difference_on_long_rows_alone_is_refused(tmp_path, monkeypatch):
    def forward(block, hidden, mask, right=Block.forward):
        return right(block, hidden, mask * (torch.arange(mask.shape[1]) < 40))

    monkeypatch.setattr(Block, "forward", forward)
    data = write_csv(tmp_path / "a.csv", make_rows(60))  # each of under 25 tokens
    with pytest.raises(sacin.SacinError, match=r"logits differ by .* on 48 tokens"):
        run_stages(tmp_path, make_classifier(tmp_path / "checkpoint"), data, "profile", "train")


@pytest.mark.parametrize("kind", ["BertweetTokenizer", "PhobertTokenizer"])
def test_a_tokenizer_that_runs_only_in_python_is_refused(tmp_path, kind):
    folder = make_checkpoint(tmp_path, layers=1, family="roberta")
    (folder / "tokenizer.json").unlink()
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": kind})
    (folder / "vocab.txt").write_text("spy 2\nagent 1\n")
    (folder / "bpe.codes").write_text("s p 1\n")
    with pytest.raises(sacin.SacinError, match=f"{kind}, which runs only in Python"):
        load_tokenizer(str(folder))


def test_int8s_own_share_counts_against_the_budget():
    recording = make_recording(np.tile([9.0, 0], (4, 1000, 1)))
    recording.arrays[ORIGINAL] = (np.arange(1000) < 30).astype(int)
    settings, calibration_set = (
        CalibrateSettings(budget=0.02),
        CalibrationSet(recording, ["a", "b"], None),
    )
    fast = fit_points(ValidationSet(recording), calibration_set, settings, "entropy", True)["fast"]
    assert (fast.policy.rule, "export.min_agreement" in fast.guarantee.shortfall) == ("full", True)
    tight = load_settings(None, ["method=accelerate", "calibrate.budget=0.004"])
    assert tight.export.min_agreement == 0.998


def test_where_int8_takes_too_much_of_the_budget_more_stays_in_fp32(tmp_path):
    checkpoint = make_classifier(tmp_path / "checkpoint")
    model = AutoModelForSequenceClassification.from_pretrained(checkpoint)
    inputs = AutoTokenizer.from_pretrained(checkpoint)(NEW_TEXTS, padding=True, return_tensors="pt")
    model.classifier.bias.data -= model(**inputs).logits.mean(0)  # so that many rows nearly tie
    model.save_pretrained(checkpoint)
    choices = ["method=accelerate", f"model.backbone={checkpoint}", "calibrate.budget=0.001"]
    settings = load_settings(None, [*choices, "model.head_width=16", "train.epochs=1", *ALONE])
    (tmp_path / "a.txt").write_text("\n".join(NEW_TEXTS))
    run_stage("ingest", tmp_path, settings, data=str(tmp_path / "a.txt"), test=None)
    for stage in ("profile", "train", "export"):
        run_stage(stage, tmp_path, settings)
    int8 = read_json(tmp_path / "exported/model.json")["provenance"]["chains"]["backbone"]["int8"]
    assert int8["kept_in_fp32"] and int8["agreement"] == 1


def test_a_multi_label_checkpoint_with_labels_from_params(tmp_path, cli):
    kind = {"problem_type": "multi_label_classification"}
    checkpoint = make_classifier(tmp_path / "checkpoint", steps=60, **kind)
    (tmp_path / "params.yaml").write_text(
        json.dumps(
            {
                "method": "accelerate",
                "model": {"backbone": str(checkpoint)},
                "calibrate": {"budget": None},
            }
        )
    )
    data = write_csv(tmp_path / "a.csv", make_rows(600))
    status, output, errors = cli(
        "run", data, "--out", tmp_path, "--params", tmp_path / "params.yaml", *QUICK
    )
    assert (status, "Its accuracy (mean F1 a row) is" in output) == (0, True), errors
    theirs = pipeline("text-classification", str(checkpoint), top_k=None)(NEW_TEXTS[:20])
    exact = sacin.load(tmp_path / "model", backend="torch").predict(NEW_TEXTS[:20], "full")
    for prediction, scores in zip(exact, theirs, strict=True):
        assert prediction.probabilities == pytest.approx(
            {s["label"]: s["score"] for s in scores}, abs=1e-4
        )
    assert read_json(tmp_path / "metrics.json")["points"]["fast"]["accuracy"] > 0.7


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (make_checkpoint, "no trained head"),
        (lambda folder: make_classifier(folder, is_decoder=True), "is_decoder"),
        (lambda folder: make_classifier(folder, id2label={0: "score"}), "regression"),
        (lambda folder: make_classifier(folder, problem_type="regression"), "regression"),
        (
            lambda folder: make_classifier(folder, id2label=dict(enumerate("abc"))),
            f"no label '{min(TOPICS)}'",
        ),
    ],
)
def test_what_cannot_be_accelerated_is_refused_with_the_reason(tmp_path, cli, make, message):
    data = write_csv(tmp_path / "a.csv", make_rows(100))
    status, _, errors = cli("accelerate", make(tmp_path / "checkpoint"), data, "--out", tmp_path)
    assert (status, message in errors) == (1, True), errors
