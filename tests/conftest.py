import logging
import os

import pytest
from filelock import FileLock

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

# A test that starts a server or a browser, or trains a model of its own (`run`), is slow.
SLOW_FIXTURES = {"minio", "kubectl", "browser", "run"}
SLOW_FILES = {
    "test_distributed",
    "test_dvc",
    "test_infra",
    "test_install",
    "test_kubeflow_run",
    "test_pretrained",
}
SLOW_TESTS = {
    "test_a_checkpoint_serves_only_its_own_run",
    "test_a_graph_that_differs_from_torch_stops_the_export",
    "test_a_graph_too_large_for_one_argument_gets_a_warning",
    "test_a_layer_that_int8_ruins_stays_in_fp32",
    "test_a_multi_label_checkpoint_with_labels_from_params",
    "test_a_run_killed_in_a_later_phase_repeats_no_step",
    "test_it_sheds_load_and_finishes_what_it_took_on_sigterm",
    "test_methods_share_a_fine_tune_through_the_phase_cache",
    "test_row_counts_of_the_mirror",
    "test_where_int8_takes_too_much_of_the_budget_more_stays_in_fp32",
}


@pytest.hookimpl(tryfirst=True)  # before -m deselects
def pytest_collection_modifyitems(items):
    for item in items:
        if (
            item.path.stem in SLOW_FILES
            or item.originalname in SLOW_TESTS
            or SLOW_FIXTURES.intersection(item.fixturenames)
        ):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, backbone):
    """The folder that `sacin run` leaves for toy data. Workers share it: change only a copy."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "finished_run"
    folder.mkdir(exist_ok=True)
    settings = [f"--set={setting}" for setting in [*SMALL, f"model.backbone={backbone}"]]
    with FileLock(folder / "lock"), pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        if not (folder / "out/mlflow.json").exists():
            data = write_csv(folder / "toy.csv", make_rows(1500))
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
