"""What input during a prompt means, by how much of the prompt the caller has heard."""

from dataclasses import dataclass
from typing import Self

from callrouter.service.dialogue import events
from callrouter.service.dialogue.steps import (
    AGENT_DIGIT,
    DialogueStep,
    ListenStep,
    MenuStep,
    OfferStep,
    QuestionStep,
)
from callrouter.service.dialogue_manager.turn_recognition import TurnRecognition

MAX_BACKCHANNEL_WORDS = 3
DTMF_DEBOUNCE_SECONDS = 0.5
CONTINUATION_SECONDS = 1.5
"""Speech that starts this early in an open question was not a response to it."""


@dataclass(frozen=True)
class PromptTiming:
    """The playback positions from which each kind of input counts as an answer to `step`."""

    step: QuestionStep
    naming_seconds: tuple[float, ...] = ()
    """The middle of each option's name. Empty if the caller already knows the options."""

    @classmethod
    def from_step(
        cls, step: QuestionStep, duration_seconds: float, previous_step: DialogueStep | None
    ) -> Self:
        """Estimate the positions from those of the names in the text, at a constant speech rate."""
        is_repeated = isinstance(previous_step, OfferStep) and previous_step.options == step.options
        if not isinstance(step, OfferStep) or is_repeated:
            return cls(step)
        text, end, midpoints = step.prompt_text, 0, []
        for option in step.options:
            end = max(text.find(option.spoken_prompt, end), end) + len(option.spoken_prompt)
            midpoints.append(min((end - len(option.spoken_prompt) / 2) / len(text), 1))
        return cls(step, tuple(duration_seconds * midpoint for midpoint in midpoints))

    def accepts_digit(self, digit: str, previous_digit: str, seconds: float) -> bool:
        """Return whether `digit`, received `seconds` into the prompt, answers it.

        A repeat of `previous_digit`, which ended the previous turn, may be the same key press.
        """
        step = self.step
        if digit == AGENT_DIGIT or not isinstance(step, ListenStep | OfferStep | MenuStep):
            return True
        if digit == previous_digit and seconds < DTMF_DEBOUNCE_SECONDS:
            return False
        index = step.option_digits.index(digit) if digit in step.option_digits else -1
        return not self._precedes_option(index, seconds)

    def is_premature(self, event: events.DialogueEvent, seconds: float) -> bool:
        """Return whether speech that began at `seconds` answers an option not yet named."""
        match event:
            case events.OptionSelected(index):
                return self._precedes_option(index, seconds)
            case events.RoutingRequest(rejects_options=False):
                return self._precedes_option(0, seconds)
            case events.AgentRequest() | events.RepeatRequest() | events.WaitRequest():
                return False
            case _:
                return self._precedes_option(-1, seconds)

    def is_continuation(self, recognition: TurnRecognition, seconds: float) -> bool:
        """Return whether speech that began at `seconds` continues the previous turn's request."""
        is_early = self._precedes_option(0, seconds) or (
            isinstance(self.step, ListenStep) and seconds < CONTINUATION_SECONDS
        )
        # The rest of a sentence can look like an answer: "can you send me a new one".
        return (
            is_early
            and recognition.event != events.AgentRequest()
            and (
                isinstance(recognition.event, events.NoMatch | events.RoutingRequest)
                or len(recognition.transcript.split()) > MAX_BACKCHANNEL_WORDS
            )
        )

    def _precedes_option(self, index: int, seconds: float) -> bool:
        return index < len(self.naming_seconds) > 0 and seconds < self.naming_seconds[index]
