"""The real `dvc repro`, in a copy of the project."""

import os
import re
import shutil
import signal
import subprocess
import time

import pytest
from project import Project
from toys import make_checkpoint, make_rows, write_csv

import sacin
from sacin.files import read_json
from sacin.stages.graph import LAYOUT

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL and process groups")


def stages_run(output):
    """Less `identify`, which always runs."""
    return re.findall(r"Running stage '(?!identify)(\w+)@", output)


def stale(project):
    """The stages that DVC would run first."""
    project.dvc("repro", "identify")
    return re.findall(r"^(?!identify)(\w+)@", project.dvc("status"), re.MULTILINE)


@pytest.fixture(scope="module")
def resumed(tmp_path_factory, backbone):
    """A project whose first `dvc repro` was killed in training, and the second one's output."""
    project = Project(tmp_path_factory.mktemp("project"), backbone)
    project.set("train.checkpoint_seconds=0")
    process = project.start("repro")
    while not (project.folder / "out/toy.csv/.sacin-checkpoints/backbone.safetensors").exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    time.sleep(0.3)  # a few more steps, so that rows wait in the buffer
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert not (project.folder / "out/toy.csv/trained").exists()
    return project, project.dvc("repro")


def test_a_killed_run_resumes_to_the_weights_of_one_that_was_not(resumed, finished_run):
    project, output = resumed
    assert stages_run(output)[0] == "train"
    assert "resuming after step" in output
    for name in ("trained/backbone/weights.safetensors", "history.json"):
        assert (project.folder / "out/toy.csv" / name).read_bytes() == (
            finished_run / name
        ).read_bytes()
    ours, theirs = (
        read_json(f / "model/model.json") for f in (project.folder / "out/toy.csv", finished_run)
    )
    assert ours["points"] == theirs["points"]


def test_only_what_a_change_touches_runs_again(resumed):
    project, _ = resumed
    project.set("train.checkpoint_seconds=5")
    assert stages_run(project.dvc("repro")) == []

    project.set("calibrate.exit_share=[0.4, 0.5]")
    assert stages_run(project.dvc("repro")) == ["calibrate", "evaluate", "publish"]
    paper = read_json(project.folder / "out/toy.csv/metrics.json")["points"]["paper"]
    assert 0.4 <= paper["targets"]["exit_share"]["calibration"] <= 0.5

    with (project.folder / "src/sacin/reporting/plots.py").open("a") as file:
        file.write("# a new plot\n")
    assert stale(project) == ["evaluate"]
    write_csv(project.folder / "data/toy.csv", make_rows(1501))
    assert "ingest@" in project.dvc("status")


def test_dvc_sees_the_folders_that_settings_name_and_accelerates_budget(tmp_path, backbone):
    """The stages' own outputs are stand-ins, since only what DVC decides is tested."""
    backbone, mirror = shutil.copytree(backbone, tmp_path / "encoder"), tmp_path / "mirror"
    (mirror / "weibo").mkdir(parents=True)
    (mirror / "weibo/weibo_senti_100k.csv").write_text("old")
    (tmp_path / "project").mkdir()
    project = Project(tmp_path / "project", backbone)
    for setting in ("datasets=[weibo]", f"data.mirror={mirror}", "method=accelerate"):
        project.set(setting)
    project.dvc("repro", "identify")
    for name in LAYOUT.values():
        (project.folder / "out/weibo" / name).write_text(name)
    project.dvc("commit", "--force")

    (mirror / "weibo/weibo_senti_100k.csv").write_text("new")
    assert stale(project) == ["ingest"]
    make_checkpoint(backbone, seed=1)
    project.set("calibrate.budget=0.004")
    assert stale(project) == ["ingest", "profile", "train", "export", "calibrate"]


def test_dvc_shows_the_plots(resumed):
    project, _ = resumed
    project.dvc("plots", "show")
    assert (project.folder / "dvc_plots/index.html").read_text().count("<img") == 6


def test_dvc_pull_in_a_fresh_clone_restores_the_model(resumed, s3, tmp_path):
    project, _ = resumed
    project.dvc("remote", "add", "--default", "team", f"{s3}/dvc")
    project.dvc("push")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(
        [*git, "add", ".dvc/config", "dvc.yaml", "dvc.lock", "params.yaml"],
        cwd=project.folder,
        check=True,
    )
    subprocess.run([*git, "commit", "--quiet", "--message=Train"], cwd=project.folder, check=True)
    subprocess.run([*git, "clone", "--quiet", project.folder, tmp_path], check=True)
    project.dvc("--cd", str(tmp_path), "pull")
    texts = [text for text, _ in make_rows(50, seed=8)]
    pulled, original = (sacin.load(f / "out/toy.csv/model") for f in (tmp_path, project.folder))
    assert pulled.predict(texts) == original.predict(texts)
