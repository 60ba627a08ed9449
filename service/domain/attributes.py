"""Attributes: strings that a platform attaches to a call, for the agent."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, Field, TypeAdapter

from callrouter.service.domain.names import Name, SingleLineText

MAX_ATTRIBUTES = 20
MAX_ATTRIBUTE_BYTES = 1000
"""For all names and values. They travel in the state token, which must fit in a URL."""
ATTRIBUTE_PREFIX = "attribute_"


def _validate_size(attributes: dict[str, str]) -> dict[str, str]:
    if (
        sum(len((name + value).encode()) for name, value in attributes.items())
        > MAX_ATTRIBUTE_BYTES
    ):
        raise ValueError(f"attributes must not exceed {MAX_ATTRIBUTE_BYTES} bytes in all")
    return attributes


Attributes = Annotated[
    dict[Name, SingleLineText], Field(max_length=MAX_ATTRIBUTES), AfterValidator(_validate_size)
]

_ADAPTER = TypeAdapter(dict[str, Attributes])


def read_attributes(parameters: Mapping[str, object], given: object = None) -> dict[str, str]:
    """Return the attributes in the map `given` and in the `parameters` named `attribute_NAME`.

    Raise `ValidationError` if they are not text or exceed a limit.
    """
    attributes = {
        name.removeprefix(ATTRIBUTE_PREFIX): value
        for name, value in parameters.items()
        if name.startswith(ATTRIBUTE_PREFIX)
    }
    if given is not None:
        attributes |= _validate_attributes(given)
    return _validate_attributes(attributes)


def _validate_attributes(value: object) -> dict[str, str]:
    return _ADAPTER.validate_python({"attributes": value})["attributes"]  # names it in errors
