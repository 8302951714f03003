"""Reading settings from `params.yaml` and `--set`, and changing them, by dotted keys."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from sacin.config import Settings
from sacin.errors import SacinError, first_problem


def load_settings(params: Path | None = None, overrides: Sequence[str] = ()) -> Settings:
    """The defaults, then the file `params`, then each `KEY=VALUE` of `overrides`."""
    values = _parse_yaml(params.read_bytes(), str(params)) or {} if params else {}
    if not isinstance(values, dict):
        raise SacinError(f"{params} must map settings to values")
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise SacinError(f"--set takes KEY=VALUE, not '{override}'")
        _assign(values, key.strip(), _parse_yaml(text, f"the value of {key}"))
    return _validated(values)


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """A copy with new values for some dotted keys."""
    values = settings.model_dump()
    for key, value in changes.items():
        _assign(values, key, value)
    return _validated(values)


def excerpt(settings: Settings, keys: Iterable[str]) -> dict[str, Any]:
    """The values of some dotted keys, nested as in `params.yaml`."""
    everything, values = settings.model_dump(mode="json"), dict[str, Any]()
    for key in keys:
        _assign(values, key, reduce(getitem, key.split("."), everything))
    return values


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    *sections, name = key.split(".")
    for section in sections:
        if not isinstance(values.get(section), dict):
            values[section] = {}
        values = values[section]
    values[name] = value


def _validated(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise SacinError(f"bad settings: {first_problem(error)}") from None


def _parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise SacinError(f"{source} is not valid YAML: {error}") from None
