"""One AudioHook session: sequenced JSON messages and full-duplex mu-law audio."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Mapping
from typing import Any, Literal

from fastapi import WebSocket, WebSocketDisconnect
from pydantic import BaseModel, Field, ValidationError
from starlette.websockets import WebSocketState

from callrouter.service.domain.errors import InvalidInput, Unsupported
from callrouter.service.domain.names import Name, SingleLineText
from callrouter.service.telephony.channel import (
    ChannelClosed,
    ChannelInput,
    MediaChannel,
    encode_mulaw,
)
from callrouter.service.telephony.stream import receive_frame

log = logging.getLogger(__name__)

# Genesys buffers audio but limits the rate of messages, so they are as large as it allows.
MAX_MESSAGE_BYTES = 64_000
CLOSE_TIMEOUT_SECONDS = 5
PROBE_CONVERSATION_ID = "00000000-0000-0000-0000-000000000000"
MEDIA_FORMAT = {"type": "audio", "format": "PCMU", "channels": ["external"], "rate": 8000}


class _AudioHookMessage(BaseModel):
    version: Literal["2"]
    id: Name
    type: str
    seq: int
    parameters: dict[str, Any]


class _Participant(BaseModel):
    ani: SingleLineText = ""


class OpenParameters(BaseModel):
    conversation: Name = Field(alias="conversationId")
    participant: _Participant
    media: list[dict[str, Any]]
    variables: dict[str, str] = Field(default={}, alias="inputVariables")

    @property
    def is_probe(self) -> bool:
        """Whether this is the connection test that Genesys runs when an integration is saved."""
        return self.conversation == PROBE_CONVERSATION_ID


class AudioHookSession(MediaChannel):
    def __init__(self, socket: WebSocket) -> None:
        super().__init__()
        self._socket = socket
        self._id = socket.headers.get("audiohook-session-id", "")
        self._server_sequence = self._client_sequence = 0
        self._is_playing = self._is_closed = False

    async def receive_open(self) -> OpenParameters:
        """Return the parameters of the `open` message. Call this before entering the session."""
        message = self._parse_message(await receive_frame(self._socket))
        if message.type != "open":
            raise InvalidInput("A session must begin with `open`.")
        open_parameters = OpenParameters.model_validate(message.parameters)
        if MEDIA_FORMAT not in open_parameters.media and not open_parameters.is_probe:
            raise Unsupported("The caller's channel must be offered as PCMU at 8000 Hz.")
        return open_parameters

    async def send_opened(self, open_parameters: OpenParameters) -> None:
        await self._send_message(
            "opened", media=[MEDIA_FORMAT] if MEDIA_FORMAT in open_parameters.media else []
        )

    async def send_disconnect(self, reason: str, info: str, variables: Mapping[str, str]) -> None:
        """Return control to the flow, with `variables` as its output variables."""
        await self._send_message("disconnect", reason=reason, info=info, outputVariables=variables)

    async def wait_for_close(self) -> None:
        """Read messages until Genesys closes the session, which only it may do, or a timeout."""
        with contextlib.suppress(ChannelClosed, TimeoutError, ValidationError):
            async with asyncio.timeout(CLOSE_TIMEOUT_SECONDS):
                while not self._is_closed:
                    await self._read_message()
        if self._socket.application_state == self._socket.client_state == WebSocketState.CONNECTED:
            await self._socket.close()

    async def _read_message(self) -> ChannelInput | None:
        try:
            frame = await receive_frame(self._socket)
        except WebSocketDisconnect:
            self._is_closed = True
            raise ChannelClosed from None
        if isinstance(frame, bytes):
            return frame
        message = self._parse_message(frame)
        match message.type:
            case "dtmf":
                return str(message.parameters.get("digit", ""))
            case "ping":
                await self._send_message("pong")
            case "playback_started":
                self._is_playing = True
            case "playback_completed" if self._is_playing:  # else for an interrupted prompt
                self._playback_finished.set()
            case "error":
                code = str(message.parameters.get("code"))[:3]
                log.warning("Genesys reported an error.", extra={"fields": {"code": code}})
            case "close":
                await self._send_message("closed")
                self._is_closed = True
                raise ChannelClosed
        return None

    async def _start_playback(self, speech: bytes) -> None:
        self._is_playing, audio = False, encode_mulaw(speech)
        for start in range(0, len(audio), MAX_MESSAGE_BYTES):
            await self._send_frame({"bytes": audio[start : start + MAX_MESSAGE_BYTES]})

    async def _cancel_playback(self) -> None:
        await self._send_message("event", entities=[{"type": "barge_in", "data": {}}])

    def _parse_message(self, frame: bytes | dict[str, Any]) -> _AudioHookMessage:
        message = _AudioHookMessage.model_validate(frame)
        self._id, self._client_sequence = message.id, message.seq
        return message

    async def _send_message(self, type: str, **parameters: object) -> None:
        self._server_sequence += 1
        sequence_numbers = {"seq": self._server_sequence, "clientseq": self._client_sequence}
        envelope = {"version": "2", "id": self._id, "type": type, **sequence_numbers}
        await self._send_frame({"text": json.dumps(envelope | {"parameters": parameters})})

    async def _send_frame(self, frame: Mapping[str, bytes | str]) -> None:
        """Send `frame` unless the socket is closed. The next read reports the closure."""
        try:
            if not self._is_closed:
                await self._socket.send({"type": "websocket.send", **frame})
        except WebSocketDisconnect:
            self._is_closed = True
