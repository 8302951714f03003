"""`dvc.yaml` must say what the stages really read, or DVC keeps stale outputs or retrains."""

import ast
import inspect
import re
from importlib import import_module

import pytest
import yaml
from toys import ROOT

from sacin.config import Settings
from sacin.stages.graph import LAYOUT, STAGES

DVC = {
    name: stage["do"]
    for name, stage in yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"].items()
}
# Plumbing, and code whose only effect is on the values in params.yaml.
UNTRACKED_CODE = {"config", "errors", "files", "hardware", "params", "storage"}
# They change how long a stage takes, not what it gives.
UNTRACKED_SETTINGS = {"threads", "device"}


def artifacts(entries):
    paths = [entry if isinstance(entry, str) else next(iter(entry)) for entry in entries]
    return {path.removeprefix("out/${item}/") for path in paths if path.startswith("out/")}


def test_the_stages_are_the_same():
    assert list(DVC) == ["identify", *STAGES]


@pytest.mark.parametrize("name", STAGES)
def test_inputs_and_outputs_are_the_same(name):
    stage, declared = STAGES[name], DVC[name]
    outputs = [entry for key in ("outs", "metrics", "plots") for entry in declared.get(key, [])]
    # These sections name folders, or hold keys that the method chooses or that change nothing.
    needs_identity = {"data", "model", "train", "export"} & set(stage.settings)
    identity = {f"identity/{name}.json"} if needs_identity else set()
    assert artifacts(declared["deps"]) == {LAYOUT[key] for key in stage.inputs} | identity
    assert artifacts(outputs) == {LAYOUT[key] for key in stage.outputs}
    assert declared.get("params", []) == [key for key in stage.settings if key != "train"]
    parameters = inspect.signature(import_module(f"sacin.stages.{name}").run).parameters
    assert set(parameters) & set(LAYOUT) == {*stage.inputs, *stage.outputs, *stage.scratch}


@pytest.mark.parametrize("name", STAGES)
def test_the_code_and_settings_that_a_stage_uses_are_declared(name):
    declared = [ROOT / path for path in DVC[name]["deps"] if not path.startswith("out/")]
    assert all(path.exists() for path in declared)
    source = (ROOT / f"src/sacin/stages/{name}.py").read_text(encoding="utf-8")
    imports = [
        node.module for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)
    ]
    for module in [f"sacin.stages.{name}", *imports]:
        if module.startswith("sacin.") and module.split(".")[1] not in UNTRACKED_CODE:
            path = ROOT / "src" / module.replace(".", "/")
            assert any(
                dep.is_relative_to(path) or path.with_suffix(".py").is_relative_to(dep)
                for dep in declared
            ), module

    used = set(re.findall(r"settings\.(\w+)", source)) & set(Settings.model_fields)
    used |= {"backend"} if "load_as_configured" in source else set()
    tracked = {key.split(".")[0] for key in STAGES[name].settings}
    assert used - UNTRACKED_SETTINGS <= tracked
