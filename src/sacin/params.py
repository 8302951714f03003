"""Reading settings from `params.yaml` and `--set`, and changing them, by dotted keys."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin

import yaml
from pydantic import ValidationError

from sacin.config import Section, Settings
from sacin.errors import SacinError, first_problem
from sacin.methods import with_method_defaults


def load_settings(params: Path | None = None, overrides: Sequence[str] = ()) -> Settings:
    """Apply the file `params` to the defaults, and then each `KEY=VALUE` of `overrides`."""
    values = _parse_yaml(params.read_bytes(), str(params)) or {} if params else {}
    if not isinstance(values, dict):
        raise SacinError(f"{params} must map settings to values")
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise SacinError(f"--set takes KEY=VALUE, not '{override}'")
        _assign(values, key.strip(), _parse_value(key.strip(), text))
    return _validated(values)


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Return a copy with new values for some dotted keys."""
    values = settings.model_dump(exclude_unset=True)
    for key, value in changes.items():
        _assign(values, key, value)
    return _validated(values)


def excerpt(settings: Settings, keys: Iterable[str]) -> dict[str, Any]:
    """Return the values of some dotted keys, nested as in `params.yaml`."""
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
        return with_method_defaults(Settings.model_validate(values))
    except ValidationError as error:
        raise SacinError(f"bad settings: {first_problem(error)}") from None


def _parse_value(key: str, text: str) -> Any:
    """Read a value of `--set` as YAML, but leave text as typed: YAML mangles `,`, `#` and `010`."""
    types = _accepted_types(_annotations(Settings).get(key))
    if str not in types:
        return _parse_yaml(text, f"the value of {key}")
    text = text.strip() or text  # a space or a tab can be a separator
    if NoneType in types and text.lower() in ("null", "~", ""):
        return None
    if text.startswith(("'", '"', "[")):
        with suppress(yaml.YAMLError):
            return yaml.load(text, yaml.BaseLoader)  # which reads every scalar as a string
    return text


def _annotations(section: type[Section], prefix: str = "") -> dict[str, Any]:
    """The type of each setting, by its dotted key."""
    found: dict[str, Any] = {}
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            found |= _annotations(type(field.default), f"{prefix}{name}.")
        else:
            found[prefix + name] = field.annotation
    return found


def _accepted_types(annotation: Any) -> list[Any]:
    """Flatten unions and lists into the types of their members."""
    parts = get_args(annotation) if get_origin(annotation) is not dict else ()
    return [kind for part in parts for kind in _accepted_types(part)] or [annotation]


def _parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise SacinError(f"{source} is not valid YAML: {error}") from None
