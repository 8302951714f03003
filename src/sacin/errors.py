"""Errors that the user can fix, and how they and the log are shown."""

import logging
import re
from importlib.util import find_spec

from pydantic import ValidationError

_EXTRAS = {
    "torch": ("torch", "transformers"),
    "parquet": ("pyarrow",),
    "remote": ("boto3", "mlflow"),
    "train": ("torch", "accelerate", "great_expectations", "mlflow", "onnxscript", "pooch"),
}


class SacinError(Exception):
    """Bad input, settings or set-up. The command line prints it with no traceback."""


class NoLabelsError(SacinError):
    """A table that was read has no column that is plainly the label."""


def is_for_the_user(error: Exception) -> bool:
    """Say whether the user can fix this error, so that it needs no traceback."""
    # Libraries in Rust, C++ and SQLite each have an error of their own for a full disk.
    is_full = re.search(r"No space left|disk is full|quota exceeded|File too large", str(error))
    return isinstance(error, SacinError | OSError | MemoryError) or bool(is_full)


def require_extra(extra: str, purpose: str) -> None:
    """Refuse to go on, naming the extra to install, if one of its packages is missing."""
    if not all(find_spec(module) for module in _EXTRAS[extra]):
        raise SacinError(
            f"{purpose} needs the '{extra}' extra: install sacin[{extra}] from the same source, "
            f'such as pip install ".[{extra}]" in a checkout'
        )


def one_line(error: Exception) -> str:
    """Format an error as one line, with any credentials in an address removed."""
    words = "out of memory" if isinstance(error, MemoryError) else " ".join(str(error).split())
    return "sacin: error: " + re.sub(r"://\S*@", "://***@", words)


def log_to_standard_error() -> None:
    logger = logging.getLogger("sacin")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False


def first_problem(error: ValidationError) -> str:
    """Format pydantic's first complaint as one line that names the field."""
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
