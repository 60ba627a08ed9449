"""One AudioSocket connection: frame parsing and real-time playback."""

import asyncio
import contextlib
import struct
from typing import Self

from callrouter.service.domain.errors import Unsupported
from callrouter.service.streaming.utterance_collector import StreamAudioFormat
from callrouter.service.telephony.channel import ChannelClosed, ChannelInput, MediaChannel

END, UUID, DTMF, AUDIO, ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF

FRAME_SECONDS = 0.02
FRAME_BYTES = 320
LEADING_SILENCE = bytes(10 * FRAME_BYTES)  # before each prompt

_HEADER = struct.Struct(">BH")


async def read_frame(reader: asyncio.StreamReader) -> tuple[int, bytes]:
    """Return the type and payload of the next frame. Raise `ChannelClosed` if `reader` ends."""
    try:
        kind, size = _HEADER.unpack(await reader.readexactly(_HEADER.size))
        return kind, await reader.readexactly(size)
    except (asyncio.IncompleteReadError, OSError):
        raise ChannelClosed from None


class AudioSocketChannel(MediaChannel):
    audio_format = StreamAudioFormat("pcm")
    silent_sample = b"\0\0"

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        super().__init__()
        self._reader, self._writer = reader, writer
        self._playback_buffer = bytearray()

    async def __aenter__(self) -> Self:
        self._playback_task = asyncio.create_task(self._run_playback())
        return await super().__aenter__()

    async def __aexit__(self, *_: object) -> None:
        self._playback_task.cancel()
        try:
            self._send_frame(END, b"")
            # Closing with audio unread would reset the connection, and lose that last frame.
            await asyncio.wait([self._reader_task], timeout=1)
        finally:
            await super().__aexit__()

    async def _read_message(self) -> ChannelInput:
        kind, payload = await read_frame(self._reader)
        if kind in (END, ERROR):
            raise ChannelClosed
        if kind not in (AUDIO, DTMF):
            raise Unsupported(f"Frames of type {kind:#04x} are unsupported. Use AudioSocket().")
        return payload.decode("latin-1") if kind == DTMF else payload

    async def _start_playback(self, speech: bytes) -> None:
        self._playback_buffer[:] = LEADING_SILENCE + speech

    async def _cancel_playback(self) -> None:
        self._playback_buffer.clear()

    async def _run_playback(self) -> None:
        """Send audio or silence in real time.

        Asterisk plays audio on arrival, and closes a socket that is idle for 2 s.
        """
        clock = asyncio.get_running_loop().time
        next_frame_at = clock()
        with contextlib.suppress(OSError):
            while True:
                self._send_frame(
                    AUDIO, bytes(self._playback_buffer[:FRAME_BYTES]).ljust(FRAME_BYTES, b"\0")
                )
                del self._playback_buffer[:FRAME_BYTES]
                if not self._playback_buffer:
                    self._playback_finished.set()
                await self._writer.drain()
                next_frame_at = max(next_frame_at, clock() - 3 * FRAME_SECONDS) + FRAME_SECONDS
                await asyncio.sleep(next_frame_at - clock())

    def _send_frame(self, kind: int, payload: bytes) -> None:
        """Send the frame in one write: Asterisk treats a delay within a frame as an error."""
        if not self._writer.is_closing():
            self._writer.write(_HEADER.pack(kind, len(payload)) + payload)
