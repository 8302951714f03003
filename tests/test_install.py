"""The package as a user installs it: no extras, no pins, outside the checkout."""

import json
import os
import subprocess
import venv

import pytest
from toys import ROOT


def test_a_bare_install_predicts_with_no_torch_and_names_the_extra(finished_run, tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")

    def run(name, *arguments, text=None):
        command = [scripts / name, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, input=text, capture_output=True, text=True, check=False
        )

    install = run("pip", "install", "--retries=1", ROOT)
    if install.returncode and not os.environ.get("CI"):
        pytest.skip("needs the package index")
    assert install.returncode == 0, install.stderr
    assert "torch" not in run("pip", "freeze").stdout

    predicting = run("sacin", "predict", finished_run / "model", "-", text="spy agent\n")
    assert json.loads(predicting.stdout or "{}").get("label") == "007", predicting.stderr
    training = run("sacin", "run", "movie_reviews", "--out", "unused")
    assert (training.returncode, "sacin[train]" in training.stderr) == (1, True)
