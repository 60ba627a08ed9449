"""Router settings that only one telephony platform reads."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from callrouter.service.domain.names import Name


class TwilioSettings(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    twilio_voice: Name | None = None
    """One of Twilio's voices, such as Polly.Joanna."""
    twilio_hearing: Literal["stream", "duplex", "transcript"] = "stream"
    """Whether this service transcribes the call, also plays prompts, or takes Twilio's text."""
    twilio_caller_id: str | None = Field(default=None, pattern=r"^\+[1-9]\d{6,14}$")
    """Shown to agents when the caller has no number. By default the number that was called."""


class VoiceXmlSettings(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    voicexml_transfer: Literal["bridge", "consultation", "blind"] = "bridge"
    """How a VoiceXML platform transfers. After a blind transfer it cannot try another target."""
