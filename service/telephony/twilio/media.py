"""One bidirectional Twilio Media Stream."""

import base64

from fastapi import WebSocket, WebSocketDisconnect
from pydantic import BaseModel, Field

from callrouter.service.telephony.channel import (
    ChannelClosed,
    ChannelInput,
    MediaChannel,
    encode_mulaw,
)
from callrouter.service.telephony.stream import receive_frame


class _Media(BaseModel):
    payload: str


class _Dtmf(BaseModel):
    digit: str


class _Mark(BaseModel):
    name: str


class _MediaStreamMessage(BaseModel):
    event: str
    stream: str = Field(default="", alias="streamSid")
    media: _Media | None = None
    dtmf: _Dtmf | None = None
    mark: _Mark | None = None


class MediaStream(MediaChannel):
    def __init__(self, socket: WebSocket) -> None:
        super().__init__()
        self._socket = socket
        self._id = ""
        self._prompt_count = 0

    async def wait_for_start(self) -> None:
        """Read up to the `start` message, whose `streamSid` is required for playback."""
        for _ in ("connected", "start"):
            if not self._id:
                await self._read_message()

    async def _read_message(self) -> ChannelInput | None:
        try:
            message = _MediaStreamMessage.model_validate(await receive_frame(self._socket))
        except WebSocketDisconnect:
            raise ChannelClosed from None
        self._id = self._id or message.stream
        if message.event == "stop":
            raise ChannelClosed
        if message.mark and message.mark.name == str(self._prompt_count):
            self._playback_finished.set()
        if message.dtmf:
            return message.dtmf.digit
        return base64.b64decode(message.media.payload) if message.media else None

    async def _start_playback(self, speech: bytes) -> None:
        self._prompt_count += 1
        await self._send_event(
            "media", media={"payload": base64.b64encode(encode_mulaw(speech)).decode()}
        )
        await self._send_event("mark", mark={"name": str(self._prompt_count)})

    async def _cancel_playback(self) -> None:
        await self._send_event("clear")

    async def _send_event(self, event: str, **fields: object) -> None:
        await self._socket.send_json({"event": event, "streamSid": self._id, **fields})
