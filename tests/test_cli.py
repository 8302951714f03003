import json
import shutil

import pytest
import yaml
from toys import ROOT, make_rows, write_csv

from sacin.config import Settings
from sacin.data.dataset import Dataset
from sacin.errors import SacinError
from sacin.files import read_json, staged
from sacin.params import changed, excerpt, load_settings
from sacin.stages import recalibration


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
        (["run", "a.csv", "--out=o", "--set=serve.max_texts=1"], "no effect on `sacin run`"),
        (["run", "a.csv", "--out=o", "--set=datasets=[sst2]"], "no effect"),
        (["accelerate", "c", "a.csv", "--out=o", "--set=cluster.gpus=0"], "no effect"),
        (["accelerate", "c", "a.csv", "--out=o", "--set=model.backbone=d"], "no effect"),
        (["inspect", "a.csv", "--set=seed=1"], "no effect"),
        (["predict", "m", "-", "--set=train.epochs=1"], "no effect"),
        (["predict", "m", "-", "--set=data.max_test_rows=5"], "no effect"),
        (["evaluate", "m", "a.csv", "--set=calibrate.budget=0.1"], "no effect"),
        (["calibrate", "m", "a.csv", "--out=o", "--set=model.max_length=8"], "no effect"),
        (["serve", "m", "--set=calibrate.default_point=fast"], "no effect"),
        (["stage", "export", "sst2", "--set=train.epochs=1"], "no effect on `sacin stage export`"),
        (["predict", "absent", "-", "--params", ROOT / "params.yaml"], "not a model folder"),
        (["stage", "ingest", "../outside.csv"], "in the folder data/"),
    ],
)
def test_bad_input_gives_one_line(cli, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, _, errors = cli(*arguments)
    assert (status, errors.count("\n")) == (1, 1)
    assert message in errors


@pytest.mark.parametrize("text", [*",|;@#:-?*&!%>~`'\"[]{} \t", "||", "a #1", "a: b", "010", "no"])
def test_set_takes_text_as_typed(text):
    data = load_settings(None, [f"data.separator={text}", f"data.label_separator={text}"]).data
    assert (data.separator, data.label_separator) == (text, text)


def test_set_still_reads_quotes_lists_and_null_as_yaml():
    given = ['data.separator="\\t"', "data.text_columns=[no, 010]", "data.sheet=null", "seed=7"]
    settings = load_settings(None, [*given, "data.label_column=on"])
    assert (settings.data.separator, settings.data.text_columns) == ("\t", ["no", "010"])
    assert (settings.data.sheet, settings.seed, settings.data.label_column) == (None, 7, ["on"])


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
    assert listed.model_dump() == Settings().model_dump()
    written = yaml.safe_load((ROOT / "params.yaml").read_bytes())
    assert written.keys() == Settings.model_fields.keys()
    for name, section in written.items():
        if isinstance(section, dict):
            assert section.keys() == dict(getattr(listed, name)).keys()


def test_a_method_chooses_its_defaults_again_after_a_change():
    plain = load_settings(ROOT / "params.yaml")
    accelerated = changed(plain, {"method": "accelerate"})
    # A Kubeflow task gets only these, and is not told the method.
    task = Settings.model_validate(excerpt(accelerated, ["data", "export", "calibrate"]))
    assert (task.data.labels, task.export.min_agreement) == ("optional", 0.99)
    assert (task.calibrate.budget, task.calibrate.measure) == (0.02, "disagreement")
    assert changed(accelerated, {"calibrate.budget": 0.1}).export.min_agreement == 0.95
    assert changed(accelerated, {"method": "sacin"}).model_dump() == plain.model_dump()


def test_calibrate_keeps_the_models_own_settings_where_params_has_null(finished_run, cli, tmp_path):
    data, out = write_csv(tmp_path / "a.csv", make_rows(100, seed=3)), tmp_path / "new"
    status, _, errors = cli(
        "calibrate", finished_run / "model", data, "--out", out, "--params", ROOT / "params.yaml"
    )
    assert status == 0, errors
    assert read_json(out / "model.json")["provenance"]["settings"]["calibrate"]["budget"] == 0.03


def test_calibrate_keeps_what_appears_in_its_folder_meanwhile(
    finished_run, cli, tmp_path, monkeypatch
):
    data, out = write_csv(tmp_path / "a.csv", make_rows(100, seed=3)), tmp_path / "new"
    out.mkdir()
    fit_points = recalibration.fit_points
    monkeypatch.setattr(
        recalibration, "fit_points", lambda *a, **k: (out / "mine").touch() or fit_points(*a, **k)
    )
    assert cli("calibrate", finished_run / "model", data, "--out", out)[0] == 1
    assert [path.name for path in out.iterdir()] == ["mine"]


def test_inspect_counts_the_rows_of_a_file_with_no_labels(cli, tmp_path):
    (tmp_path / "a.txt").write_text("one\ntwo\n")
    status, output, errors = cli("inspect", tmp_path / "a.txt", "--json")
    assert (status, json.loads(output)["rows"], "data.label_column" in errors) == (1, 2, True)


@pytest.mark.slow
def test_a_rerun_that_fails_late_leaves_the_finished_run_whole(
    finished_run, backbone, cli, tmp_path, monkeypatch
):
    def contents():
        paths = (p for p in out.rglob("*") if p.is_file() and ".sacin-work" not in p.parts)
        return {path: path.read_bytes() for path in paths}

    def full_disk(*_, **__):
        raise Exception("No space left on device (os error 28)")

    out = shutil.copytree(finished_run, tmp_path / "out", ignore=shutil.ignore_patterns(".mlflow"))
    before, data = contents(), write_csv(tmp_path / "a.csv", make_rows(200, seed=5))
    arguments = ["run", data, "--out", out, "--set=method=prado", "--set=train.tiny_epochs=1"]
    with monkeypatch.context() as patch:
        patch.setattr("sacin.stages.evaluate.render_report", full_disk)
        status, _, errors = cli(*arguments)
    assert (status, "error: No space left" in errors, contents() == before) == (1, True, True)
    monkeypatch.setattr("sacin.stages.publish.run", lambda receipt, **_: receipt.touch())
    assert cli(*arguments)[0] == 0
    assert read_json(out / "metrics.json")["method"] == "prado"
    assert not (out / "model/backbone").exists()


def test_evaluate_gives_the_runs_own_figures_on_its_test_rows(finished_run, cli, tmp_path):
    rows = (
        Dataset.load(finished_run / "splits").splits["test"][["text", "label"]].to_numpy().tolist()
    )
    data = write_csv(tmp_path / "new.csv", [*rows, ("unlabelled", "")])
    scores = json.loads(cli("evaluate", finished_run / "model", data, "--json")[1])
    assert scores["left_out"] == {"no label": 1}
    for name, point in read_json(finished_run / "metrics.json")["points"].items():
        assert scores["points"][name]["accuracy"] == point["accuracy"]

    write_csv(data, [("spy agent", "007"), ("void blank", "NA"), ("spy", "new")])
    output = cli("evaluate", finished_run / "model", data, "--point", "full")[1]
    assert "1 have a label that the model lacks" in output
    assert "full: 66.7% accuracy" in output
    write_csv(data, [("spy agent", "7"), ("void blank", "na")])
    assert "has no label '7'" in cli("evaluate", finished_run / "model", data)[2]
