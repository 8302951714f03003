"""A copy of the project in which to run DVC and Kubeflow for real."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml
from toys import ROOT, SMALL, make_rows, write_csv

from sacin.params import load_settings


class Project:
    def __init__(self, folder, backbone):
        self.folder = folder
        self.settings = [*SMALL, f"model.backbone={backbone}", "datasets=[toy.csv]"]
        self.settings.append("data.max_train_rows=null")
        for name in (".dvc/config", ".dvcignore", "dvc.yaml", "data/.gitignore"):
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
        shutil.copytree(ROOT / "src", folder / "src")
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
        write_csv(folder / "data/toy.csv", make_rows(1500))
        self.set("seed=0")

    def set(self, setting):
        self.settings.append(setting)
        settings = load_settings(ROOT / "params.yaml", self.settings)
        values = settings.model_dump(mode="json", exclude_unset=True)  # the method chooses the rest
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
