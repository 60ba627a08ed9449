"""API response models for newly routed and stored calls."""

from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from callrouter.learner.trial import Reason
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.records import CallAction, CallOutcome, Record

SecondPassStatus = Literal["used", "busy", "unavailable"]


class ApiResponse(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class ScoredWord(ApiResponse):
    word: str = Field(examples=["lost"])
    start: float
    """Seconds into the audio. Zero for typed text, as is `end`."""
    end: float
    posterior: float
    """The recognizer's posterior probability of the word."""
    confidence: float
    """The calibrated probability that the word is correct."""


class RecognizedConcept(ApiResponse):
    label: str = Field(examples=["AMOUNT"])
    text: str = Field(examples=["twenty dollars"])
    start: float
    end: float
    confidence: float


class CallOption(ApiResponse):
    destination: str = Field(examples=["lost_card"])
    probability: float = Field(examples=[0.91])
    prompt: str = Field(examples=["a lost card"])
    target: str | None = Field(examples=["tel:+15550100"])
    because: list[str] | None = Field(default=None, exclude_if=lambda value: value is None)
    """With `explain`: the words that led here, strongest first."""

    @classmethod
    def from_destination(cls, destination: Destination, probability: float) -> Self:
        return cls(
            destination=destination.name,
            probability=probability,
            prompt=destination.spoken_prompt,
            target=destination.target,
        )


def build_call_options(record: Record, config: Config) -> list[CallOption]:
    """Return the options of `record` that still exist in `config`, with their current names."""
    return [
        CallOption.from_destination(config.destinations[resolved_id], probability)
        for id, probability in zip(record.offered, record.probabilities, strict=True)
        if (resolved_id := config.resolve_id(id))
    ]


def find_chosen_rank(call: Record, config: Config) -> int | None:
    """Return the index of the chosen destination among the options of `call`, or None."""
    # A call whose caller declined every option is a miss, even if it was corrected later.
    if not call.chosen or (call.caller_answered and not call.caller_choice):
        return None
    # A deleted destination keeps its id here, so that deletion does not change past accuracy.
    *offered, chosen_id = (config.resolve_id(id) or id for id in (*call.offered, call.chosen))
    return offered.index(chosen_id) if chosen_id in offered else None


def is_first_option_correct(call: Record, config: Config) -> bool | None:
    """Return whether the first option of `call` was correct and not declined. None is unknown."""
    return find_chosen_rank(call, config) == 0 if call.is_trial and call.offered else None


class RoutingResponse(ApiResponse):
    call_id: str
    action: CallAction
    confidence: float = Field(examples=[0.91])
    """The probability that the first option is correct."""
    margin: float
    """The paper's confidence: the lead of the first option's score, for each feature."""
    transcript: str = Field(examples=["i lost my card"])
    words: list[ScoredWord]
    phones: list[str] = Field(examples=[["AY", "L", "AO", "S", "T"]])
    concepts: list[RecognizedConcept]
    options: list[CallOption]
    ask: int = Field(examples=[1])
    """How many of `options`, from the top, are worth reading out. 0 unless `action` is `offer`."""
    reason: Reason | None = Field(examples=[None])
    """Why the call is rejected."""
    closed: str | None = Field(default=None, examples=[None])
    """With the reason `closed`, the destination that the caller requested."""
    alternative: str | None = Field(default=None, examples=[None])
    """The open destination that replaces it, and is the first option. Null means the fallback."""
    second_hearing: SecondPassStatus | None = Field(default=None, examples=[None])
    """For a low-confidence call, whether Whisper ran a second pass, or why not."""
    attributes: dict[str, str] = Field(default={})
    """As the platform gave them."""
    recorded: bool = False
    """False if Redis was unavailable: the call was routed from memory and accepts no choice."""


class StoredCallResponse(ApiResponse):
    call_id: str
    time: datetime
    action: CallAction
    confidence: float
    transcript: str
    """With "#" for each masked number."""
    options: list[CallOption]
    outcome: CallOutcome
    destination: str | None
    """The destination that the router has learned for this call."""
    suggestion: str | None
    """Where the same caller's second try went."""
    reference: str | None
    test: bool
    shadow: bool
    """Whether another IVR routed it."""
    reason: Reason | None
    asked: int | None
    """How many of the options were presented. Null until they answer."""
    first_right: bool | None
    """Whether the first option was correct and not declined. Null until that is known."""
    attributes: dict[str, str]
    """As the platform gave them."""

    @classmethod
    def from_record(cls, record: Record, config: Config) -> Self:
        assert record.action is not None
        return cls(
            call_id=record.id,
            time=to_datetime(record.time),
            action=record.action,
            confidence=record.confidence,
            transcript=" ".join(record.words),
            options=build_call_options(record, config),
            outcome=record.outcome,
            destination=config.get_destination_name(record.chosen),
            first_right=is_first_option_correct(record, config),
            suggestion=config.get_destination_name(record.suggestion),
            reference=record.reference,
            attributes=record.attributes,
            test=record.test,
            shadow=record.shadow,
            reason=record.reason,
            asked=len(record.offered[: record.asked]) if record.caller_answered else None,
        )


def to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
