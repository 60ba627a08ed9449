"""Input events of the dialogue state machine."""

from dataclasses import dataclass, field

from callrouter.learner.trial import Reason
from callrouter.service.domain.records import CallAction


@dataclass(frozen=True)
class RoutingRequest:
    """The caller stated a request, and the router ranked the destinations."""

    action: CallAction
    destinations: tuple[str, ...] = ()
    """Ids of the options, the routed or closed destination, or a vague request's hint topics."""
    reason: Reason | None = None
    rejects_options: bool = False
    """The utterance also rejected the presented options."""
    names_destination: bool = False
    """The caller said the first destination's own name."""
    has_dominant_option: bool = False
    """The top option's probability exceeds 0.5, so the rest are presented only after a "no"."""
    numbers: tuple[str, ...] = field(default=(), repr=False)
    """The digit strings in the utterance, which a destination may want to collect."""
    is_carried: bool = False
    """The caller said it to another router, so the prompt of this state has not been played."""


@dataclass(frozen=True)
class PersonRequest:
    """The caller asked for someone by name."""

    ids: tuple[str, ...]
    """The directory ids of the people who fit, best first. It may be empty."""


@dataclass(frozen=True)
class ExtensionRequest:
    """The caller said "extension" and a number. `digits` is "" if its length is wrong."""

    digits: str


@dataclass(frozen=True)
class DtmfInput:
    """The caller pressed one DTMF key or, for a field, several."""

    digits: str = field(repr=False)


@dataclass(frozen=True)
class NumberGiven:
    """The caller gave a number with a valid length for the current field."""

    digits: str = field(repr=False)
    is_keyed: bool = False


@dataclass(frozen=True)
class NumberDeclined:
    """The caller does not have the number, or pressed 0."""


@dataclass(frozen=True)
class BackRequest:
    """The caller wants the router at `depth` on the way to this one. The entry router's is 0."""

    depth: int


@dataclass(frozen=True)
class OptionSelected:
    """The caller selected the option at the zero-based `index`. A "yes" selects index 0."""

    index: int


@dataclass(frozen=True)
class AmbiguousYes:
    """The caller answered "yes" to several options, which selects none."""


@dataclass(frozen=True)
class OptionsRejected:
    """The caller answered "no" or "none of these"."""

    negated_ids: frozenset[str] = field(default=frozenset(), compare=False)
    """The destinations that the answer negates, presented or not."""


@dataclass(frozen=True)
class AgentRequest:
    """The caller asked for a human agent."""


@dataclass(frozen=True)
class RepeatRequest:
    """The caller asked for the prompt to be repeated."""


@dataclass(frozen=True)
class WaitRequest:
    """The caller asked for more time."""


@dataclass(frozen=True)
class NoInput:
    """The no-input timeout expired."""


@dataclass(frozen=True)
class NoMatch:
    """The input matched no valid answer."""


@dataclass(frozen=True)
class TransferFailed:
    """The transfer was not connected."""


@dataclass(frozen=True)
class TurnFailed:
    """The service failed to process the turn. `reason` is the error code."""

    reason: str


AnswerEvent = (
    OptionSelected
    | AmbiguousYes
    | OptionsRejected
    | AgentRequest
    | RepeatRequest
    | WaitRequest
    | NoInput
    | NoMatch
)
DialogueEvent = (
    RoutingRequest
    | PersonRequest
    | ExtensionRequest
    | DtmfInput
    | NumberGiven
    | NumberDeclined
    | BackRequest
    | AnswerEvent
    | TransferFailed
    | TurnFailed
)
