"""Encodes network activations as audio, the only input that Vosk accepts.

Each row becomes a frame with one tone per activation, whose power is the activation's value. The
receiver model's features are a filter bank with a filter on each tone. Its network is one layer
that inverts the filters' overlap and then applies the original last layer.
"""

from pathlib import Path

import numpy as np
from scipy import fft

from callrouter.asr.kaldi.acoustic.features import build_mel_filters
from callrouter.asr.kaldi.acoustic.files import encode_array, encode_integer
from callrouter.asr.kaldi.acoustic.layers import Layer
from callrouter.asr.kaldi.arrays import FloatArray
from callrouter.asr.kaldi.fst import UnsupportedModel

RATE = 1024
"""The sample rate and frame length. At such low frequencies, mel filters are evenly spaced."""
SETTINGS = {"frame-subsampling-factor": 1, "frames-per-chunk": 64}
_MAX_TONES = 256
_MAX_ACTIVATION = 16
"""A loose bound on normalized activations. Added as an offset, as power is non-negative."""
_RMS = 4000
"""The audio's level. Its peaks fit 16 bits, and the rounding error is below 0.001."""


class ActivationEncoder:
    def __init__(self, last_layer: Layer) -> None:
        if not last_layer.weights or len(last_layer.weights[0]) > _MAX_TONES:
            raise UnsupportedModel("its network does not end in a narrow layer")
        self._layer = last_layer
        count = len(last_layer.weights[0])
        filters = build_mel_filters(np.arange(RATE / 2), count, 0, RATE / 2)
        self._tones = filters.argmax(axis=0)
        self._overlap = filters[self._tones]
        self._unit_power = (RATE * _RMS) ** 2 / (2 * count * _MAX_ACTIVATION)
        phases = np.exp(2j * np.pi * np.random.default_rng(0).random(count))
        self._phasors = (np.sqrt(self._unit_power) * phases).astype(np.complex64)

    def encode_activations(self, rows: FloatArray) -> bytes:
        """Return the activations in `rows` as 16-bit PCM at `RATE`."""
        spectra = np.zeros((len(rows), RATE // 2 + 1), np.complex64)
        spectra[:, self._tones] = (
            np.sqrt((rows + _MAX_ACTIVATION).clip(0, 2 * _MAX_ACTIVATION)) * self._phasors
        )
        return bytes(fft.irfft(spectra).round().astype("<i2").data)

    def write_receiver_model(self, directory: Path, model: Path) -> None:
        """Write to `directory` the model that decodes this audio, with the transitions of
        `model`.
        """
        (weights,), count = self._layer.weights, len(self._tones)
        bias = (
            0 if self._layer.bias is None else self._layer.bias
        ) - _MAX_ACTIVATION * weights.sum(axis=0)
        weights = np.linalg.solve(self._overlap, weights) / self._unit_power
        transitions, *_ = (model / "am/final.mdl").read_bytes().partition(b"<Nnet3> ")
        network = (
            f"<Nnet3> \ninput-node name=input dim={count}\n"
            "component-node name=last component=last input=input\n"
            "output-node name=output input=last objective=linear\n\n".encode(),
            *(b"<NumComponents> ", encode_integer(1), b"<ComponentName> last "),
            *(b"<FixedAffineComponent> <LinearParams> ", encode_array(weights.T)),
            *(b"<BiasParams> ", encode_array(bias), b"</FixedAffineComponent> </Nnet3> "),
            *(b"<LeftContext> ", encode_integer(0), b"<RightContext> ", encode_integer(0)),
            *(b"<Priors> ", encode_array(np.zeros(0))),
        )
        features = {
            "sample-frequency": RATE,
            **dict.fromkeys(("frame-length", "frame-shift"), 1000.1),  # Kaldi rounds down
            "window-type": "rectangular",
            "num-mel-bins": count,
            **dict.fromkeys(("low-freq", "dither", "preemphasis-coefficient"), 0),
            **dict.fromkeys(("remove-dc-offset", "use-log-fbank"), "false"),
        }
        for part in "am", "conf":
            (directory / part).mkdir(parents=True)
        (directory / "am/final.mdl").write_bytes(b"".join([transitions, *network]))
        (directory / "conf/fbank.conf").write_text(
            "".join(f"--{k}={v}\n" for k, v in features.items())
        )
