import os

import pytest

import sacin
from sacin.cli import main

# isort: split
from toys import SMALL, make_checkpoint, make_rows, write_csv

# Tests must never log to a server that the user has configured.
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ["DVC_NO_ANALYTICS"] = "1"


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, backbone):
    """The folder that `sacin run` leaves for toy data."""
    folder = tmp_path_factory.mktemp("run")
    data = write_csv(folder / "toy.csv", make_rows(1500))
    settings = [f"--set={setting}" for setting in [*SMALL, f"model.backbone={backbone}"]]
    assert main(["run", str(data), "--out", str(folder / "out"), *settings]) == 0
    return folder / "out"


@pytest.fixture(scope="session")
def classifier(finished_run):
    return sacin.load(finished_run / "model")


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and gives its status, output and errors."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
