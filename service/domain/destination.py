"""A destination's name and attributes."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from callrouter.service.domain import limits
from callrouter.service.domain.announcements import Announcements
from callrouter.service.domain.collection import CollectFields
from callrouter.service.domain.hours import HolidayRegion, Hours, TimeZone
from callrouter.service.domain.names import Name, RouterName, SingleLineText
from callrouter.service.domain.targets import Target

DestinationOutcome = Literal["transfer", "hang_up", "ask_again", "router", "return"]


class DestinationAttributes(BaseModel):
    """All attributes of a destination except its name."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    prompt: SingleLineText = Field(default="", examples=["a lost card"])
    """How it is offered to a caller. If empty, its name is spoken."""
    target: Target | None = Field(default=None, examples=["tel:+15550100"])
    paused: bool = False
    """A paused destination is not offered, and keeps what it has learned."""
    priority: bool = False
    """Asked whenever it is plausible, and never weakened by callers' answers."""
    phrases: tuple[Name, ...] = Field(default=(), max_length=limits.MAX_PINNED_PHRASES)
    """A caller who says one of these exactly is given this destination."""
    key: str | None = Field(default=None, pattern="^[1-9]$")
    """Its key in the keypad menu."""
    outcome: DestinationOutcome = "transfer"
    """What follows the message: a transfer, the end, "anything else?", `next_router`, or the
    platform's own flow."""
    message: SingleLineText = ""
    """Said before the outcome."""
    collect: CollectFields = ()
    """The numbers to ask for before the outcome, for the agent. Skipped with `priority`."""
    announcements: Announcements = ()
    """Said to its callers, who may then decline to be put through."""
    next_router: RouterName | None = None
    overflow: Target | None = None
    """The target to try when `target` is busy or does not answer."""
    alternative: Name | None = None
    """The destination that takes its callers while it is closed or paused."""
    hours: Hours | None = None
    """In place of the router's, as are `time_zone` and `holidays`."""
    time_zone: TimeZone | None = None
    holidays: HolidayRegion | None = None


class Destination(DestinationAttributes):
    name: Name

    @property
    def spoken_name(self) -> str:
        return self.name.replace("_", " ")

    @property
    def spoken_prompt(self) -> str:
        return self.prompt or self.spoken_name

    @property
    def is_message_only(self) -> bool:
        """Whether the dialogue itself answers its callers, so that it needs no staff."""
        return self.outcome in ("hang_up", "ask_again")
