"""Keys in `model.json` are fixed by released models, so they can differ from the fields' names."""

from typing import Any

from pydantic import ConfigDict, Field

STORED = ConfigDict(serialize_by_alias=True, validate_by_name=True)


def stored_as(key: str, **options: Any) -> Any:
    """Declare a field with its own key in the file. Its class needs `model_config = STORED`."""
    return Field(validation_alias=key, serialization_alias=key, **options)
