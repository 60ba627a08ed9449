"""The stored session: one phone call, across sub-menus and replicas.

A request's transcript is not copied here. Its turn names the call that holds it, so the expiry,
correction or erasure of that call applies to the session too.
"""

from typing import Literal, Self

from pydantic import BaseModel, Field

INACTIVITY_TIMEOUT_SECONDS = 120
"""A question that is unanswered for this long means a hang-up that no platform reported."""
HANG_UP_REASON = "caller_hung_up"

SessionOutcome = Literal["routed", "fallback", "abandoned", "in_progress"]
InputType = Literal["speech", "dtmf", "no_input", "transfer_failed", "error"]


class CallLink(BaseModel):
    call_id: str
    router: str | None = None
    """The sub-menu that stores the call. None means the entry router."""


class TurnInputLog(BaseModel):
    """What led to a step."""

    type: InputType
    text: str = ""
    """The DTMF digit, or the redacted transcript of an answer."""
    calls: list[CallLink] = Field(default_factory=list)
    """A request that is carried into a sub-menu is a call of each router."""


class TurnLog(BaseModel):
    """One input, and the step with which the router replied."""

    key: str
    """A retried turn has the same key, and replaces the earlier one."""
    time: float = Field(ge=0, le=10**11)
    input: TurnInputLog | None = None
    """None for the first step."""
    router: str | None = None
    """The sub-menu that replied. None means the entry router."""
    step: str
    prompt: str = ""
    is_question: bool = False
    result: Literal["routed", "fallback"] | None = None
    """The session's outcome if it ends here. None means that the caller has reached nothing."""
    reason: str | None = None
    destination_id: str | None = None
    """Set for the entry router's destinations, so that a rename or merge is followed."""
    destination: str | None = None
    """The name at the time."""
    target: str | None = None


class Session(BaseModel):
    id: str
    reference: str | None = None
    turns: list[TurnLog] = []
    """Oldest first. A stored session has at least one."""
    hung_up_at: float | None = Field(default=None, ge=0, le=10**11)

    @property
    def started_at(self) -> float:
        return self.turns[0].time

    @property
    def caller_turn_count(self) -> int:
        return sum(turn.input.type in ("speech", "dtmf") for turn in self.turns if turn.input)

    @property
    def calls(self) -> list[CallLink]:
        return [call for turn in self.turns if turn.input for call in turn.input.calls]

    @property
    def is_hung_up(self) -> bool:
        """Whether a hang-up was reported at the last step, and that step is a question.

        A lost stream looks like a hang-up, but a later turn follows it.
        """
        if not self.turns:  # a hang-up may overtake the write of the first turn
            return False
        return self.turns[-1].is_question and (self.hung_up_at or 0) >= self.turns[-1].time

    @property
    def duration_seconds(self) -> float:
        """The time until the last step or a reported hang-up. Time with an agent is excluded."""
        return ((self.is_hung_up and self.hung_up_at) or self.turns[-1].time) - self.started_at

    @property
    def seconds_to_transfer(self) -> float | None:
        return next((t.time - self.started_at for t in self.turns if t.step == "transfer"), None)

    def get_ending(self, now: float) -> tuple[SessionOutcome, str | None]:
        """Return the outcome and the end reason as of the Unix time `now`."""
        last = self.turns[-1]
        if not last.is_question:
            return last.result or "fallback", last.reason
        if self.is_hung_up or now - last.time > INACTIVITY_TIMEOUT_SECONDS:
            return last.result or "abandoned", HANG_UP_REASON
        return "in_progress", None

    def with_turn(self, turn: TurnLog) -> Self:
        turns = [*(each for each in self.turns if each.key != turn.key), turn]
        return self.model_copy(update={"turns": sorted(turns, key=lambda each: each.time)})

    def pack(self) -> bytes:
        return self.model_dump_json(exclude_defaults=True).encode()
