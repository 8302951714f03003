import json

import pytest
from toys import ROOT, make_rows, write_csv

from sacin.config import Settings, load_settings
from sacin.errors import SacinError
from sacin.files import staged

TEXTS = ["spy agent gadget", "", "blank, void, missing"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lines.txt", "spy agent gadget\n\nblank, void, missing\n"),
        ("one.csv", 'Text\nspy agent gadget\n\n"blank, void, missing"\n'),
        ("one.tsv", "text\nspy agent gadget\n\nblank, void, missing\n"),
        ("two.csv", "id;text\n1;spy agent gadget\n2;\n3;blank, void, missing\n"),
        ("indexed.csv", ',text\n0,spy agent gadget\n1,\n2,"blank, void, missing"\n'),
        ("rows.jsonl", '{"text": "spy agent gadget"}\n{"text": null}\n"blank, void, missing"\n'),
    ],
)
def test_predict_answers_each_row_in_order(finished_run, classifier, cli, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    expected = [pytest.approx(p.row(), abs=1e-5) for p in classifier.predict(TEXTS, "full")]
    status, output, _ = cli("predict", finished_run / "model", tmp_path / name, "--point", "full")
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


@pytest.mark.parametrize("content", ["spy\nvoid\n", "1,a spy\n2,the void\n"])
def test_predict_does_not_take_a_first_text_for_a_header(finished_run, cli, tmp_path, content):
    (tmp_path / "bare.csv").write_text(content)
    status, _, errors = cli("predict", finished_run / "model", tmp_path / "bare.csv")
    assert status == 1
    assert "data.column_names" in errors


def test_inspect(cli, tmp_path):
    rows = [(f"text {n}", "ab"[n < 30]) for n in range(100)]
    status, output, _ = cli(
        "inspect", write_csv(tmp_path / "a.csv", rows, ("Body", "Class")), "--json"
    )
    expected = {
        "rows": 100,
        "labels": {"a": 70, "b": 30},
        "text_columns": ["Body"],
        "label_column": "Class",
    }
    assert status == 0
    assert expected.items() <= json.loads(output).items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect", "sst3"], "neither a file nor in the catalog"),
        (["inspect", "sst2", "--set", "data.mirror=/no/such/folder"], "not a folder"),
        (["inspect", "sst2", "--set", "train.epoch=1"], "unknown key 'epoch' (try: epochs)"),
        (["inspect", "sst2", "--set", "train.epochs=0"], "train.epochs"),
        (["inspect", "sst2", "--set", "seed"], "KEY=VALUE"),
        (["inspect", "sst2", "--set", "seed=[1"], "not valid YAML"),
        (["inspect", "sst2", "--set", "calibrate.exit_share=[0.3, 0.2]"], "[low, high]"),
        (["inspect", "sst2", "--params", "absent.yaml"], "absent.yaml"),
        (["predict", "absent", "-"], "not a model folder"),
        (["stage", "ingest", "../outside.csv"], "in the folder data/"),
    ],
)
def test_bad_input_gives_one_line(cli, arguments, message):
    status, _, errors = cli(*arguments)
    assert (status, errors.count("\n")) == (1, 1)
    assert message in errors


def test_run_never_replaces_a_users_files(cli, tmp_path):
    (tmp_path / "model").mkdir()
    status, _, errors = cli("run", write_csv(tmp_path / "a.csv", make_rows(99)), "--out", tmp_path)
    assert status == 1
    assert "choose another --out" in errors


def test_a_failed_write_leaves_the_old_output(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/old").touch()
    with pytest.raises(SacinError), staged(tmp_path / "model") as partial:
        partial.mkdir()
        raise SacinError
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["model", "old"]


def test_params_yaml_lists_every_setting_at_its_default():
    listed = load_settings(ROOT / "params.yaml", ["data.max_train_rows=null"])
    assert listed.model_dump(exclude_unset=True) == Settings().model_dump()
