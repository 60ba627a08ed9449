"""Echo suppression for barge-in, from the known outbound prompt.

It compares energy envelopes and not waveforms, so it needs no convergence time and tolerates codecs
that a linear echo canceller cannot model.
"""

from collections import deque

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from callrouter.asr.vad import FRAME_MS

Frame = NDArray[np.float32]

SAMPLE_RATE = 8000
FRAME_SIZE = SAMPLE_RATE * FRAME_MS // 1000
_MAX_DELAY_FRAMES = 1000 // FRAME_MS
_MAX_ECHO_GAIN = 10 ** (-10 / 10)
"""Input above this fraction of the prompt's energy is always the caller's."""
_MARGIN = 10 ** (14 / 10)
"""Covers the spread between the lowest and highest gain of an echo path over all phones."""
_WINDOW_FRAMES = 8
"""The gain is estimated over several phones, because an echo path filters each differently."""
_MIN_WINDOW_ENERGY = 10 ** (-35 / 10)
"""A quieter window of the prompt is a pause, which says nothing about the gain."""
_ONSET_FRAMES = 2
"""Consecutive frames above the echo that open the gate. A click lasts one."""
_LOOKAHEAD_FRAMES, _HANGOVER_FRAMES = 4, 8
"""Passed before and after the caller's speech, for its low-energy onsets and offsets."""
_TELEPHONE_BAND = slice(300 * FRAME_SIZE // SAMPLE_RATE, 3400 * FRAME_SIZE // SAMPLE_RATE)


class EchoSuppressor:
    """A gate that mutes inbound frames which the echo of the current prompt can explain.

    The caller only adds energy, so for each candidate delay the lowest observed ratio of inbound to
    outbound energy bounds the echo's gain. The bounds of wrong delays fall to the noise floor
    within a syllable, as all do on a line without echo. One instance serves one call.
    """

    def __init__(self) -> None:
        self._gains = np.full(_MAX_DELAY_FRAMES, _MAX_ECHO_GAIN)
        self._prompt_energies = np.zeros(0)
        self._frame_index = 0
        self.start_prompt(np.zeros(0, np.float32))

    def start_prompt(self, prompt: NDArray[np.float32]) -> None:
        """Treat the next inbound frame as simultaneous with the start of `prompt`, at 8 kHz."""
        # The delay is estimated again, since buffering shifts it, but the gain carries over.
        gain = self._gains.max()
        recent = self._prompt_energies[: self._frame_index][-_MAX_DELAY_FRAMES:]
        is_in_flight = self._frame_index < len(self._prompt_energies) + _MAX_DELAY_FRAMES // 2
        self._previous_echo = gain * recent.max(initial=0) * is_in_flight
        self._gains = np.full(_MAX_DELAY_FRAMES, gain)
        self._prompt_energies = _compute_energies(
            np.pad(prompt, (0, -len(prompt) % FRAME_SIZE)).reshape(-1, FRAME_SIZE)
        )
        self._frame_index = self._loud_frame_count = self._open_frame_count = 0
        self._outbound = deque([0.0] * (_MAX_DELAY_FRAMES + _WINDOW_FRAMES - 1))
        self._inbound: deque[float] = deque(maxlen=_WINDOW_FRAMES + 1)
        self._muted_frames: deque[Frame] = deque()

    def stop_prompt(self) -> None:
        """Record that the rest of the prompt is not played."""
        self._prompt_energies = self._prompt_energies[: self._frame_index]

    def process_frame(self, frame: Frame) -> Frame:
        """Return the audio that `frame` releases: muted frames are delayed by the lookahead."""
        is_loud = self._exceeds_echo(frame)
        self._loud_frame_count = self._loud_frame_count + 1 if is_loud else 0
        if self._loud_frame_count >= _ONSET_FRAMES:
            self._open_frame_count = _HANGOVER_FRAMES
        self._muted_frames.append(frame)
        if self._open_frame_count:
            self._open_frame_count -= 1
            released = np.concatenate(self._muted_frames)
            self._muted_frames.clear()
            return released
        if len(self._muted_frames) > _LOOKAHEAD_FRAMES:
            return np.zeros_like(self._muted_frames.popleft())
        return frame[:0]

    def _exceeds_echo(self, frame: Frame) -> bool:
        index, self._frame_index = self._frame_index, self._frame_index + 1
        if index >= len(self._prompt_energies) + _MAX_DELAY_FRAMES + _WINDOW_FRAMES:
            return True
        energy = float(_compute_energies(frame))
        self._inbound.append(energy)
        self._outbound.pop()
        self._outbound.appendleft(float(self._prompt_energies[index : index + 1].sum()))
        windows = sliding_window_view(np.array(self._outbound), _WINDOW_FRAMES)  # a row per delay
        totals = windows.sum(axis=1)
        is_active = totals > _MIN_WINDOW_ENERGY
        bounds = _MARGIN * sum(self._inbound) / totals[is_active]
        self._gains[is_active] = np.minimum(self._gains[is_active], bounds)
        # The maximum over four frames allows for frame misalignment and for reverberation.
        echo = (self._gains * windows[:, :4].max(axis=1)).max()
        if index < _MAX_DELAY_FRAMES:
            echo = max(echo, self._previous_echo)
        return bool(energy > echo)


def _compute_energies(frames: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return the mean square of each frame within the telephone band."""
    spectra = np.fft.rfft(frames)[..., _TELEPHONE_BAND]
    return np.asarray(2 * np.square(np.abs(spectra)).sum(axis=-1) / FRAME_SIZE**2, np.float64)
