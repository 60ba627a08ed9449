"""Endpointing of live audio, using the Silero VAD."""

from collections import deque
from typing import Literal

import numpy as np
import soxr
from numpy.typing import NDArray

from callrouter.asr.dtmf import is_dtmf_tone
from callrouter.asr.levels import compute_gain
from callrouter.asr.recognition import SAMPLE_RATE, Samples
from callrouter.asr.vad import FRAME_MS, SUPPORTED_RATES, VoiceActivityDetector

EndpointEvent = Literal["began", "paused", "resumed", "ended"]

MIN_SPEECH_FRAMES = 3
PADDING_FRAMES = 8
"""Kept on each side of speech, for low-energy onsets and offsets."""
_PREROLL_FRAMES = 16
"""Live audio kept from before the start of speech."""
_SPEECH_DECAY, _NOISE_DECAY = 0.99, 0.5
"""Per-frame decay factors of the tracked peak. The speech peak's half-life is two seconds."""


class AutoGainDetector:
    """A VAD with automatic gain control that tracks speech peaks and decays fast after noise."""

    def __init__(self, rate: int) -> None:
        self._detector = VoiceActivityDetector(rate)
        self.frame_size = self._detector.frame_size
        self._peak = self._speech_peak = 0.0

    def process_frame(self, frame: NDArray[np.float32]) -> int:
        if is_dtmf_tone(frame):
            frame = np.zeros_like(frame)
        self._speech_peak *= _SPEECH_DECAY
        self._peak = max(float(np.abs(frame).max()), self._peak * _NOISE_DECAY, self._speech_peak)
        run_length = self._detector.process_frame(frame * compute_gain(self._peak))
        if run_length >= MIN_SPEECH_FRAMES:
            self._speech_peak = max(self._speech_peak, float(np.abs(frame).max()))
        return run_length


_BACKGROUND_RATIO = 10 ** (-12 / 10)
"""Speech below this fraction of the caller's mean energy may be another talker's."""
_MAX_BACKGROUND_FRAMES = 800 // FRAME_MS
"""The most speech frames in a row, pauses aside, that are so quiet and still the caller's."""


class Endpointer:
    """Endpointing (start- and end-of-speech detection) for one live utterance.

    `append_audio` reports `began`, then alternately `paused` and `resumed`, and `ended` once a
    pause reaches `end_of_speech_timeout_ms` or the utterance `max_seconds`. `ended` always follows
    `paused`, and `get_utterance()` is the same at both, so decoding can start at the pause. Later
    audio is ignored, unless `extend_pause` reopens the utterance.
    """

    def __init__(
        self, rate: int, end_of_speech_timeout_ms: int = 800, max_seconds: float = 60
    ) -> None:
        if rate not in SUPPORTED_RATES:
            raise ValueError(f"Live audio must be at 8000 or 16000 Hz, not {rate}.")
        self.state: EndpointEvent | None = None
        """The latest event."""
        self._rate = rate
        self._end_frames = self._initial_end_frames = end_of_speech_timeout_ms // FRAME_MS
        self._max_frames = int(max_seconds * 1000 / FRAME_MS)
        self._detector = AutoGainDetector(rate)
        self._pending_samples = np.zeros(0, np.float32)
        self._frames: deque[NDArray[np.float32]] = deque()
        self._frames_at_pause = 0
        self._silent_frame_count = self._background_frame_count = 0
        self._recent_energies: deque[float] = deque(maxlen=3)
        self._caller_energy = 0.0
        self._caller_frame_count = self._frames_since_caller = 0

    def append_audio(self, chunk: NDArray[np.float32]) -> list[EndpointEvent]:
        """Process `chunk` (mono, -1 to 1, any length) and return the events that it triggers."""
        events: list[EndpointEvent] = []
        size = self._detector.frame_size
        accepted = chunk[:0] if self.state == "ended" else chunk
        pending = np.concatenate((self._pending_samples, accepted), dtype=np.float32)
        while len(pending) >= size and self.state != "ended":
            self._process_frame(pending[:size].copy())
            pending = pending[size:]
            while event := self._get_next_event():
                self.state = event
                events.append(event)
        self._pending_samples = pending
        return events

    def extend_pause(self, timeout_ms: int) -> None:
        """Take back `ended` if the pause is shorter than `timeout_ms`, for this pause only."""
        end_frames = timeout_ms // FRAME_MS
        if self._silent_frame_count < end_frames and len(self._frames) < self._max_frames:
            self.state, self._end_frames = "paused", end_frames

    def get_utterance(self) -> Samples:
        """Return the audio so far at `SAMPLE_RATE`, with pre-roll and without the final pause."""
        if self.state is None:
            return np.zeros(0, np.float32)
        count = self._frames_at_pause if self.state in ("paused", "ended") else None
        audio = np.concatenate(list(self._frames)[:count])
        samples: Samples = soxr.resample(audio, self._rate, SAMPLE_RATE).clip(-1, 1)
        return samples

    def _process_frame(self, frame: NDArray[np.float32]) -> None:
        run_length = self._detector.process_frame(frame)
        min_run_length = 1 if self.state in ("began", "resumed") else MIN_SPEECH_FRAMES
        is_speech = run_length >= min_run_length
        self._track_level(frame, is_speech)
        if is_speech and self._background_frame_count > _MAX_BACKGROUND_FRAMES:
            self._silent_frame_count = self._frames_since_caller - PADDING_FRAMES
        else:
            self._silent_frame_count = 0 if is_speech else self._silent_frame_count + 1
        self._frames.append(frame)
        if self.state is None and len(self._frames) > _PREROLL_FRAMES:
            self._frames.popleft()

    def _track_level(self, frame: NDArray[np.float32], is_speech: bool) -> None:
        """Update the caller's mean energy, and count the frames since speech near that level."""
        self._recent_energies.append(float(frame @ frame))
        energy = min(self._recent_energies)  # sustained, so that a click has no weight
        self._frames_since_caller += 1
        self._background_frame_count += is_speech
        if is_speech and energy >= _BACKGROUND_RATIO * self._caller_energy:
            self._caller_frame_count += 1
            self._caller_energy += (energy - self._caller_energy) / self._caller_frame_count
            self._background_frame_count = self._frames_since_caller = 0

    def _get_next_event(self) -> EndpointEvent | None:
        full = len(self._frames) >= self._max_frames
        match self.state:
            case None if self._silent_frame_count == 0:
                return "began"
            case "began" | "resumed" if full or self._silent_frame_count >= PADDING_FRAMES:
                background_count = max(self._silent_frame_count - PADDING_FRAMES, 0)
                self._frames_at_pause = len(self._frames) - background_count
                self._end_frames = self._initial_end_frames
                return "paused"
            case "paused" if full or self._silent_frame_count >= self._end_frames:
                return "ended"
            case "paused" if self._silent_frame_count == 0:
                return "resumed"
        return None
