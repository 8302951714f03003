"""Running a pipeline on this machine, in subprocesses or in its containers."""

import os
import warnings
from pathlib import Path
from typing import Any

from kfp import local

from pipelines.tasks import TRACKING_VARIABLE
from sacin.errors import SacinError

# A container gets those of these that the shell has.
_SHELL_VARIABLES = (
    TRACKING_VARIABLE,
    "MLFLOW_TRACKING_USERNAME",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_EC2_METADATA_DISABLED",
    "HF_TOKEN",
    "HF_ENDPOINT",
    "PIP_INDEX_URL",
)


def run_locally(pipeline: Any, root: Path, containers: bool) -> str:
    """Run a pipeline and return its output's text. `root` keeps the artifacts and the cache."""
    outputs = root.resolve() / "outputs"
    outputs.mkdir(parents=True, exist_ok=True)
    runner = _container_runner(outputs) if containers else local.SubprocessRunner(use_venv=False)
    # kfp can take a crashed container for a success. The run still fails, for want of the task's
    # outputs, but a cache would keep that "success" for ever.
    local.init(runner, str(outputs), enable_caching=not containers, cache_root=str(root / "cache"))
    try:
        # kfp warns for each task that resources have no effect here.
        with warnings.catch_warnings(action="ignore"):
            result = Path(pipeline().output.path)
    except (RuntimeError, ValueError) as error:
        raise SacinError(f"a task failed, and its log above has the cause. {error}") from None
    return result.read_text("utf-8")


def _container_runner(outputs: Path) -> local.DockerRunner:
    """Check that Docker and MLflow are set up, and let the containers write to `outputs`."""
    import docker

    if TRACKING_VARIABLE not in os.environ:
        raise SacinError(f"set {TRACKING_VARIABLE}: what a container logs to its own disk is lost")
    try:
        docker.from_env().ping()
    except docker.errors.DockerException as error:
        raise SacinError(f"start Docker, or set DOCKER_HOST to podman's socket: {error}") from None
    # The images' user must write here. The closed parent keeps this machine's other users out.
    outputs.parent.chmod(0o700)
    outputs.chmod(0o777)
    names = [name for name in _SHELL_VARIABLES if name in os.environ]
    return local.DockerRunner(network_mode="host", environment={n: os.environ[n] for n in names})
