"""What each task asks of the cluster."""

from collections.abc import Callable
from typing import Any

from kfp import dsl, kubernetes

from components import in_image
from sacin.config import ClusterSettings
from sacin.stages.tasks import pod_variable

# Without a server, a run would be logged to the pod's own disk and lost.
TRACKING_VARIABLE = "MLFLOW_TRACKING_URI"
# Argo counts this from the first attempt, waits for a node included, and kills a retried pod when
# it ends. kfp has no "never", and its default is an hour. Each attempt has its own time limit.
_RETRY_WINDOW = "52w"


def image_for(name: str, cluster: ClusterSettings) -> str:
    """Choose a component's image: only training uses a GPU."""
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
    # No `policy`: a back end that does not know the field refuses the whole pipeline.
    task.set_retry(cluster.retries, "30s", backoff_factor=1, backoff_max_duration=_RETRY_WINDOW)
    kubernetes.set_timeout(task, max(1, round(hours * 3600)))
    _use_secret(task, cluster)
    if trains and cluster.gpus:
        _ask_for_gpus(task, cluster)
    return task


def _use_secret(task: dsl.PipelineTask, cluster: ClusterSettings) -> None:
    """Give the task each key that the secret is said to have, as a required variable."""
    keys = dict.fromkeys([TRACKING_VARIABLE, *cluster.secret_keys])
    kubernetes.use_secret_as_env(task, cluster.secret, {key: pod_variable(key) for key in keys})
    # kfp writes this field even when it is false, and some back ends before 2.15 fail on it.
    del task.platform_config["kubernetes"]["secretAsEnv"][0]["optional"]


def _ask_for_gpus(task: dsl.PipelineTask, cluster: ClusterSettings) -> None:
    task.set_accelerator_type(cluster.gpu_resource).set_accelerator_limit(cluster.gpus)
    for label, value in cluster.gpu_node_selector.items():
        kubernetes.add_node_selector(task, label, value)
    if cluster.gpu_toleration:
        kubernetes.add_toleration(task, cluster.gpu_toleration, "Exists")
    # NCCL talks through shared memory, of which a container has 64 MB.
    kubernetes.empty_dir_mount(task, "shared-memory", "/dev/shm", "Memory", cluster.shared_memory)
