"""TDNN forward pass over a whole utterance."""

from pathlib import Path

import numpy as np

from callrouter.asr.kaldi.acoustic.features import MfccExtractor
from callrouter.asr.kaldi.acoustic.files import KaldiReader, read_settings
from callrouter.asr.kaldi.acoustic.ivector import IvectorExtractor
from callrouter.asr.kaldi.acoustic.layers import INPUTS, Layer, Term, read_layers
from callrouter.asr.kaldi.acoustic.onnx_export import export_network, find_required_frames
from callrouter.asr.kaldi.arrays import FloatArray
from callrouter.asr.kaldi.fst import UnsupportedModel
from callrouter.asr.recognition import Samples

SUBSAMPLING = 3
"""Feature frames per decoder frame."""


class AcousticNetwork:
    def __init__(self, model: Path) -> None:
        data = (model / "am/final.mdl").read_bytes()
        _check_chain_model(model, data)
        self._mfcc_extractor = MfccExtractor(model)
        self._ivector_extractor = IvectorExtractor(model)
        layers = read_layers(data)
        self.last_layer = layers.pop(_get_single_input(layers.pop("output")))
        """Evaluated by the decoders, because its input is a tenth the size of its output."""
        output = _get_single_input(self.last_layer)
        self._required_frames = find_required_frames(layers, output, SUBSAMPLING)
        # 32-bit floats: without VNNI, 8 bits save under a tenth of the time and add 5% of error.
        self._session = export_network(layers, self._required_frames, output).create_session()

    def __call__(self, pcm: Samples) -> FloatArray:
        """Return the last layer's input for `pcm`, one row per 30 ms."""
        cepstra = self._mfcc_extractor(pcm)
        last = (len(cepstra) - 1) // SUBSAMPLING * SUBSAMPLING
        input_frames, ivector_frames = (
            range(first, last + right_context + 1, step)
            for first, right_context, step in map(self._required_frames.__getitem__, INPUTS)
        )
        inputs = {
            "input": cepstra.take(input_frames, axis=0, mode="clip"),
            "ivector": np.tile(self._ivector_extractor(cepstra), (len(ivector_frames), 1)),
        }
        return np.asarray(self._session.run(None, inputs)[0])


def _get_single_input(layer: Layer) -> str:
    name = layer.blocks[0][0].layer
    if layer.blocks != [[Term(name)]]:
        raise UnsupportedModel("its network does not end in a single layer")
    return name


def _check_chain_model(model: Path, data: bytes) -> None:
    settings = read_settings(model / "conf/model.conf")
    if (
        settings.get("frame-subsampling-factor") != str(SUBSAMPLING)
        or any((model / name).exists() for name in ("am/global_cmvn.stats", "conf/pitch.conf"))
        or len(KaldiReader(data).seek_token("</Nnet3>").seek_token("<Priors>").read_array())
    ):
        raise UnsupportedModel("it is not a plain chain model")
