"""Serialized field names that differ from their Python names."""

from pydantic import ConfigDict


def map_stored_names(**stored_names: str) -> ConfigDict:
    """Return a model config that serializes each field under its value in `stored_names`."""
    return ConfigDict(
        alias_generator=lambda name: stored_names.get(name, name),
        validate_by_name=True,
        serialize_by_alias=True,
    )
