"""Parses stream parameters from the query string and each platform's start message."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from callrouter.service.domain.attributes import read_attributes
from callrouter.service.domain.errors import InvalidInput, Unsupported
from callrouter.service.domain.names import Name, SingleLineText
from callrouter.service.streaming.utterance_collector import SampleEncoding, StreamAudioFormat
from callrouter.service.web.routing import parse_json

Dialect = Literal["plain", "audio_fork", "jambonz_listen", "jambonz_recognizer"]

SUBPROTOCOLS: dict[str, Dialect] = {
    "audio.drachtio.org": "audio_fork",
    "audio.jambonz.org": "jambonz_listen",
}

_ALIASES = {
    "rate": ("sampleRate", "sampleRateHz", "sample_rate"),
    "reference": ("callSid", "call_sid", "uuid"),
    "caller": ("from",),
}


class StreamStartMessage(BaseModel):
    encoding: SampleEncoding = "pcm"
    rate: int = Field(default=8000, ge=8000, le=48_000)
    channels: int = Field(default=1, ge=1, le=2)
    reference: Name | None = None
    caller: SingleLineText | None = None
    attributes: dict[str, str] = {}
    test: bool = False
    end_ms: int | None = Field(default=None, ge=300, le=5000)
    wait_seconds: float = Field(default=10, gt=0, le=60)

    @property
    def audio_format(self) -> StreamAudioFormat:
        return StreamAudioFormat(self.encoding, self.rate, self.channels)


def parse_text_frame(text: str) -> dict[str, Any]:
    """Return the JSON object in `text`, or an empty dict: FreeSWITCH's metadata is free-form."""
    try:
        fields = parse_json(text.encode())
    except InvalidInput:
        return {}
    return fields if isinstance(fields, dict) else {}


def is_stop_message(fields: Mapping[str, Any]) -> bool:
    return "stop" in (fields.get("event"), fields.get("type"))


def parse_start_message(query: Mapping[str, str], frame: Mapping[str, Any]) -> StreamStartMessage:
    """Return the stream parameters merged from `query` and `frame`.

    `frame` takes precedence, except that a `reference` in `query` overrides the platform's call id.
    """
    options = frame.get("options")  # jambonz's call metadata for a recognizer
    platform_fields = {**options, **frame} if isinstance(options, dict) else frame
    normalized = {
        name: platform_fields[alias]
        for name in _ALIASES
        for alias in _ALIASES[name]
        if alias in platform_fields
    }
    if "reference" in query:
        normalized.pop("reference", None)
    if frame.get("mixType") == "stereo":
        normalized["channels"] = 2
    if "content-type" in frame:
        l16_match = re.fullmatch(r"audio/l16; ?rate=(\d{1,6})", str(frame["content-type"]).lower())
        if not l16_match:
            raise Unsupported("The opening frame's content-type must be audio/l16;rate=RATE.")
        normalized |= {"encoding": "pcm", "rate": l16_match[1]}
    fields = {**query, **normalized, **frame}
    if fields.get("encoding") == "LINEAR16":
        fields["encoding"] = "pcm"
    fields["attributes"] = read_attributes(fields, frame.get("attributes"))
    return StreamStartMessage.model_validate(fields)


def detect_dialect(frame: Mapping[str, Any], subprotocol_dialect: Dialect) -> Dialect:
    """Return the dialect that the first `frame` identifies, or else `subprotocol_dialect`."""
    if frame.get("type") == "start" and "sampleRateHz" in frame:
        return "jambonz_recognizer"
    return "jambonz_listen" if "mixType" in frame else subprotocol_dialect
