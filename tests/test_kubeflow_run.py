"""The pipelines run for real, against MinIO and an MLflow server, beside `dvc repro`."""

import json
import os
import re
import subprocess
import sys

import mlflow
import pytest
from project import Project
from toys import MARKER, ROOT, make_rows, write_csv

import sacin
from sacin import storage
from sacin.config import Settings
from sacin.errors import SacinError
from sacin.files import read_json
from sacin.stages import scoring, tasks

DATASETS = ("toy.csv", "other.csv")


def run_locally(project, *options):
    result = subprocess.run(
        [sys.executable, "-m", "pipelines", "local", *options],
        cwd=project.folder,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    return result.returncode, result.stdout


def stages_run(output):
    return re.findall(r"(\w+) took \d+ s", output)


@pytest.fixture(scope="module")
def project(tmp_path_factory, backbone, s3, tracking):
    project = Project(tmp_path_factory.mktemp("project"), backbone)
    write_csv(project.folder / "data/other.csv", make_rows(900, seed=3))
    project.set(f"datasets=[{', '.join(DATASETS)}]")
    project.set(f"cluster.store={s3}/store")
    return project


@pytest.fixture(scope="module")
def output(project):
    status, output = run_locally(project)
    assert status == 0, output
    return output


def test_kubeflow_gives_the_accuracy_and_shares_of_a_local_run(finished_run, output, tracking):
    rows = re.findall(
        r"^\| (\S+\.csv) \| sacin \| 0 .* \| passed \| (\w+) \|$", output, re.MULTILINE
    )
    assert [name for name, _ in rows] == list(DATASETS)
    _, run_id = rows[0]
    run = mlflow.MlflowClient(tracking).get_run(run_id)
    for point, figures in read_json(finished_run / "metrics.json")["points"].items():
        for key in ("accuracy", "macro_f1", "exit_share", "enhance_share", "mean_layers"):
            assert run.data.metrics[f"{point}.{key}"] == figures[key]
    assert run.data.params["train.epochs"] == "3"
    stored = storage.listing("s3://mlflow")
    assert any(key.endswith(f"{run_id}/artifacts/report.html") for key in stored)


def test_evaluation_hands_kubeflow_its_metrics(finished_run, project, output):
    (path,) = project.folder.glob("out/.kubeflow/outputs/*/evaluate/executor_output.json")
    shown = read_json(path)["artifacts"]["metrics"]["artifacts"][0]["metadata"]
    expected = read_json(finished_run / "metrics.json")["points"]["paper"]
    assert shown["paper_accuracy"] == expected["accuracy"]
    assert (path.parent / "report").read_text().strip().startswith("<!doctype html>")


def test_no_credential_or_text_reaches_the_log_or_mlflow(output, tracking):
    client = mlflow.MlflowClient(tracking)
    runs = client.search_runs([client.get_experiment_by_name("sacin").experiment_id])
    logged = output + json.dumps([run.to_dictionary() for run in runs], default=str)
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in logged
    assert MARKER not in logged


def test_the_cache_serves_only_what_did_not_change(project, output):
    options = ["--set=datasets=[toy.csv]", "--set=calibrate.exit_share=[0.4, 0.5]"]
    assert stages_run(run_locally(project, *options)[1]) == ["calibrate", "evaluate", "publish"]


def test_changed_data_is_noticed_and_a_failing_stage_fails_the_run(project, s3, tmp_path):
    for label in ("only", "alone"):
        rows = [(text, label) for text, _ in make_rows(99)]
        storage.upload(write_csv(tmp_path / "a.csv", rows), f"{s3}/one_class.csv")
        status, output = run_locally(project, f"--set=datasets=[{s3}/one_class.csv]")
        assert (status, stages_run(output)) == (1, ["ingest"])
        assert f"every training row has the label '{label}'" in output
        assert "Traceback" not in output


def test_changed_code_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "_PACKAGE", tmp_path)
    identities = []
    for code in ("old", "old", "new"):
        (tmp_path / "module.py").write_text(code)
        identities.append(tasks.identify("sst2", "{}"))
    assert identities[0] == identities[1] != identities[2]


@pytest.fixture(scope="module")
def unlabelled(s3, tmp_path_factory):
    """Two objects of (id, text), and a marker that is no data."""
    folder = tmp_path_factory.mktemp("input")
    rows = [(f"{n:04}", text) for n, (text, _) in enumerate(make_rows(101, seed=4))]
    write_csv(folder / "a.csv", rows[:60], ("id", "text"))
    write_csv(folder / "b.csv", rows[60:], ("id", "text"))
    (folder / "_SUCCESS").touch()
    storage.upload(folder, f"{s3}/unlabelled")
    return rows


def scored(address):
    parts = sorted(storage.local_copy(address).glob("part-*"))
    return [json.loads(line) for part in parts for line in part.read_text().splitlines()]


def test_scoring_keeps_the_ids_and_names_the_version(project, s3, unlabelled):
    job = [
        "--score",
        "models:/other.csv@champion",
        f"{s3}/unlabelled",
        f"{s3}/scored",
        "--shards=3",
    ]
    status, output = run_locally(project, *job)
    assert status == 0, output
    version = read_json(storage.local_copy(f"{s3}/scored/_SUCCESS"))["model"]
    assert re.fullmatch(r"models:/other\.csv/\d", version)
    expected = sacin.load(version).predict([text for _, text in unlabelled])
    assert [(row["id"], row["label"], row["route"]) for row in scored(f"{s3}/scored")] == [
        (row_id, p.label, p.route) for (row_id, _), p in zip(unlabelled, expected, strict=True)
    ]


def test_a_retried_shard_doubles_nothing(finished_run, s3, unlabelled, tmp_path):
    job = scoring.Job(
        model=str(finished_run / "model"), input=f"{s3}/unlabelled", output=f"{s3}/again", shards=2
    )
    plan = scoring.plan(job, tmp_path / "model", Settings())
    scoring.score_shard(plan, 0, tmp_path / "model", Settings())
    with pytest.raises(SacinError, match="lacks part-00001"):
        scoring.finish(plan, tmp_path / "receipt")
    for shard in (1, 0, 1):
        scoring.score_shard(plan, shard, tmp_path / "model", Settings())
    assert [row["id"] for row in scored(job.output)] == [row_id for row_id, _ in unlabelled]

    with pytest.raises(SacinError, match="not empty"):
        scoring.plan(job, tmp_path / "other", Settings())
    stale = plan.model_copy(update={"pieces": [plan.pieces[0].model_copy(update={"etag": "old"})]})
    with pytest.raises(SacinError, match="changed during the run"):
        scoring.score_shard(stale, 0, tmp_path / "model", Settings())
