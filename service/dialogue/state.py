"""The serializable state of one caller's dialogue.

The platform stores it between steps, so any replica can process the next turn, with or without
Redis. It contains no transcript and no collected number, and `tokens.py` authenticates it.
"""

import hashlib
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from callrouter.service.domain.names import Name, RouterName, SingleLineText

MAX_OPTIONS = 5
MAX_ROUTER_DEPTH = 4
"""Limit on nested routers. Exceeding it is treated as a routing loop."""
DESTINATION_STAGES = ("announcement", "collect", "read_back")
"""The questions between the choice of a destination and its outcome."""
QUESTION_STAGES = ("listen", "offer", "menu", "extension", *DESTINATION_STAGES)
TRANSFER_STAGES = ("transfer", "overflow", "fallback", "hold")

Stage = Literal[
    "listen",
    "offer",
    "menu",
    "extension",
    "announcement",
    "collect",
    "read_back",
    "transfer",
    "overflow",
    "fallback",
    "hold",
    "hang_up",
    "return",
]
PromptVariant = Literal[
    "first",
    "again",
    "which",
    "no_input",
    "rejection",
    "invalid_digit",
    "hint",
    "anything_else",
    "go_ahead",
    "instead",
    "from_request",
    "full_name",
]
"""Selects the wording of a stage's prompt, according to the event that led to the stage."""
NoticeKind = Literal[
    "closed", "paused", "line_closed", "message", "announcement", "instead", "emergency"
]
NumberReference = tuple[int, int]
"""The turn in which the caller gave a number, and its index among that turn's numbers."""
BoundedCount = Annotated[int, Field(ge=0, le=10**12)]


class Notice(NamedTuple):
    """A sentence that is played before the step's own prompt."""

    kind: NoticeKind
    router: RouterName
    destination: str = ""


class DialogueState(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    id: str = Field(pattern="^[0-9a-f]{32}$")
    reference: Name | None = None
    caller: Name | None = None
    """A keyed hash of the caller's number."""
    fallback: SingleLineText
    """The fallback target at the start of the call, in case the setting is removed mid-call."""
    keys_only: bool = False
    """The platform accepts only DTMF answers to an offer."""
    test: bool = False
    attributes: dict[str, str] = {}
    vault_key: str = ""
    """Encrypts the caller's numbers and introduction, which are stored outside the state."""
    has_introduction: bool = False
    follows_cue: bool = False
    """The caller has mentioned a credential, and made no other request since."""

    router: RouterName | None = None
    """The current router, if the call has left the entry router."""
    parent_routers: tuple[RouterName, ...] = ()
    """The routers through which the call reached the current one, from the entry router."""
    carried_turn: BoundedCount | None = None
    """The turn of the request that has just led from the parent router to this one."""
    turn: BoundedCount = 1
    stage: Stage = "listen"
    prompt_variant: PromptVariant = "first"
    notices: tuple[Notice, ...] = ()
    offered_ids: tuple[Name, ...] = Field(default=(), max_length=9)
    """Destination or directory ids: the options, a hint's topics, or the transfer destination."""
    remaining_options: tuple[Name, ...] = Field(default=(), max_length=MAX_OPTIONS)
    """The remaining options, presented if the caller rejects `offered_ids`."""
    rejected_option_count: BoundedCount = 0
    """The number of options already rejected for the current request."""
    is_waiting: bool = False
    """The caller has asked for more time."""

    attempt_turns: tuple[BoundedCount, ...] = Field(default=(), max_length=30)
    """The turn numbers of the caller's attempts at the current request."""
    rejected_ids: tuple[Name, ...] = Field(default=(), max_length=100)
    failure_count: BoundedCount = 0
    repeat_count: BoundedCount = 0
    """The number of wait and repeat requests so far."""
    has_hinted: bool = False
    lookup_count: BoundedCount = 0
    """The number of names and extensions that were looked up in this call."""
    extension_prefix: str = Field(default="", max_length=1)
    """The key that led to the question for an extension."""

    has_numbers: bool = False
    field_index: BoundedCount = 0
    """The index in the destination's `collect` of the field that is being asked for."""
    pending_number: NumberReference | None = None
    """The number that is being read back."""
    fields: dict[str, NumberReference] = {}
    """The collected numbers, by field name."""

    reason: Name | None = None
    """The cause of the transfer or of the end of the call."""
    hold_started_at: BoundedCount = 0
    """Unix time of the first transfer attempt to the fallback."""
    held_seconds: BoundedCount = 0
    """Seconds on hold, counted from `hold_started_at`."""

    def copy_with(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def transition_to(
        self, stage: Stage, variant: PromptVariant = "first", **changes: object
    ) -> Self:
        return self.copy_with(stage=stage, prompt_variant=variant, **changes)

    def reset_request(self) -> Self:
        """Return a copy with the per-request fields cleared, for an unrelated request."""
        return self.copy_with(
            offered_ids=(),
            attempt_turns=(),
            rejected_ids=(),
            failure_count=0,
            has_hinted=False,
            reason=None,
        )

    def derive_call_id(self, turn: int) -> str:
        """Return the call id for `turn`. It is deterministic, so a retried turn is idempotent."""
        return hashlib.sha256(f"{self.id}:{turn}".encode()).hexdigest()[:32]

    @property
    def last_call_id(self) -> str | None:
        """The call id of the last attempt at the current request."""
        return self.derive_call_id(self.attempt_turns[-1]) if self.attempt_turns else None

    @property
    def is_transferring(self) -> bool:
        return self.stage in TRANSFER_STAGES

    @property
    def is_at_fallback(self) -> bool:
        return self.stage in ("fallback", "hold")
