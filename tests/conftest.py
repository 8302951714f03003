import logging
import os

import pytest

import sacin
from sacin.cli import main

# isort: split
import servers
from toys import SMALL, make_checkpoint, make_rows, write_csv

# Tests must never reach a server that the user has configured.
os.environ.pop("MLFLOW_TRACKING_URI", None)
for name in (
    "AWS_PROFILE",
    "AWS_SESSION_TOKEN",
    "AWS_ENDPOINT_URL_S3",
    "MLFLOW_REGISTRY_URI",
    "KFP_TOKEN",
):
    os.environ.pop(name, None)
os.environ.update(
    DVC_NO_ANALYTICS="1", AWS_EC2_METADATA_DISABLED="true", AWS_ENDPOINT_URL="http://127.0.0.1:9"
)


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, backbone):
    """The folder that `sacin run` leaves for toy data."""
    folder = tmp_path_factory.mktemp("run")
    data = write_csv(folder / "toy.csv", make_rows(1500))
    settings = [f"--set={setting}" for setting in [*SMALL, f"model.backbone={backbone}"]]
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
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

    yield run
    logging.getLogger("sacin").handlers.clear()  # they write to this test's capture


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as variables:
        yield variables


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory, minio):
    with servers.mlflow(tmp_path_factory.mktemp("mlflow"), minio) as address:
        yield address


@pytest.fixture(scope="module")
def s3(minio, request, tmp_path_factory):
    """Points this module's tests at MinIO, and gives them a folder there."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {**minio, "SACIN_CACHE": tmp_path_factory.mktemp("cache")}.items():
            patch.setenv(name, str(value))
        yield f"s3://sacin/{request.module.__name__}"


@pytest.fixture(scope="module")
def tracking(s3, mlflow_server):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", mlflow_server)
        yield mlflow_server
