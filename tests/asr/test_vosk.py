import os
from itertools import product

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from callrouter.asr.audio import decode
from callrouter.asr.kaldi import compiled_model
from callrouter.asr.kaldi import recognizer as recognizer_module
from callrouter.asr.kaldi.compiled_model import compile_model
from callrouter.asr.kaldi.model_directories import link_model
from callrouter.asr.kaldi.recognizer import VoskRecognizer
from callrouter.asr.recognition import RecognizerSpec
from callrouter.asr.silence_removal import transcribe_speech
from harness.speech import synthesize_speech, trim_silence
from tests.asr.audio_helpers import generate_dtmf_tones

SENTENCE = "i would like to open a new account"
BANK = ["i lost my card", "my card was declined", "what is my balance", "top up my account"]


def synthesize_samples(text=SENTENCE):
    return decode(synthesize_speech(text, "rms"))


def get_transcript(recognition):
    return " ".join(word.text for word in recognition.words)


@pytest.fixture(scope="module")
def spec(vosk_model):
    return RecognizerSpec("vosk", str(vosk_model))


@pytest.fixture(scope="module")
def recognizer(spec):
    return VoskRecognizer(spec)


@pytest.fixture(scope="module")
def build_model(spec, tmp_path_factory):
    def build(*texts, pronunciations=None):
        directory = tmp_path_factory.mktemp("vocabulary")
        VoskRecognizer.build_language_model(
            spec, [text.split() for text in texts], directory, pronunciations or {}
        )
        return directory

    return build


def test_vosk_words_have_ordered_times_and_posteriors(recognizer):
    recognition = recognizer.transcribe_audio(synthesize_samples())
    assert get_transcript(recognition) == SENTENCE
    times = [time for word in recognition.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert all(0 < word.posterior <= 1 for word in recognition.words)


def test_vosk_returns_alternatives_only_on_request(recognizer, spec, tmp_path):
    VoskRecognizer.build_language_model(spec, [["two"], ["too"]] * 20, tmp_path, {})
    samples = synthesize_samples("two")
    alternatives = transcribe_speech(recognizer, samples, tmp_path, n_best=True).alternatives
    assert {("two",), ("too",)} <= {hypothesis.words for hypothesis in alternatives}
    posteriors = [hypothesis.posterior for hypothesis in alternatives]
    assert posteriors == sorted(posteriors, reverse=True)
    assert sum(posteriors) == pytest.approx(1)
    assert transcribe_speech(recognizer, samples, tmp_path).alternatives == ()


def test_vosk_phones_align_with_words(recognizer):
    recognition = recognizer.transcribe_audio(synthesize_samples())
    account = recognition.words[-1]
    inside = [
        p.symbol for p in recognition.phones if account.start < (p.start + p.end) / 2 < account.end
    ]
    assert inside == ["AH", "K", "AW", "N", "T"]


def test_vosk_phones_are_independent_of_words(recognizer, build_model):
    samples = synthesize_samples("i lost my cart")
    matched, mismatched = (
        recognizer.transcribe_audio(samples, build_model(*[text] * 500))
        for text in ("i lost my cart", "i lost my card")
    )
    assert get_transcript(mismatched) != get_transcript(matched)
    assert mismatched.phones == matched.phones != ()


def test_vosk_is_stateless_between_calls(recognizer):
    first = recognizer.transcribe_audio(synthesize_samples())
    recognizer.transcribe_audio(decode(synthesize_speech("something else in another voice", "slt")))
    assert recognizer.transcribe_audio(synthesize_samples()) == first


def test_vosk_transcribes_quiet_and_noisy_audio(recognizer):
    samples = synthesize_samples()
    noise = np.random.default_rng(0).standard_normal(len(samples), dtype=np.float32)
    assert get_transcript(recognizer.transcribe_audio(samples / 100)) == SENTENCE
    noisy = get_transcript(recognizer.transcribe_audio(samples + noise * samples.std() / 5))
    assert Levenshtein.distance(noisy.split(), SENTENCE.split()) <= 1


def test_adaptation_adds_rare_word_from_one_term(recognizer, build_model):
    directory = build_model("americano")
    order = synthesize_samples("a large americano please")
    assert "americano" in get_transcript(recognizer.transcribe_audio(order, directory))


@pytest.fixture(scope="module")
def bank_model(build_model):
    return build_model(*BANK * 500)


@pytest.mark.parametrize("text", ["it is very cold in the mountains", "i lost my son in the park"])
def test_adaptation_preserves_out_of_domain_speech(recognizer, bank_model, text):
    assert get_transcript(recognizer.transcribe_audio(synthesize_samples(text), bank_model)) == text


@pytest.mark.parametrize("digits", ["four two eight one", "two four two eight oh four nine"])
def test_vosk_transcribes_digit_runs_for_redaction(recognizer, bank_model, digits):
    for directory in (None, bank_model):
        assert digits in get_transcript(
            recognizer.transcribe_audio(synthesize_samples(f"my number is {digits}"), directory)
        )


def test_adaptation_is_skipped_without_pronounceable_words(recognizer, build_model):
    directory = build_model("", "жук", "<eps> #0")
    assert recognizer.transcribe_audio(
        synthesize_samples(), directory
    ) == recognizer.transcribe_audio(synthesize_samples())


def test_vosk_evicts_least_recently_used_decoder(spec, build_model, monkeypatch):
    monkeypatch.setattr(recognizer_module, "MAX_LOADED_LANGUAGE_MODELS", 1)
    recognizer = VoskRecognizer(spec)
    directories = {text: build_model(*[text] * 5) for text in ("some flours", "some flowers")}
    for text in [*directories] * 2:
        assert (
            get_transcript(
                recognizer.transcribe_audio(synthesize_samples("some flowers"), directories[text])
            )
            == text
        )
        assert list(recognizer._adapted_decoders) == [directories[text]]


def test_language_models_expect_an_introduction(recognizer, bank_model):
    text = "hello my name is shannon delgado i lost my card"
    for directory in (None, bank_model):
        assert (
            get_transcript(recognizer.transcribe_audio(synthesize_samples(text), directory)) == text
        )


def test_openings_do_not_turn_no_into_yeah(recognizer, bank_model):
    recognition = recognizer.transcribe_audio(synthesize_samples("no I lost my card"), bank_model)
    assert get_transcript(recognition) == "no i lost my card"


@pytest.mark.parametrize(
    ("example", "spelling"), [("a book to check", "checkbook"), ("a check book", "check book")]
)
def test_compound_is_one_word_unless_router_splits_it(recognizer, build_model, example, spelling):
    model = build_model(*BANK, *[example] * 10)
    recognition = recognizer.transcribe_audio(synthesize_samples("I need a checkbook"), model, True)
    assert get_transcript(recognition) == f"i need a {spelling}"
    assert " ".join(recognition.alternatives[0].words) == f"i need a {spelling}"


def test_cache_key_depends_on_contents_and_not_on_file_times(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLROUTER_CACHE", str(tmp_path / "cache"))
    model = tmp_path / "model"
    for name in "am/final.mdl", "conf/model.conf":
        (model / name).parent.mkdir(parents=True)
        (model / name).write_text("first")
    compiled = compile_model(model)
    os.utime(model / "am/final.mdl", (1, 1))
    assert compile_model(model) == compiled
    (model / "am/final.mdl").write_text("other")
    assert (recompiled := compile_model(model)) != compiled
    monkeypatch.setattr(compiled_model, "read_opening_settings", lambda language: {"parts": []})
    assert compile_model(model) != recompiled


def test_compile_model_caches_graphs(vosk_model):
    graph = compile_model(vosk_model).phones / "graph/HCLG.fst"
    built = graph.stat().st_mtime_ns
    assert (compile_model(vosk_model).phones / "graph/HCLG.fst").stat().st_mtime_ns == built


def test_vosk_returns_only_words_without_lexicon_graph(vosk_model, tmp_path, monkeypatch):
    static = tmp_path / "large"  # like the large models, it has only HCLG.fst
    link_model(static, vosk_model, ["am", "ivector"])
    (static / "graph").symlink_to(compile_model(vosk_model).generic / "graph")
    monkeypatch.setenv("CALLROUTER_CACHE", str(tmp_path / "cache"))
    spec = RecognizerSpec("vosk", str(static))
    recognizer = VoskRecognizer(spec)
    assert "no graph/HCLr.fst" in recognizer.capability_warnings[0]
    VoskRecognizer.build_language_model(spec, [["hello"]], tmp_path, {})
    recognition = recognizer.transcribe_audio(synthesize_samples(), tmp_path)
    assert (get_transcript(recognition), recognition.phones, recognition.adaptive) == (
        SENTENCE,
        (),
        False,
    )


def test_vosk_loads_flat_layout(vosk_model, tmp_path, monkeypatch):
    flat = tmp_path / "vosk-model-small-pt-0.3"
    flat.mkdir()
    graph = (compile_model(vosk_model).generic / "graph").rglob("*.*")
    for path in (
        *graph,
        *(vosk_model / part for part in ("am/final.mdl", "conf/mfcc.conf", "ivector")),
    ):
        (flat / path.name).symlink_to(path)
    monkeypatch.setenv("CALLROUTER_CACHE", str(tmp_path / "cache"))
    recognizer = VoskRecognizer(RecognizerSpec("vosk", str(flat)))
    assert get_transcript(recognizer.transcribe_audio(synthesize_samples())) == SENTENCE
    assert "is for language 'pt', not 'en'" in recognizer.capability_warnings[0]


def test_recognition_is_adaptive_only_with_adapted_model(recognizer, build_model):
    directory, empty = build_model("my card"), build_model()
    result = [
        recognizer.transcribe_audio(synthesize_samples("my card"), model)
        for model in (directory, empty, None)
    ]
    assert [recognition.adaptive for recognition in result] == [True, False, False]


def test_adaptation_recognizes_spelled_acronym(recognizer, build_model):
    directory = build_model("the atm")
    assert (
        get_transcript(
            recognizer.transcribe_audio(synthesize_samples("where is the A.T.M."), directory)
        )
        == "where is the atm"
    )


@pytest.mark.parametrize("frequencies", [(697, 1209), (941 * 1.015, 1633 * 0.985)])
def test_transcribe_speech_removes_loud_dtmf_tones(recognizer, frequencies):
    call = np.concatenate(
        [
            generate_dtmf_tones(1, *frequencies),
            synthesize_samples() / 200,
            generate_dtmf_tones(0.5, *frequencies),
        ]
    )
    assert get_transcript(transcribe_speech(recognizer, call, None)) == SENTENCE


@pytest.mark.parametrize("word", ["no", "one", "nine", "balance"])
def test_transcribe_speech_pads_trimmed_word(recognizer, word):
    samples = trim_silence(synthesize_samples(word))
    (result,) = transcribe_speech(recognizer, samples, None).words
    assert result.text == word and 0 <= result.start < result.end <= len(samples) / 16_000 + 0.001


def test_transcribe_speech_reports_clipping(recognizer):
    result = [
        transcribe_speech(recognizer, (synthesize_samples() * gain).clip(-1, 1), None)
        for gain in (1, 3, 40)
    ]
    assert [recognition.distorted for recognition in result] == [False, False, True]


def test_adaptation_recognizes_out_of_vocabulary_words(recognizer, build_model):
    directory = build_model("ozempic", "xarelto", "refill my prescription")
    for word, respelling in ("ozempic", "oh zempic"), ("xarelto", "zarelto"):
        result = recognizer.transcribe_audio(
            synthesize_samples(f"refill my {respelling} please"), directory
        )
        assert get_transcript(result).endswith(f"my {word} please")


def test_adaptation_uses_custom_pronunciations(recognizer, build_model):
    pronunciations = {"mhairi": ["varry"], "qxz": ["/K W IH Z IH K AH L/"], "st jn": ["sin jin"]}
    directory = build_model(
        *(f"a message for {name}" for name in pronunciations), pronunciations=pronunciations
    )
    for name, spoken in zip(pronunciations, ("varry", "quizzical", "sinjin"), strict=True):
        result = recognizer.transcribe_audio(
            synthesize_samples(f"a message for {spoken}"), directory
        )
        assert get_transcript(result) == f"a message for {name}"


def test_adaptation_excludes_typos(build_model):
    directory = build_model(*["my account"] * 3, "open my acount", "open my zorblax", "accounte")
    words = (directory / "graph/words.txt").read_text().split()
    assert {"zorblax", "accounte"} <= set(words) and "acount" not in words


def test_get_pronunciations_returns_cmu_phones(spec):
    assert VoskRecognizer.get_pronunciations(spec, ["card", "blámp", "жук", "#"]) == {
        "card": ("K", "AA", "R", "D"),
        "blámp": ("B", "L", "AE", "M", "P"),
    }


def test_adaptation_on_templated_text_preserves_other_topics(recognizer, build_model):
    parts = "brew make fetch pour", "small large double", "latte mocha tea cocoa", "now please"
    orders = [" ".join(words) for words in product(*map(str.split, parts))]
    text = "i want to talk to a person about my bill"
    result = get_transcript(
        recognizer.transcribe_audio(synthesize_samples(text), build_model(*orders * 20))
    )
    assert result.startswith("i want to talk to a person") and result.endswith("about my bill")
