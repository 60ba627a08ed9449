"""Whisper's neural network: CTranslate2 encodes the audio, and ONNX Runtime steps the decoder."""

import json
from pathlib import Path

import ctranslate2
import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import rfft

from callrouter.asr.recognition import SAMPLE_RATE, Samples

Matrix = NDArray[np.float32]

FRAME_SECONDS = 0.02
"""The encoder's time step."""

_FFT_SIZE = 400
_HOP = 160
_SILENCE_SECONDS = 2.0
"""Encoded after the speech, in place of padding to the full window that Whisper learned on."""
_MIN_WINDOW_SECONDS = 4.0
_FULL_WINDOW_SECONDS = 30
_PADDING_STRIDE = 8


class WhisperNetwork:
    def __init__(self, directory: Path) -> None:
        self._encoder = ctranslate2.models.Whisper(
            str(directory), compute_type="int8", intra_threads=1
        )
        self.is_multilingual: bool = self._encoder.is_multilingual
        self.suppressed_tokens: list[int] = json.loads((directory / "config.json").read_bytes())[
            "suppress_ids"
        ]
        self._filters = _build_mel_filters(self._encoder.n_mels)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every shape that it meets
        # the arena grows in large steps and never shrinks
        options.enable_cpu_mem_arena = False
        self._memory, self._step = (
            onnxruntime.InferenceSession(directory / name, options, ["CPUExecutionProvider"])
            for name in ("memory.onnx", "step.onnx")
        )
        self._encoded_silence = self._encode_window(np.zeros(0, np.float32), _FULL_WINDOW_SECONDS)

    def encode_audio(self, samples: Samples) -> "DecoderState":
        """Encode `samples` (up to 25 s) and return a decoder state for them.

        The decoder makes errors and repeats itself on a short window, so the rest of the window is
        padded with subsampled, precomputed silence frames.
        """
        seconds = max(len(samples) / SAMPLE_RATE + _SILENCE_SECONDS, _MIN_WINDOW_SECONDS)
        encoded_audio = self._encode_window(samples, seconds)
        padding = self._encoded_silence[: len(encoded_audio) : -_PADDING_STRIDE]
        return DecoderState(
            self._step, self._memory.run(None, {"encoded": np.vstack((encoded_audio, padding))})
        )

    def _encode_window(self, samples: Samples, seconds: float) -> Matrix:
        window = np.pad(samples, (0, int(seconds * SAMPLE_RATE) - len(samples)))
        features = ctranslate2.StorageView.from_array(self._compute_log_mel(window)[None])
        encoded: Matrix = np.array(self._encoder.encode(features))[0]
        return encoded

    def _compute_log_mel(self, samples: Samples) -> Matrix:
        padded = np.pad(samples, _FFT_SIZE // 2, mode="reflect")
        frames = sliding_window_view(padded, _FFT_SIZE)[::_HOP][:-1]
        power = np.abs(rfft(frames * np.hanning(_FFT_SIZE + 1)[:-1].astype(np.float32))) ** 2
        level = np.log10(np.maximum(self._filters @ power.T, 1e-10))
        return np.ascontiguousarray((np.maximum(level, level.max() - 8) + 4) / 4, np.float32)


class DecoderState:
    """The decoder's state for one window: a tree of tokens, numbered in the order added."""

    def __init__(self, step: onnxruntime.InferenceSession, audio: list[Matrix]) -> None:
        self._step = step
        self._cache_names = [
            f"{kind}{layer}" for layer in range(len(audio) // 2) for kind in ("keys", "values")
        ]
        self._inputs: dict[str, NDArray[np.generic]] = {}
        for name, audio_cache in zip(self._cache_names, audio, strict=True):
            self._inputs[f"audio_{name}"] = audio_cache
            self._inputs[name] = (
                audio_cache[:, :0] if name.startswith("keys") else audio_cache[:, :, :0]
            )
        self.size = 0

    def add_tokens(self, tokens: list[int], paths: list[tuple[int, ...]]) -> tuple[Matrix, Matrix]:
        """Add `tokens`; `paths` gives the indices of each token's ancestors and itself.

        Returns each token's next-token log-probabilities and its attention over the frames.
        """
        self.size += len(tokens)
        mask = np.full((len(tokens), self.size), -np.inf, np.float32)
        for row, path in zip(mask, paths, strict=True):
            row[list(path)] = 0
        positions = np.array([len(path) - 1 for path in paths], np.int64)
        new = {"tokens": np.array(tokens, np.int64), "positions": positions, "mask": mask}
        *cache, scores, attention = self._step.run(None, self._inputs | new)
        self._inputs.update(zip(self._cache_names, cache, strict=True))
        return scores, attention


def _build_mel_filters(count: int) -> Matrix:
    """Triangles of equal area on Slaney's scale: linear to 1 kHz, which is mel 15, then log."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / step, count + 2)
    frequencies_hz = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    bins = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
    triangles = [
        np.interp(bins, corners, [0, 2 / (corners[2] - corners[0]), 0])
        for corners in sliding_window_view(frequencies_hz, 3)
    ]
    return np.array(triangles, np.float32)
