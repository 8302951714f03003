"""What each task asks of the cluster."""

from collections.abc import Callable
from typing import Any

from kfp import dsl, kubernetes

from components import in_image
from sacin.config import ClusterSettings

# Without a server, a run would be logged to the pod's own disk and lost.
REQUIRED_VARIABLES = ("MLFLOW_TRACKING_URI",)
OPTIONAL_VARIABLES = (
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


def image_for(name: str, cluster: ClusterSettings) -> str:
    return cluster.gpu_image if name == "train" and cluster.gpus else cluster.cpu_image


def add_task(
    function: Callable[..., Any], title: str, cluster: ClusterSettings, **arguments: Any
) -> dsl.PipelineTask:
    """Add a component to the pipeline being defined, with its resources, limits and secrets."""
    name = function.__name__
    trains = name == "train"
    memory = cluster.train_memory if trains else cluster.memory
    hours = cluster.train_hours if trains else cluster.hours

    task = in_image(function, image_for(name, cluster))(**arguments)
    task.set_display_name(f"{name} {title}".strip())
    task.set_cpu_request(str(cluster.cpus)).set_cpu_limit(str(cluster.cpus))
    task.set_memory_request(memory).set_memory_limit(memory)
    task.set_retry(cluster.retries, backoff_duration="30s")
    kubernetes.set_timeout(task, max(1, round(hours * 3600)))
    for names, optional in [(REQUIRED_VARIABLES, False), (OPTIONAL_VARIABLES, True)]:
        kubernetes.use_secret_as_env(task, cluster.secret, {n: n for n in names}, optional)
    if trains and cluster.gpus:
        _ask_for_gpus(task, cluster)
    return task


def _ask_for_gpus(task: dsl.PipelineTask, cluster: ClusterSettings) -> None:
    task.set_accelerator_type(cluster.gpu_resource).set_accelerator_limit(cluster.gpus)
    for label, value in cluster.gpu_node_selector.items():
        kubernetes.add_node_selector(task, label, value)
    if cluster.gpu_toleration:
        kubernetes.add_toleration(task, cluster.gpu_toleration, "Exists")
    # NCCL talks through shared memory, of which a container has 64 MB.
    kubernetes.empty_dir_mount(task, "shared-memory", "/dev/shm", "Memory", cluster.shared_memory)
