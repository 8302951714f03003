"""Errors that the user can fix."""

from importlib.util import find_spec

from pydantic import ValidationError

_EXTRAS = {
    "torch": ("torch", "transformers"),
    "train": ("torch", "accelerate", "great_expectations", "mlflow", "onnxscript", "pooch"),
}


class SacinError(Exception):
    """Bad input, settings or set-up. The command line prints it with no traceback."""


def require_extra(extra: str, purpose: str) -> None:
    if not all(find_spec(module) for module in _EXTRAS[extra]):
        raise SacinError(
            f"{purpose} needs the '{extra}' extra: install sacin[{extra}] from the same source, "
            f'such as pip install ".[{extra}]" in a checkout'
        )


def first_problem(error: ValidationError) -> str:
    """Pydantic's complaint as one line that names the field."""
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
