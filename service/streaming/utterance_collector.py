"""Endpointing of one live utterance, with speculative recognition during pauses."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, Self, TypeVar

import numpy as np
import soxr
from numpy.typing import NDArray

from callrouter.asr.codecs import build_g711_table
from callrouter.asr.echo import EchoSuppressor
from callrouter.asr.endpointing import Endpointer, EndpointEvent
from callrouter.asr.recognition import SAMPLE_RATE, Samples
from callrouter.service.domain import limits
from callrouter.service.domain.errors import Overloaded
from callrouter.service.streaming.completeness import Completeness
from callrouter.service.streaming.limiter import StreamLimiter

SampleEncoding = Literal["pcm", "mulaw", "alaw"]

VAD_FRAME_SECONDS = 0.032
VAD_BATCH_SIZE = 16  # frames per batch, so that a bulk upload cannot starve live streams
MAX_EMPTY_PAUSES = 4  # after these, a line with only noise gets an answer
ASSESSMENT_TIMEOUT_SECONDS = 5

T = TypeVar("T")


@dataclass(frozen=True)
class StreamAudioFormat:
    """The format of headerless live audio. `pcm` is 16-bit little-endian."""

    encoding: SampleEncoding = "pcm"
    rate: int = 8000
    channels: int = 1

    @property
    def frame_bytes(self) -> int:
        sample_bytes = 2 if self.encoding == "pcm" else 1
        return round(self.rate * VAD_FRAME_SECONDS) * self.channels * sample_bytes

    def decode_samples(self, data: bytes) -> NDArray[np.float32]:
        """Return the first channel of `data`, which carries the caller, as float samples."""
        if self.encoding == "pcm":
            return np.asarray(np.frombuffer(data, "<i2")[:: self.channels] / 32768, np.float32)
        return build_g711_table(self.encoding)[np.frombuffer(data, np.uint8)[:: self.channels]]


class UtteranceCollector(Generic[T]):
    """Buffers live audio up to the endpoint and passes the utterance to `recognize`.

    `recognize` may be started and cancelled several times, so it must have no side effects. It
    receives an empty string if there was no speech. At each pause, `assess` gives the completeness
    of its result, which selects the end-of-speech timeout from `timeouts_ms`.
    """

    def __init__(
        self,
        limiter: StreamLimiter,
        audio_format: StreamAudioFormat,
        recognize: Callable[[Samples | str], Coroutine[Any, Any, T]],
        assess: Callable[[T], Completeness],
        timeouts_ms: Mapping[Completeness, int],
        no_input_timeout_seconds: float,
        echo_suppressor: EchoSuppressor | None = None,
    ) -> None:
        self.processed_seconds = 0.0
        """The duration of the audio processed so far."""
        self.no_input_timeout_seconds = no_input_timeout_seconds
        """The offset in the audio by which speech must start."""
        self.ended_at: float | None = None
        """The `time.perf_counter` value at which the endpoint was detected."""
        self._assess = assess
        self._timeouts_ms = timeouts_ms
        self._empty_pause_count = 0
        self._echo_suppressor = echo_suppressor
        self._limiter = limiter
        self._audio_format = audio_format
        self._recognize = recognize
        rate = audio_format.rate if audio_format.rate == 8000 else SAMPLE_RATE
        self._resampler = (
            None if rate == audio_format.rate else soxr.ResampleStream(audio_format.rate, rate, 1)
        )
        self._rate = rate
        self._buffer = bytearray()
        self._speculative_task: asyncio.Task[T] | None = None
        # Each pause decodes all preceding speech again. The budget prevents quadratic cost.
        self._speculative_sample_budget = limits.MAX_AUDIO_SECONDS * SAMPLE_RATE

    @property
    def has_speech_started(self) -> bool:
        return self.processed_seconds > 0 and self._endpointer.state is not None

    @property
    def is_paused(self) -> bool:
        return self.has_speech_started and self._endpointer.state == "paused"

    @property
    def is_done(self) -> bool:
        if self.has_speech_started:
            return self._endpointer.state == "ended"
        return self.processed_seconds >= self.no_input_timeout_seconds

    async def append_audio(self, data: bytes) -> None:
        """Process `data`, a chunk of any size. Audio after the endpoint is ignored."""
        if not self.processed_seconds:  # in a thread, since it may load a VAD model
            timeout_ms = min(self._timeouts_ms.values())
            self._endpointer: Endpointer = await asyncio.to_thread(
                Endpointer, self._rate, timeout_ms, limits.MAX_AUDIO_SECONDS
            )
        self._buffer += data
        while not self.is_done and len(self._buffer) >= self._audio_format.frame_bytes:
            events = await self._limiter.run_vad(self._process_frames)
            if "began" in events or "resumed" in events:
                self._cancel_speculative_task()
            if "paused" in events and events[-1] != "resumed":
                self._start_speculative_task()
            if "ended" in events:
                self.ended_at = time.perf_counter()
                await self._extend_pause()

    async def get_result(self) -> T:
        """Return the result of `recognize` for the audio so far, even before the endpoint."""
        if self._speculative_task:
            try:
                return await self._speculative_task
            except Overloaded:
                pass  # retry below: the queue may have capacity by now
        return await self._recognize(self.get_utterance() if self.has_speech_started else "")

    def get_utterance(self) -> Samples:
        """Return the speech so far. Call this only once `has_speech_started`."""
        return self._endpointer.get_utterance()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cancel_speculative_task()

    def _process_frames(self) -> list[EndpointEvent]:
        events: list[EndpointEvent] = []
        frame_bytes = self._audio_format.frame_bytes
        for _ in range(min(len(self._buffer) // frame_bytes, VAD_BATCH_SIZE)):
            if not self.is_done:
                samples = self._audio_format.decode_samples(bytes(self._buffer[:frame_bytes]))
                del self._buffer[:frame_bytes]
                if self._resampler:
                    samples = self._resampler.resample_chunk(samples)
                if self._echo_suppressor:
                    samples = self._echo_suppressor.process_frame(samples)
                events += self._endpointer.append_audio(samples)
                self.processed_seconds += VAD_FRAME_SECONDS
        return events

    async def _extend_pause(self) -> None:
        """Wait longer than the shortest timeout, unless the utterance is complete."""
        completeness = await self._assess_utterance()
        is_empty = completeness in ("empty", "introduction")
        if is_empty and self._empty_pause_count >= MAX_EMPTY_PAUSES:
            completeness = "uncertain"
        self._endpointer.extend_pause(self._timeouts_ms[completeness])
        if not self.is_done:
            self.ended_at = None
            self._empty_pause_count += is_empty

    async def _assess_utterance(self) -> Completeness:
        if task := self._speculative_task:
            await asyncio.wait([task], timeout=ASSESSMENT_TIMEOUT_SECONDS)
            if task.done() and not task.exception():
                return self._assess(task.result())
        return "uncertain"

    def _start_speculative_task(self) -> None:
        if self._speculative_sample_budget > 0:
            samples = self.get_utterance()
            self._speculative_sample_budget -= len(samples)
            self._speculative_task = asyncio.create_task(self._recognize(samples))

    def _cancel_speculative_task(self) -> None:
        if (
            self._speculative_task
            and not self._speculative_task.cancel()
            and not self._speculative_task.cancelled()
        ):
            self._speculative_task.exception()  # retrieve it, or asyncio logs it
        self._speculative_task = None
