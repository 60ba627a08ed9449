"""The inputs with which a platform answers a step."""

from dataclasses import dataclass

from callrouter.service.dialogue.events import DtmfInput, NoInput
from callrouter.service.pipeline.pipeline import CallerInput


@dataclass(frozen=True)
class SpeechInput:
    """The caller's audio, or the platform's transcript of it."""

    content: CallerInput
    terminator: str = ""
    """The DTMF digit that ended the recording. It replaces the speech if the step accepts it."""


@dataclass(frozen=True)
class StreamEnded:
    """A media stream has processed the step, and has saved its result unless it was lost."""


CallerAnswer = SpeechInput | DtmfInput | NoInput
"""After a transfer step, any of these means that the transfer failed."""
TurnInput = CallerAnswer | StreamEnded


def build_answer(speech: CallerInput, digits: str = "") -> CallerAnswer:
    """Return the input for a request's `speech` and DTMF `digits`, each of which may be ""."""
    if not isinstance(speech, str) or speech:
        return SpeechInput(speech, digits)
    return DtmfInput(digits) if digits else NoInput()
