"""The stored record of an example or a call. PII is redacted before a record is created."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import msgpack
import numpy as np
from pydantic import BaseModel, ConfigDict, PrivateAttr

from callrouter.learner.trial import Reason, Span, Utterance, Vector
from callrouter.service.domain.stored_names import map_stored_names

CallAction = Literal["offer", "route", "reject", "no_speech"]
FeedbackVerdict = Literal["accepted", "discarded"]
CallOutcome = Literal["unanswered", "chosen", "none_of_these", "corrected"]


@dataclass(frozen=True, eq=False)
class UtteranceWithEncoder(Utterance):
    """An utterance with the name of the encoder that produced its embedding."""

    encoder: str = ""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False) | map_stored_names(
        word_confidences="strengths", is_recognized="heard", allocated_id_count="ids_given"
    )

    id: str
    time: float
    """Unix time in seconds, like all other timestamps."""
    words: tuple[str, ...]
    phones: tuple[str, ...] = ()
    word_confidences: tuple[float, ...] = ()
    vector: bytes
    """The sentence embedding, as little-endian float16."""
    encoder: str = ""
    """The encoder that produced `vector`."""
    focus: tuple[Span, ...] = ()
    """The word spans that are embedded and used for training. Empty means all words."""
    is_recognized: bool = False
    """True if `words` is recognizer output, not typed or corrected text."""
    corrected: bool = False
    """True if an operator corrected the transcript."""
    has_cue: bool = False
    """True if the call had a credential cue, which also applies to the caller's next call."""
    tree: str | None = None
    numbers: tuple[str, ...] = ()
    """The short numbers in an example, which the router allowlists for redaction."""

    action: CallAction | None = None
    """None for an example."""
    offered: tuple[str, ...] = ()
    probabilities: tuple[float, ...] = ()
    ask: int = 0
    """The number of options to present."""
    reason: Reason | None = None
    closed: str | None = None
    """The requested destination, if `reason` is `closed`."""
    confidence: float = 0.0
    weight: float = 1.0
    algorithm: str = ""
    """The algorithm that ranked the options."""
    k: int
    allocated_id_count: int | None = None
    """`Config.allocated_id_count` when the record was created, or None if unknown."""

    answered: float | None = None
    """The time at which the record became a trial."""
    chosen: str | None = None
    """The training label. None in an answered record means "none of these"."""
    caller_answered: bool = False
    caller_choice: str | None = None
    """Stored separately from `chosen`, which an agent or operator may overwrite."""
    asked: int | None = None
    """The number of options presented to the caller. None means all."""

    reference: str | None = None
    """The telephone platform's own id for the call."""
    caller: str | None = None
    """The HMAC of the caller ID."""
    session_id: str | None = None
    entry_router: str | None = None
    """The router that stores the session, if this one is a sub-menu."""
    attributes: dict[str, str] = {}
    test: bool = False
    shadow: bool = False
    """True if another IVR routed the call and no option was presented."""
    frozen: bool = False
    """True if answered while learning was frozen, which excludes it from training."""
    frozen_choice: str | None = None
    """The label that training keeps using, because `chosen` was corrected while learning was
    frozen. Empty for "none of these"."""
    is_deferred: bool = False
    """True if an operator's correction counts once learning is no longer frozen."""
    suggestion: str | None = None
    """For review: the destination of the same caller's next attempt."""
    dismissed: bool = False
    feedback_verdict: FeedbackVerdict | None = None
    """An operator's decision on the caller's answer, which the learner had held for review."""

    _stored: bytes = PrivateAttr(default=b"")

    @property
    def is_example(self) -> bool:
        return self.action is None

    @property
    def type_name(self) -> str:
        return "example" if self.is_example else "call"

    @property
    def is_trial(self) -> bool:
        return self.answered is not None

    @property
    def training_label(self) -> str | None:
        return self.chosen if self.frozen_choice is None else self.frozen_choice or None

    @property
    def is_excluded_from_training(self) -> bool:
        """Whether the label teaches nothing. A later correction replaces a discarded answer."""
        is_caller_answer = self.training_label == self.caller_choice
        return self.frozen or (self.feedback_verdict == "discarded" and is_caller_answer)

    @property
    def presented_options(self) -> tuple[str, ...]:
        """The options presented to the caller, plus any other option that the caller chose."""
        presented = self.offered[: self.asked]
        return tuple(id for id in self.offered if id in presented or id == self.caller_choice)

    @property
    def outcome(self) -> CallOutcome:
        if not self.is_trial:
            return "unanswered"
        if self.chosen != self.caller_choice:
            return "corrected"
        return "chosen" if self.chosen else "none_of_these"

    @property
    def under_review(self) -> bool:
        """Whether the call needs a label. A plain request for an agent has nothing to teach."""
        return self._is_unresolved and self.reason != "person"

    @property
    def _is_unresolved(self) -> bool:
        if self.chosen or self.dismissed or self.test or self.closed or not self.words:
            return False
        if self.feedback_verdict == "discarded":
            return False
        return self.is_trial or self.action == "reject" or self.suggestion is not None

    @property
    def is_abandoned(self) -> bool:
        """Whether the call is unanswered and unreviewed, so it expires after `answer_hours`."""
        return not (self.is_trial or self._is_unresolved or self.dismissed or self.corrected)

    @property
    def utterance(self) -> Utterance:
        vector = np.frombuffer(self.vector, "<f2").astype(np.float32)
        full_utterance = Utterance(self.words, self.phones, self.word_confidences, vector)
        return full_utterance.select_spans(self.focus) if self.focus else full_utterance

    @property
    def stored_bytes(self) -> bytes:
        """The serialized value as read from Redis, used as a transaction precondition."""
        return self._stored

    def copy_with(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def with_choice(
        self, choice: str | None, now: float, presented_option_count: int | None = None
    ) -> Self:
        """Return a copy with the caller's `choice`, made at `now`.

        An earlier correction takes precedence.
        """
        answered = self.copy_with(
            caller_answered=True, caller_choice=choice, asked=presented_option_count
        )
        # Accepting the alternative to a closed destination is not a valid training label.
        return (
            answered
            if self.is_trial or self.closed
            else answered.copy_with(answered=now, chosen=choice)
        )

    def unfreeze(self) -> Self:
        """Return a copy that trains with `chosen`."""
        return self.copy_with(frozen=False, frozen_choice=None, is_deferred=False)

    def reset_review(self) -> Self:
        """Return a copy without any later assignment, correction of the label or dismissal."""
        unreviewed = self.copy_with(dismissed=False, chosen=None, answered=None)
        if self.caller_answered:
            return unreviewed.with_choice(self.caller_choice, self.time, self.asked)
        return unreviewed

    def remap_destination_ids(self, ids: Mapping[str, str]) -> Self:
        """Return a copy with destination ids mapped through `ids`."""
        id_field_names = "closed", "chosen", "caller_choice", "suggestion", "frozen_choice"
        fields = {name: ids.get(id, id) for name in id_field_names if (id := getattr(self, name))}
        offered = tuple(ids.get(id, id) for id in self.offered)
        return self.copy_with(**fields, offered=offered, allocated_id_count=None)

    def pack(self) -> bytes:
        return bytes(msgpack.packb(self.model_dump(exclude_defaults=True)))

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        record = cls.model_validate(msgpack.unpackb(data))
        record._stored = data
        return record


def records_differ(first: Record | None, second: Record | None) -> bool:
    """Return whether `first` and `second` differ in any field, ignoring `stored_bytes`."""
    return (first and vars(first)) != (second and vars(second))


def pack_vector(vector: Vector) -> bytes:
    return vector.astype("<f2").tobytes()


def to_record_fields(utterance: Utterance) -> dict[str, object]:
    """Return the `Record` field values that store `utterance`."""
    assert utterance.vector is not None
    return {
        "words": utterance.words,
        "phones": utterance.phones,
        "word_confidences": utterance.word_confidences,
        "vector": pack_vector(utterance.vector),
        "focus": (),
        "encoder": utterance.encoder if isinstance(utterance, UtteranceWithEncoder) else "",
        "is_recognized": bool(utterance.word_confidences),
    }
