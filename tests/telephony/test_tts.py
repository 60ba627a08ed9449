"""Text-to-speech voice selection and synthesis."""

import asyncio

import numpy as np
import pytest

from callrouter.service.domain.errors import Unavailable
from callrouter.service.streaming.utterance_collector import StreamAudioFormat
from callrouter.service.telephony import tts
from callrouter.service.telephony.channel import encode_mulaw


@pytest.fixture
def voices_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLROUTER_CACHE", str(tmp_path))
    (tmp_path / "voices").mkdir()
    return tmp_path / "voices"


def test_select_voice_prefers_installed_model_for_locale(voices_directory):
    for name in ("en_GB-cori-high", "en_US-john-medium", "fr_FR-siwis-low"):
        (voices_directory / f"{name}.onnx").touch()
    assert tts.select_voice(None, "en-US").stem == "en_US-john-medium"
    assert tts.select_voice(None, "en-AU").stem == "en_GB-cori-high"
    assert tts.select_voice(None, "fr").stem == "fr_FR-siwis-low"
    assert tts.select_voice("say {language}", "fr-CA") == "say fr"
    with pytest.raises(Unavailable, match="siwis"):
        asyncio.run(tts.synthesize_speech(None, "fr", ["Bonjour."]))


@pytest.mark.parametrize("locale", ["en-US", "es-ES", "fr-FR", "de-DE"])
def test_tts_supports_each_language_without_model(voices_directory, locale):
    speech = asyncio.run(tts.synthesize_speech(None, locale, ["-v 1, 2, 3."]))
    samples = StreamAudioFormat("pcm").decode_samples(speech)
    assert 1 < tts.get_duration_seconds(speech) < 5 and samples.std() > 0.02
    error = np.abs(StreamAudioFormat("mulaw").decode_samples(encode_mulaw(speech)) - samples)
    assert (error <= np.abs(samples) / 16 + 0.001).all()
