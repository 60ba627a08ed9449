"""Temporary messages of a router or a destination."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, PlainSerializer, model_validator

from callrouter.service.domain.names import SingleLineText

MAX_ANNOUNCEMENTS = 10

Timestamp = Annotated[AwareDatetime, PlainSerializer(datetime.isoformat, return_type=str)]
"""Always serialized as text, because archives have no type for it."""


class Announcement(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    text: SingleLineText = Field(min_length=1, examples=["Bins are not collected today."])
    starts_at: Timestamp | None = None
    """With a UTC offset, as is `ends_at`. If null, it has started."""
    ends_at: Timestamp

    @model_validator(mode="after")
    def _validate_period(self) -> Self:
        if self.starts_at and self.starts_at >= self.ends_at:
            raise ValueError("ends_at must be after starts_at")
        return self


Announcements = Annotated[tuple[Announcement, ...], Field(max_length=MAX_ANNOUNCEMENTS)]


def list_active_texts(announcements: Iterable[Announcement], now: datetime) -> list[str]:
    """Return the text of each of `announcements` that has started and not ended at `now`."""
    return [each.text for each in announcements if (each.starts_at or now) <= now < each.ends_at]
