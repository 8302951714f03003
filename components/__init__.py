"""Kubeflow components: thin, typed wrappers around the functions that DVC calls too.

Kubeflow copies each function's source into its task, so each imports what it needs in its body.
"""

from collections.abc import Callable
from typing import Any

from kfp import dsl


def in_image(function: Callable[..., Any], image: str) -> Any:
    """Make a function a component. The image has sacin and kfp, so it installs nothing."""
    # Previews would copy rows of the data into Kubeflow's metadata.
    return dsl.component(
        function, base_image=image, install_kfp_package=False, artifact_previews=False
    )
