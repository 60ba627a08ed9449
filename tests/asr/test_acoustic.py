"""The ONNX forward pass and activation encoder, compared with Vosk's forward pass."""

import json

import numpy as np
import pytest
import vosk

from callrouter.asr.audio import decode
from callrouter.asr.kaldi.acoustic import activation_encoder
from callrouter.asr.kaldi.acoustic.frame_merging import merge_frames
from callrouter.asr.kaldi.acoustic.layers import Layer, read_layers
from callrouter.asr.kaldi.acoustic.network import AcousticNetwork
from callrouter.asr.kaldi.compiled_model import compile_model
from callrouter.asr.kaldi.fst import UnsupportedModel
from callrouter.asr.kaldi.model_directories import WORD_DECODER_OPTIONS, link_model
from callrouter.asr.kaldi.preprocessing import preprocess_audio
from callrouter.asr.kaldi.recognizer import VoskRecognizer
from callrouter.asr.recognition import RecognizerSpec, Word
from harness.speech import synthesize_speech

SENTENCE = "i would like to open a new account"


def decode_best_path(directory, rate, pcm):
    recognizer = vosk.KaldiRecognizer(vosk.Model(str(directory)), rate)
    recognizer.SetWords(True)
    recognizer.SetMaxAlternatives(1)
    recognizer.AcceptWaveform(pcm)
    return json.loads(recognizer.FinalResult())["alternatives"][0]


def test_activation_encoder_matches_vosk_scores(vosk_model, tmp_path):
    """I-vector estimation differs by design, so it is disabled on both sides."""
    generic = compile_model(vosk_model).generic
    link_model(tmp_path, vosk_model, ["am"], WORD_DECODER_OPTIONS)
    (tmp_path / "graph").symlink_to(generic / "graph")
    (tmp_path / "ivector").mkdir()
    for file in (vosk_model / "ivector").iterdir():
        data = file.read_bytes()
        if file.name == "final.ie":  # a near-zero projection keeps the i-vector at zero
            start, end = data.index(b"<M> ") + 9, data.index(b"<SigmaInv>")
            size = (end - start) // int.from_bytes(data[start - 4 : start], "little")
            empty = data[start : start + 13] + np.full(size // 8 - 1, 1e-9).tobytes()
            empty *= (end - start) // size
            data = data[:start] + empty + data[end:]
        (tmp_path / "ivector" / file.name).write_bytes(data)

    pcm = preprocess_audio(decode(synthesize_speech(SENTENCE, "rms"))).round()
    network = AcousticNetwork(tmp_path)
    actual = decode_best_path(
        generic,
        activation_encoder.RATE,
        activation_encoder.ActivationEncoder(network.last_layer).encode_activations(network(pcm)),
    )
    expected = decode_best_path(tmp_path, 16_000, pcm.astype("<i2").tobytes())
    assert actual["text"] == SENTENCE and actual["result"] == expected["result"]
    assert actual["confidence"] == pytest.approx(expected["confidence"], abs=0.1)


def test_merge_frames_joins_similar_frames_and_restores_their_times():
    first, second = 5 * np.eye(2)
    frames = merge_frames(np.array([first] * 4 + [second] * 2), Layer([], [np.eye(2)]))
    assert frames.boundaries.tolist() == [0, 3, 4, 6]
    assert frames.activations.argmax(axis=1).tolist() == [0, 0, 1]
    words = Word("one", 0, 0.06, 1), Word("two", 0.06, 0.09, 1)
    assert [(w.start, w.end) for w in frames.restore_timestamps(words)] == [(0, 0.12), (0.12, 0.18)]
    assert frames.restore_timestamps(()) == ()


@pytest.mark.parametrize("length", [1, 400, 559, 560, 1000])
def test_network_outputs_frame_for_short_audio(vosk_model, length):
    rows = AcousticNetwork(vosk_model)(np.ones(length, np.float32))
    assert len(rows) == max(0, length - 400) // 480 + 1 and np.isfinite(rows).all()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"<RectifiedLinearComponent>", b"<SigmoidComponent>", "a Sigmoid layer"),
        (b"input=tdnn1.relu", b"input=IfDefined(tdnn1.relu)", "uses IfDefined"),
        (b"input=tdnn1.relu", b"input=Offset(tdnn1.dropout, -1)", "recurrent"),
    ],
)
def test_read_layers_rejects_unsupported_networks(vosk_model, old, new, cause):
    with pytest.raises(UnsupportedModel, match=cause):
        read_layers((vosk_model / "am/final.mdl").read_bytes().replace(old, new))


def test_unsupported_features_fall_back_to_vosk_network(vosk_model, tmp_path, monkeypatch):
    model, language_model = tmp_path / "model", tmp_path / "vocabulary"
    link_model(model, vosk_model)
    with (model / "conf/mfcc.conf").open("a") as settings:
        settings.write("--cepstral-lifter=22\n")
    monkeypatch.setenv("CALLROUTER_CACHE", str(tmp_path / "cache"))
    spec = RecognizerSpec("vosk", str(model))
    language_model.mkdir()
    VoskRecognizer.build_language_model(spec, [["account"]], language_model, {})
    recognition = VoskRecognizer(spec).transcribe_audio(
        decode(synthesize_speech(SENTENCE, "rms")), language_model
    )
    assert (
        compile_model(model).receiver_directory is None
        and recognition.adaptive
        and recognition.phones
    )
    assert [word.text for word in recognition.words[-3:]] == ["a", "new", "account"]
