"""`sacin predict`, and the Python object's conveniences."""

import csv
import json
import multiprocessing
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from toys import make_rows, write_csv

import sacin

TEXTS = ["spy agent gadget", "", "blank, void, missing"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lines.txt", "spy agent gadget\n\nblank, void, missing\n"),
        ("one.csv", 'Text\nspy agent gadget\n\n"blank, void, missing"\n'),
        ("one.tsv", "text\nspy agent gadget\n\nblank, void, missing\n"),
        ("two.csv", "id;text\n1;spy agent gadget\n2;\n3;blank, void, missing\n"),
        ("indexed.csv", ',text\n0,spy agent gadget\n1,\n2,"blank, void, missing"\n'),
        ("bare.csv", '7,spy agent gadget\n8,\n9,"blank, void, missing"\n'),
        ("table.txt", "id\ttext\n1\tspy agent gadget\n2\t\n3\tblank, void, missing\n"),
        ("rows.jsonl", '{"text": "spy agent gadget"}\n{"text": null}\n"blank, void, missing"\n'),
    ],
)
def test_predict_answers_each_row_in_order(finished_run, classifier, cli, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    expected = [pytest.approx(p.row(), abs=1e-5) for p in classifier.predict(TEXTS, "full")]
    status, output, said = cli("predict", finished_run / "model", tmp_path / name, "--point=full")
    assert "1 rows have no text" in said
    assert (status, [json.loads(line) for line in output.splitlines()]) == (0, expected)
    assert list(json.loads(output.splitlines()[0])) == [
        "label",
        "confidence",
        "route",
        "layers",
        "truncated",
    ]


def test_predict_writes_a_file_whole_and_never_over_its_input(finished_run, cli, tmp_path):
    source, target = tmp_path / "in.txt", tmp_path / "out.jsonl"
    source.write_text("spy\n")
    assert cli("predict", finished_run / "model", source, "-o", target)[:2] == (0, "")
    assert cli("predict", finished_run / "model", source, "-o", target, "--point", "no")[0] == 1
    assert cli("predict", finished_run / "model", source, "-o", source)[0] == 1
    assert (source.read_text(), json.loads(target.read_text())["label"]) == ("spy\n", "007")


def test_predict_never_overwrites_its_standard_input_or_a_text_in_its_folder(
    finished_run, cli, tmp_path
):
    for name in ("a", "b"):
        (source := tmp_path / name / "in.csv").parent.mkdir()
        source.write_text("text\nspy\n")
    command = [sys.executable, "-m", "sacin", "predict", finished_run / "model", "-", "-o", source]
    with source.open() as file:
        result = subprocess.run(command, stdin=file, capture_output=True, text=True, check=False)
    assert (result.returncode, "overwrite the input" in result.stderr) == (1, True)
    assert cli("predict", finished_run / "model", tmp_path, "-o", source)[0] == 1
    assert source.read_text() == "text\nspy\n"


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_command_says_which_columns_it_read(finished_run, cli, tmp_path, command):
    source = write_csv(tmp_path / "in.csv", [("spy agent", "007")], ("Review", "Class"))
    status, _, errors = cli(command, finished_run / "model", source)
    assert (status, "one text (Review)" in errors) == (0, True)
    assert ("label: Class" in errors) == (command == "evaluate")


@pytest.mark.parametrize("content", ["spy\nvoid\n", "T-1,a spy\nT-2,the void\n"])
def test_predict_does_not_take_a_first_text_for_a_header(finished_run, cli, tmp_path, content):
    (tmp_path / "bare.csv").write_text(content)
    status, _, errors = cli("predict", finished_run / "model", tmp_path / "bare.csv")
    assert status == 1
    assert "data.column_names" in errors


def test_kept_columns_stay_text_in_a_spreadsheet(finished_run, cli, tmp_path):
    rows = [("-1", "=spy agent", "@x"), ("2", "void\nblank", "")]
    source = write_csv(tmp_path / "in.csv", rows, ("+id", "text", "label"))
    for name in ("out.csv", "out.parquet"):
        assert (
            cli("predict", finished_run / "model", source, "--keep", "-o", tmp_path / name)[0] == 0
        )
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row[:4] for row in csv.reader(file)] == [
            ["'+id", "text", "input_label", "label"],
            ["-1", "'=spy agent", "'@x", "007"],
            ["2", "void\nblank", "", "NA"],
        ]
    frame = pd.read_parquet(tmp_path / "out.parquet")
    assert frame[["text", "label"]].to_numpy().tolist() == [
        ["=spy agent", "007"],
        ["void\nblank", "NA"],
    ]
    assert frame["layers"].dtype == np.int64


def test_awkward_texts_each_get_their_row(finished_run, cli, tmp_path):
    texts = ["spy agent " * 1_000_000, "void\0 blank", "spy \ud800 agent"]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    rows = map(
        json.loads, cli("predict", finished_run / "model", tmp_path / "in.jsonl")[1].splitlines()
    )
    assert [(row["label"], row["truncated"]) for row in rows] == [
        ("007", True),
        ("NA", False),
        ("007", False),
    ]


def test_a_pipe_is_answered_as_it_comes_and_may_hold_a_table(finished_run):
    command = [sys.executable, "-m", "sacin", "predict", finished_run / "model", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        for text, label in [("spy agent", "007"), ("void blank", "NA"), ("spy gadget", "007")]:
            print(text, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["label"] == label
    table = "id,text\n" + "1,void blank\n" * 1500
    output = subprocess.check_output([*command, "--keep", "--format=csv"], input=table, text=True)
    assert [line[:15] for line in output.splitlines()[1:]] == ["1,void blank,NA"] * 1500


@pytest.mark.parametrize("point", ["paper", "fast", "full"])
def test_an_explanation_shows_why_a_row_stopped_where_it_did(classifier, point):
    def stops(step):
        return (step["score"] < step["threshold"]) == (step["stops_if"] == "under")

    for prediction in classifier.predict([text for text, _ in make_rows(200)], point, explain=True):
        *passed, last = prediction.steps
        assert not any(stops(step) for step in passed if step["measure"])
        assert last["measure"] is None or stops(last) or last["step"] == "enhancer_3"
        assert (last["label"], last["confidence"]) == (prediction.label, prediction.confidence)


def test_predict_proba_follows_labels(classifier):
    odds = classifier.predict_proba(["spy agent", "void blank"])
    assert [classifier.labels[index] for index in odds.argmax(1)] == ["007", "NA"]
    assert odds.sum(1) == pytest.approx([1, 1])
    assert classifier.predict_proba([]).shape == (0, 3)


@pytest.mark.parametrize("texts", ["spy", {"text": ["spy"]}, pd.DataFrame({"text": ["spy"]})])
def test_what_would_iterate_as_something_else_is_refused(classifier, texts):
    for call in (classifier.predict, classifier.predict_proba):
        with pytest.raises(sacin.SacinError, match="list of texts"):
            call(texts)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_model_that_has_been_used_works_after_a_fork(classifier):
    texts, context = [text for text, _ in make_rows(300)], multiprocessing.get_context("fork")
    expected, results = [p.label for p in classifier.predict(texts)], context.Queue()
    work = context.Process(
        target=lambda: results.put([p.label for p in classifier.predict(texts)]), daemon=True
    )
    work.start()
    assert results.get(timeout=60) == expected
