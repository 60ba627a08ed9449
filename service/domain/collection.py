"""The numbers that a destination asks its callers for."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from callrouter.service.domain.names import Name, SingleLineText

MAX_DIGITS = 30
MAX_FIELDS = 5
MAX_FIELD_NAME_LENGTH = 40


class CollectField(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    name: Name = Field(max_length=MAX_FIELD_NAME_LENGTH, examples=["account_number"])
    """Its key in the agent's `fields`. Prompts speak it, with "_" as a space."""
    prompt: SingleLineText = Field(default="", examples=["What is your account number?"])
    """The question. If empty, the router's `collect` prompt."""
    min_digits: int = Field(default=1, ge=1, le=MAX_DIGITS)
    max_digits: int = Field(default=MAX_DIGITS, ge=1, le=MAX_DIGITS)

    @property
    def lengths(self) -> range:
        return range(self.min_digits, self.max_digits + 1)

    @property
    def spoken_name(self) -> str:
        return self.name.replace("_", " ")

    @model_validator(mode="after")
    def _validate_lengths(self) -> Self:
        if not self.lengths:
            raise ValueError("min_digits must not exceed max_digits")
        return self


def parse_lengths(text: str) -> dict[str, int]:
    """Return `min_digits` and `max_digits` for `text`, such as "10" or "4-6". "" gives neither."""
    if not (
        match := re.fullmatch(r"(?:(\d{1,2})(?: ?(?:-|\u2013|to) ?(\d{1,2}))?)?", text.strip())
    ):
        raise ValueError(f"{text!r} is not a length such as 10 or 4-6")
    return (
        {"min_digits": int(match[1]), "max_digits": int(match[2] or match[1])} if match[1] else {}
    )


def _validate_unique_names(fields: tuple[CollectField, ...]) -> tuple[CollectField, ...]:
    if len({field.name for field in fields}) < len(fields):
        raise ValueError("each field needs a different name")
    return fields


CollectFields = Annotated[
    tuple[CollectField, ...], Field(max_length=MAX_FIELDS), AfterValidator(_validate_unique_names)
]
