"""The real `dvc repro`, in a copy of the project."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from toys import ROOT, SMALL, make_rows, write_csv

from sacin.config import load_settings
from sacin.files import read_json

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL and process groups")


class Project:
    def __init__(self, folder, backbone):
        self.folder = folder
        self.settings = [*SMALL, f"model.backbone={backbone}", "datasets=[toy.csv]"]
        for name in (".dvc/config", ".dvcignore", "dvc.yaml", "data/.gitignore"):
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
        shutil.copytree(ROOT / "src", folder / "src")
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
        write_csv(folder / "data/toy.csv", make_rows(1500))
        self.set("train.checkpoint_seconds=0")

    def set(self, setting):
        self.settings.append(setting)
        values = load_settings(None, self.settings).model_dump(mode="json")
        (self.folder / "params.yaml").write_text(yaml.safe_dump(values))

    def start(self, *arguments):
        return subprocess.Popen(
            ["dvc", *arguments],
            cwd=self.folder,
            env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def dvc(self, *arguments):
        process = self.start(*arguments)
        output, _ = process.communicate()
        assert process.returncode == 0, output
        return output


def stages_run(output):
    return re.findall(r"Running stage '(\w+)@", output)


@pytest.fixture(scope="module")
def resumed(tmp_path_factory, backbone):
    """A project whose first `dvc repro` was killed in training, and the second one's output."""
    project = Project(tmp_path_factory.mktemp("project"), backbone)
    process = project.start("repro")
    while not (project.folder / "out/toy.csv/checkpoint.safetensors").exists():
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
    for name in ("trained/backbone/weights.safetensors", "trained/history.json"):
        assert (project.folder / "out/toy.csv" / name).read_bytes() == (
            finished_run / name
        ).read_bytes()


def test_only_what_a_change_touches_runs_again(resumed):
    project, _ = resumed
    assert stages_run(project.dvc("repro")) == []

    project.set("calibrate.exit_share=[0.4, 0.5]")
    assert stages_run(project.dvc("repro")) == ["calibrate", "evaluate", "publish"]
    paper = read_json(project.folder / "out/toy.csv/metrics.json")["points"]["paper"]
    assert 0.4 <= paper["targets"]["exit_share"]["calibration"] <= 0.5

    with (project.folder / "src/sacin/reporting/plots.py").open("a") as file:
        file.write("# a new plot\n")
    assert re.findall(r"^(\w+)@", project.dvc("status"), re.MULTILINE) == ["evaluate"]
    write_csv(project.folder / "data/toy.csv", make_rows(1501))
    assert "ingest@" in project.dvc("status")


def test_dvc_shows_the_plots(resumed):
    project, _ = resumed
    project.dvc("plots", "show")
    assert (project.folder / "dvc_plots/index.html").read_text().count("<img") == 5
