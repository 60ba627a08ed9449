"""Platform-independent media channel: audio and DTMF input, prompt playback and barge-in."""

import asyncio
import contextlib
import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Self

import numpy as np

from callrouter.asr.codecs import build_g711_table
from callrouter.service.dialogue.steps import AGENT_DIGIT
from callrouter.service.streaming.utterance_collector import StreamAudioFormat
from callrouter.service.telephony import tts

RECEIVE_TIMEOUT_SECONDS = 0.5  # with silence suppression, no audio arrives between words
MAX_QUEUED_FRAMES = 50
PLAYBACK_GRACE_SECONDS = 3  # allowed playback time beyond the prompt's duration

ChannelInput = bytes | str
"""Audio bytes or a DTMF digit."""


class ChannelClosed(Exception):
    """The platform has ended the stream."""


def encode_mulaw(speech: bytes) -> bytes:
    """Return the 16-bit PCM `speech` quantized to the nearest G.711 mu-law levels."""
    codes = np.argsort(build_g711_table("mulaw")).astype(np.uint8)
    levels = build_g711_table("mulaw")[codes]
    nearest = np.searchsorted(
        (levels[1:] + levels[:-1]) / 2, StreamAudioFormat("pcm").decode_samples(speech)
    )
    return bytes(codes[nearest].tobytes())


class MediaChannel(ABC):
    """Reads in a background task, so that protocol messages are answered during recognition."""

    audio_format = StreamAudioFormat("mulaw")
    silent_sample = b"\xff"
    """One silent sample in `audio_format`."""

    def __init__(self) -> None:
        self._input_queue: asyncio.Queue[ChannelInput | Exception] = asyncio.Queue(
            MAX_QUEUED_FRAMES
        )
        self._is_collecting = False
        self._is_interruptible = False
        self._playback_finished = asyncio.Event()
        """Set by the subclass when playback of the latest prompt completes."""
        self._prompt_started_at = 0.0
        self._received_sample_count = 0

    @property
    def playback_seconds(self) -> float:
        """The playback position of the current prompt. Infinite once it has been played."""
        if self._playback_finished.is_set():
            return math.inf
        # Either clock can lag: audio under silence suppression, and real time after a burst.
        audio_seconds = self._received_sample_count / tts.TTS_SAMPLE_RATE
        return max(audio_seconds, time.monotonic() - self._prompt_started_at)

    @abstractmethod
    async def _read_message(self) -> ChannelInput | None:
        """Return the next input, or None for a control message.

        Raise `ChannelClosed` at the end.
        """

    @abstractmethod
    async def _start_playback(self, speech: bytes) -> None:
        """Start playing `speech`, in the format of `tts.synthesize_speech`."""

    @abstractmethod
    async def _cancel_playback(self) -> None: ...

    async def __aenter__(self) -> Self:
        self._reader_task = asyncio.create_task(self._run_reader())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._reader_task.cancel()
        await asyncio.wait([self._reader_task])

    @contextlib.asynccontextmanager
    async def collect_input(self, prompt: bytes) -> AsyncIterator[None]:
        """Play `prompt` and accept input within the context.

        Earlier input is discarded, except for the agent digit.
        """
        self._set_collecting(True)
        self._is_interruptible = bool(prompt)
        self._prompt_started_at, self._received_sample_count = time.monotonic(), 0
        try:
            if prompt:
                self._playback_finished.clear()
                await self._start_playback(prompt)
            else:
                self._playback_finished.set()
            yield
            await self.stop_playback()
        finally:
            self._set_collecting(False)

    async def receive_input(self) -> ChannelInput:
        """Return the next input, or silent audio after `RECEIVE_TIMEOUT_SECONDS` without any."""
        try:
            async with asyncio.timeout(RECEIVE_TIMEOUT_SECONDS):
                received = await self._input_queue.get()
        except TimeoutError:
            return self.silent_sample * int(RECEIVE_TIMEOUT_SECONDS * tts.TTS_SAMPLE_RATE)
        if isinstance(received, Exception):
            raise received
        if isinstance(received, bytes):
            self._received_sample_count += len(received) // len(self.silent_sample)
        return received

    async def stop_playback(self) -> None:
        """Stop the current prompt if it is interruptible (barge-in)."""
        if self._is_interruptible:
            self._is_interruptible = False
            await self._cancel_playback()

    async def play_to_completion(self, speech: bytes) -> None:
        """Play `speech` without barge-in, and wait until playback completes or times out."""
        if speech and not self._reader_task.done():
            self._playback_finished.clear()
            await self._start_playback(speech)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(
                    self._playback_finished.wait(),
                    tts.get_duration_seconds(speech) + PLAYBACK_GRACE_SECONDS,
                )

    def _set_collecting(self, is_collecting: bool) -> None:
        self._is_collecting = is_collecting
        stale = [self._input_queue.get_nowait() for _ in range(self._input_queue.qsize())]
        for received in dict.fromkeys(stale):
            if received == AGENT_DIGIT or isinstance(received, Exception):
                self._input_queue.put_nowait(received)

    async def _run_reader(self) -> None:
        try:
            while True:
                received = await self._read_message()
                is_early_agent_request = received == AGENT_DIGIT and self._input_queue.empty()
                if received and (self._is_collecting or is_early_agent_request):
                    await self._input_queue.put(received)
        except Exception as error:
            self._playback_finished.set()
            await self._input_queue.put(error)
