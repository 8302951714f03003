"""What the scheduler needs of an inference engine."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np


class Backend(Protocol):
    """Runs the parts of one submodel. Its arrays stay on its device, and index like NumPy's."""

    workers: int  # batches to run at once
    batch_tokens: int  # the best size for one call, padding included

    def run(self, part: str, *inputs: Any) -> Sequence[Any]: ...
    def to_device(self, array: np.ndarray) -> Any: ...
    def to_host(self, array: Any) -> np.ndarray: ...
