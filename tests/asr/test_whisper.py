import os
import subprocess
import sys
from itertools import pairwise

import ctranslate2
import numpy as np
import pytest

from callrouter.asr.audio import decode
from callrouter.asr.models import ModelError, find_whisper_model, list_cached_models
from callrouter.asr.text_normalization import normalize_text
from callrouter.asr.whisper.bias import BiasingModel
from callrouter.asr.whisper.network import DecoderState
from callrouter.asr.whisper.recognizer import WhisperRecognizer
from harness.speech import synthesize_speech

RATE = 16_000


@pytest.fixture(scope="module")
def spec():
    return find_whisper_model(None)


@pytest.fixture(scope="module")
def recognizer(spec):
    return WhisperRecognizer(spec)


@pytest.fixture(scope="module")
def language_model(spec, tmp_path_factory):
    directory = tmp_path_factory.mktemp("vocabulary")
    templates = ["where is my {} card", "i lost my {} card", "can i top up my {} card"]
    kinds = ["virtual", "debit", "credit", "travel", "business", "second", "new", "old"]
    sentences = [frame.format(kind).split() for frame in templates for kind in kinds]
    WhisperRecognizer.build_language_model(spec, [*sentences, []], directory, {})
    return directory


def synthesize_samples(text, voice="rms"):
    return decode(synthesize_speech(text, voice))


def get_transcript(recognition):
    return " ".join(word.text for word in recognition.words)


@pytest.mark.parametrize(
    "text",
    [
        "Yes.",
        "I paid $20 on the 3rd of March.",
        "My number is four eight two one.",
        "I lost my card. I lost my card.",
    ],
)
def test_whisper_returns_normalized_words_with_times_and_posteriors(recognizer, text):
    samples = synthesize_samples(text)
    words = recognizer.transcribe_audio(samples).words
    assert [word.text for word in words] == normalize_text(text)
    assert all(0 <= word.start < word.end <= len(samples) / RATE for word in words)
    assert all(previous.end <= following.start for previous, following in pairwise(words))
    assert all(0 < word.posterior <= 1 for word in words)


def test_whisper_timestamps_span_pause(recognizer):
    first, second = (
        synthesize_samples("I lost my card."),
        synthesize_samples("Please send another."),
    )
    recognition = recognizer.transcribe_audio(
        np.concatenate([first, np.zeros(RATE, np.float32), second]) / 200
    )
    assert get_transcript(recognition) == "i lost my card please send another"
    card, send = recognition.words[3], recognition.words[5]
    assert card.start < len(first) / RATE and card.end < len(first) / RATE + 0.5
    assert 0.3 < send.start - len(first) / RATE - 1 < 1


def test_whisper_transcribes_whole_noisy_sentence(recognizer):
    text = (
        "Hi, a man that I bought a bicycle from a long time ago has yet to bring the parts to my "
        "house even though I keep on asking him, so can he be contacted by you to see what is wrong"
    )
    samples = synthesize_samples(text, "slt")
    noise = np.random.default_rng(0).normal(0, samples.std() / 4, len(samples))
    assert len(recognizer.transcribe_audio(samples + noise.astype(np.float32)).words) > 35


def test_whisper_has_no_omissions_or_repeats_in_long_audio(recognizer):
    cities = normalize_text("London Paris Berlin Chicago Tokyo Boston Moscow Dublin Sydney Texas")
    sentences = [
        f"{prefix} {city}."
        for city in cities
        for prefix in ("Last summer we moved our office to", "My brother sends money from")
    ]
    samples = np.concatenate([synthesize_samples(sentence) for sentence in sentences])
    words = recognizer.transcribe_audio(samples).words
    assert len(samples) > 50 * RATE
    assert [word.text for word in words if word.text in cities] == list(np.repeat(cities, 2))
    assert len(words) == pytest.approx(len(normalize_text(" ".join(sentences))), abs=3)
    assert words[-1].end == pytest.approx(len(samples) / RATE, abs=1)


@pytest.mark.parametrize(("length", "level"), [(0, 0), (100, 0.1), (RATE, 0), (2 * RATE, 0.1)])
def test_whisper_does_not_hallucinate_on_silence_or_noise(
    recognizer, language_model, length, level
):
    noise = np.random.default_rng(0).normal(0, level, length).astype(np.float32)
    assert recognizer.transcribe_audio(noise, language_model).words == ()


def test_biasing_corrects_only_in_domain_words(recognizer, language_model):
    expected = "can i top up my travel card"
    assert (
        get_transcript(recognizer.transcribe_audio(synthesize_samples(expected, "kal16")))
        != expected
    )
    assert (
        get_transcript(
            recognizer.transcribe_audio(synthesize_samples(expected, "kal16"), language_model)
        )
        == expected
    )
    other = "where is my brother going tomorrow"
    assert (
        get_transcript(recognizer.transcribe_audio(synthesize_samples(other), language_model))
        == other
    )


def test_bonus_grows_with_context_and_is_zero_without_text():
    end, tokens = 50_257, np.array([3000, 4000, 5000])
    bias = BiasingModel.from_sentences([[1000, 2000, 3000], [4000, *range(6000, 6300)]], end)
    in_context, out_of_context, unknown = bias.compute_bonus([1000, 2000], tokens)
    assert in_context > out_of_context > 0 > unknown > -1
    assert not BiasingModel.from_sentences([], end).compute_bonus([1000], tokens).any()


def test_decoder_graphs_match_ctranslate2(spec, recognizer):
    network, tokens, samples = (
        recognizer._network,
        recognizer._tokenizer,
        synthesize_samples("Pay my bill."),
    )
    prefix, text = tokens.build_prompt("en"), tokens.encode(["Pay", "my", "bill"])
    paths = [tuple(range(count + 1)) for count in range(len(prefix + text))]
    encoded = network._encode_window(samples, 30)
    decoder = DecoderState(network._step, network._memory.run(None, {"encoded": encoded}))
    scores, _ = decoder.add_tokens(prefix + text, paths)
    actual = np.exp(scores[np.arange(len(text)) + len(prefix) - 1, text])

    view = ctranslate2.StorageView.from_array(encoded[None])
    (aligned,) = ctranslate2.models.Whisper(spec.directory).align(view, prefix[:-1], [text], 200)
    np.testing.assert_allclose(actual, aligned.text_token_probs, atol=0.06)


def test_whisper_applies_and_validates_language(spec, recognizer):
    german = WhisperRecognizer(find_whisper_model(spec.directory, "de"))
    samples = synthesize_samples("One, two, three, four.")
    assert get_transcript(german.transcribe_audio(samples)) != get_transcript(
        recognizer.transcribe_audio(samples)
    )
    with pytest.raises(ModelError, match=r"no language 'xx'.* de "):
        find_whisper_model(None, "xx")


def test_cached_model_loads_without_importing_hub(spec):
    script = (
        "import sys, callrouter.asr.models as m; m.find_whisper_model(None); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "callrouter.asr.models" in modules and "huggingface_hub" not in modules
    assert "openai/whisper-base" in [model.name for model in list_cached_models()]


def test_download_reports_unreachable_hub(tmp_path):
    settings = {"CALLROUTER_CACHE": str(tmp_path), "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    script = "import asr.models as m; m.find_whisper_model(None)"
    run = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | settings, capture_output=True, text=True
    )
    assert "ModelUnreachable: Cannot reach Hugging Face" in run.stderr
