"""The GPU check, on the CPU at toy size."""

import subprocess
import sys
from typing import get_args

import pytest
from toys import ROOT

from sacin.config import Method
from sacin.files import read_json

# A module that is None in sys.modules cannot be imported, as if it were not installed.
WITHOUT_EXTRAS = """
import os, runpy, sys
sys.path.insert(0, os.getcwd())
sys.modules.update(mlflow=None, great_expectations=None)
runpy.run_path("gpu_check.py", run_name="__main__")
"""


@pytest.mark.slow
def test_it_checks_every_method_without_mlflow_or_great_expectations(tmp_path):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, "--device=cpu", f"--json={tmp_path}/a.json"]
    done = subprocess.run(command, cwd=ROOT / "benchmarks", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    checks = read_json(tmp_path / "a.json")["checks"]
    assert set(checks) >= set(get_args(Method))
    assert checks["sacin"]["fp16 error"] > checks["sacin"]["fp32 error"]
    assert checks["speed"]["texts/s of full"] > 0
