"""I-vector extraction: the speaker and channel embedding that is input with each frame.

Vosk estimates it online, so the start of an utterance is decoded unadapted. Here it is estimated
once, from the whole utterance. The method is Kaldi's (Dehak et al., 2011).
"""

from pathlib import Path

import numpy as np
from scipy.special import softmax

from callrouter.asr.kaldi.acoustic.files import KaldiReader, read_matrix, read_settings
from callrouter.asr.kaldi.arrays import FloatArray

POSTERIOR_SCALE = 0.4
"""The weight of a frame. Four times Kaldi's, because short utterances need faster adaptation."""
_MAX_COUNT = 200
_FRAME_STRIDE = 3
"""Adjacent frames are highly correlated, so only one in this many is used."""
_MIN_POSTERIOR = 0.025
_CMN_WINDOW, _GLOBAL_FRAMES = 600, 200
"""Frames in the sliding mean, and how many of them the global mean may supply at the start."""


class IvectorExtractor:
    def __init__(self, model: Path) -> None:
        directory = model / "ivector"
        read_settings(directory / "online_cmvn.conf", {})
        splice = read_settings(
            directory / "splice.conf", {"left-context": "4", "right-context": "4"}
        )
        self._context = np.arange(-int(splice["left-context"]), int(splice["right-context"]) + 1)
        self._projection = read_matrix(directory / "final.mat").astype(np.float32)
        sums = read_matrix(directory / "global_cmvn.stats")[0]
        self._global_mean = sums[:-1] / sums[-1]

        mixture = KaldiReader((directory / "final.dubm").read_bytes())
        self._constants = mixture.seek_token("<GCONSTS>").read_array()
        self._linear = mixture.seek_token("<MEANS_INVVARS>").read_array()
        self._quadratic = mixture.seek_token("<INV_VARS>").read_array() / -2

        extractor = KaldiReader((directory / "final.ie").read_bytes())
        means = np.array(
            [extractor.read_array() for _ in range(extractor.seek_token("<M>").read_integer())]
        )
        extractor.seek_token("<SigmaInv>")
        scaled = np.array([extractor.read_array() @ mean for mean in means])
        self._prior = extractor.seek_token("<IvectorOffset>").read_float()
        self._scaled_means = scaled.astype(np.float32)
        self._precision = (means.transpose(0, 2, 1) @ scaled).astype(np.float32)

    def __call__(self, cepstra: FloatArray) -> FloatArray:
        centred = self._project_features(self._subtract_mean(cepstra))
        posteriors = softmax(
            self._constants + centred @ self._linear.T + centred**2 @ self._quadratic.T, axis=1
        )
        posteriors *= posteriors >= posteriors.max(axis=1, keepdims=True).clip(max=_MIN_POSTERIOR)
        weight = min(POSTERIOR_SCALE * _FRAME_STRIDE, _MAX_COUNT / len(posteriors))
        posteriors *= weight / posteriors.sum(axis=1, keepdims=True)
        linear_term = np.tensordot(
            posteriors.T @ self._project_features(cepstra), self._scaled_means
        )
        precision = np.tensordot(posteriors.sum(axis=0), self._precision, 1)
        identity = np.eye(len(linear_term))
        prior = self._prior * identity[0]
        estimate = np.linalg.solve(precision + identity, linear_term + prior) - prior
        return np.asarray(estimate, np.float32)

    def _subtract_mean(self, cepstra: FloatArray) -> FloatArray:
        sums = np.cumsum(cepstra, axis=0, dtype=float)
        sums[_CMN_WINDOW:] -= sums[:-_CMN_WINDOW].copy()
        local_count = np.arange(1, len(cepstra) + 1).clip(max=_CMN_WINDOW)[:, None]
        global_count = (_CMN_WINDOW - local_count).clip(max=_GLOBAL_FRAMES)
        return np.asarray(
            cepstra - (sums + global_count * self._global_mean) / (local_count + global_count),
            np.float32,
        )

    def _project_features(self, cepstra: FloatArray) -> FloatArray:
        times = np.arange(0, len(cepstra), _FRAME_STRIDE)[:, None] + self._context
        spliced = cepstra.take(times, axis=0, mode="clip").reshape(len(times), -1)
        weights, offsets = np.hsplit(self._projection, [spliced.shape[1]])
        return np.asarray(spliced @ weights.T + offsets.sum(axis=1))
