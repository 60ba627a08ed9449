"""Dialogue steps: the prompt that the platform plays, and the action that it then takes.

Each platform adapter matches `DialogueStep` exhaustively, so the type checker lists the code that
a new kind of step needs.
"""

import dataclasses
from dataclasses import dataclass
from typing import ClassVar, Literal

from callrouter.service.dialogue.state import DialogueState
from callrouter.service.domain.collection import CollectField
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.dialogue_settings import DialogueSettings

AGENT_DIGIT, YES_DIGIT, NO_DIGIT, NONE_OF_THESE_DIGIT = "0", "1", "2", "9"
BACK_KEY, FINISH_KEY = "*", "#"
HOLD_PAUSE_SECONDS = 5
DEFAULT_END_OF_SPEECH_TIMEOUT_MS = 800
"""Without `end_ms`, on platforms that detect the endpoint themselves."""
NUMBER_PAUSE_MS = 2500
"""The end-of-speech timeout within a number, which callers read out in groups."""
EXTENSION_KEY_TIMEOUT_SECONDS = 3
"""The inter-digit timeout of an extension that is keyed at an open question."""
EXTENDED_NO_INPUT_TIMEOUT_SECONDS = 20
"""The no-input timeout after the caller has asked for more time."""

StepKind = Literal["listen", "offer", "menu", "collect", "transfer", "hang_up", "return"]


@dataclass(frozen=True, kw_only=True)
class BaseStep:
    kind: ClassVar[StepKind]
    """The step's name in the API, the webhook and the log."""

    state: DialogueState
    token: str
    """`state`, authenticated. The platform sends it back with the result of the step."""
    sentences: list[str] = dataclasses.field(repr=False)
    router: str
    """The current router, which supplies `settings` and `language`."""
    settings: DialogueSettings
    language: str
    fallback: str
    """The transfer target for a platform that cannot reach the service."""

    @property
    def prompt_text(self) -> str:
        return " ".join(self.sentences)

    @property
    def locale(self) -> str:
        return self.settings.get_locale(self.language)

    @property
    def no_input_timeout_seconds(self) -> int:
        """The time allowed for the caller to start speaking."""
        minimum = EXTENDED_NO_INPUT_TIMEOUT_SECONDS if self.state.is_waiting else 0
        return max(self.settings.wait_seconds, minimum)

    @property
    def end_of_speech_timeout_ms(self) -> int:
        return self.settings.end_ms or DEFAULT_END_OF_SPEECH_TIMEOUT_MS

    @property
    def pause_seconds(self) -> int:
        """The delay before the step's action."""
        return HOLD_PAUSE_SECONDS if self.state.stage == "hold" else 0

    @property
    def queue_timeout_seconds(self) -> int:
        """The maximum time in a queue before a transfer counts as failed."""
        return max(self.settings.hold_seconds - self.state.held_seconds, HOLD_PAUSE_SECONDS)


@dataclass(frozen=True, kw_only=True)
class BaseQuestion(BaseStep):
    """A step that waits for the caller's input."""

    options: tuple[Destination, ...] = ()
    """The destinations that a DTMF digit selects."""

    @property
    def accepts_speech(self) -> bool:
        return self.settings.spoken_answers and not self.state.keys_only

    @property
    def option_digits(self) -> list[str]:
        """The DTMF digit of each of `options`."""
        return [option.key or "" for option in self.options]

    @property
    def valid_digits(self) -> list[str]:
        """The DTMF digits that this step accepts."""
        back_keys = [BACK_KEY] if self.state.parent_routers else []
        return [*self._answer_digits, *back_keys, AGENT_DIGIT]

    @property
    def _answer_digits(self) -> list[str]:
        return self.option_digits


@dataclass(frozen=True, kw_only=True)
class ListenStep(BaseQuestion):
    """Asks an open question. The digits of the DTMF menu work too."""

    kind = "listen"

    extension_keys: tuple[str, ...] = ()
    """The keys that can start an extension. The platform reads on after them, in this step."""
    max_key_count: int = 1
    """The length of the longest extension, or 1 without `extension_keys`."""

    @property
    def accepts_speech(self) -> bool:
        return True

    @property
    def is_closing(self) -> bool:
        """Whether the question is "anything else?", which also takes a yes or a no."""
        return self.state.prompt_variant == "anything_else"

    @property
    def _answer_digits(self) -> list[str]:
        answers = [YES_DIGIT, NO_DIGIT] if self.is_closing else []
        return list(dict.fromkeys([*answers, *self.option_digits, *self.extension_keys]))


class OfferStep(BaseQuestion):
    """Asks the caller to confirm one of `options`, or to continue after its announcement."""

    kind = "offer"

    @property
    def option_digits(self) -> list[str]:
        return [str(number) for number in range(1, len(self.options) + 1)]

    @property
    def _answer_digits(self) -> list[str]:
        choices = [YES_DIGIT, NO_DIGIT] if len(self.options) == 1 else self.option_digits
        return [*choices, NONE_OF_THESE_DIGIT]


class MenuStep(BaseQuestion):
    """Reads the DTMF menu. Speech is off, because noise would barge in."""

    kind = "menu"

    @property
    def accepts_speech(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class CollectStep(BaseQuestion):
    """Asks for a number. Keyed input ends with `FINISH_KEY` or a pause, never at a length."""

    kind = "collect"

    field: CollectField

    @property
    def valid_digits(self) -> list[str]:
        return [*"1234567890", BACK_KEY, FINISH_KEY]

    @property
    def end_of_speech_timeout_ms(self) -> int:
        return max(super().end_of_speech_timeout_ms, NUMBER_PAUSE_MS)


@dataclass(frozen=True, kw_only=True)
class ReadBackStep(BaseQuestion):
    """Asks the caller to confirm a spoken number. Its prompt must not be cached or logged."""

    kind = "collect"

    field: CollectField
    number: str = dataclasses.field(repr=False)

    @property
    def valid_digits(self) -> list[str]:
        return [YES_DIGIT, NO_DIGIT, AGENT_DIGIT]


@dataclass(frozen=True, kw_only=True)
class BaseOutcome(BaseStep):
    """A step that ends the dialogue, unless it is a transfer that fails."""

    destination: Destination | None
    """The selected destination, or None if the caller reached none."""
    fields: dict[str, str] = dataclasses.field(repr=False)
    """The collected numbers, by field name."""


@dataclass(frozen=True, kw_only=True)
class TransferStep(BaseOutcome):
    """Transfers the call to `target`."""

    kind = "transfer"

    target: str


class HangUpStep(BaseOutcome):
    """Ends the call."""

    kind = "hang_up"


class ReturnStep(BaseOutcome):
    """Returns the call to the platform's own flow."""

    kind = "return"


QuestionStep = ListenStep | OfferStep | MenuStep | CollectStep | ReadBackStep
OutcomeStep = TransferStep | HangUpStep | ReturnStep
DialogueStep = QuestionStep | OutcomeStep
