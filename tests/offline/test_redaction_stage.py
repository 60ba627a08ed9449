"""Redaction fails closed along the whole path of a call, in every hypothesis and turn."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from callrouter.asr.recognition import SAMPLE_RATE, Phone, Recognition, Word
from callrouter.learner.encoder import DEFAULT_ENCODER
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.offline.router import OfflineRouter
from callrouter.service.pipeline.encoders import load_encoder
from callrouter.service.pipeline.examples import Example, prepare_examples
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.preprocessing import Preprocessor
from callrouter.service.pipeline.routing_policy import TurnContext
from callrouter.service.redaction import MASK, RedactionContext
from callrouter.service.redaction.hypothesis import RedactionInput
from callrouter.service.redaction.triggers import load_triggers

EXAMPLES = {
    "password": ["I forgot my password", "my password manager is broken"],
    "lost_card": ["I lost my card", "my card was stolen"],
    "savings": ["open a savings account", "send me my W2"],
}
TRIGGERS = load_triggers("en")
CUES = [" ".join(cue) for cue in (*TRIGGERS.credentials, *TRIGGERS.other_cues)]
LISTED_WORDS = [word for (word,) in (*TRIGGERS.function_words, *TRIGGERS.credential_words)]
SECRETS = st.text("bdgkvzaeiou", min_size=6, max_size=10)


@pytest.fixture(scope="module")
def pipeline():
    models = ModelBundle(Preprocessor(load_encoder(DEFAULT_ENCODER)), None, 1)
    router = OfflineRouter(models, RouterSettings())
    examples = [Example(Destination(name=n), text) for n in EXAMPLES for text in EXAMPLES[n]]
    prepared = asyncio.run(prepare_examples(router.pipeline, examples, include_phones=False))
    router.add_examples(prepared)
    return router.pipeline


def route_text(pipeline, text, **turn_fields):
    return asyncio.run(pipeline.route_utterance(text, turn=TurnContext(**turn_fields)))


def build_recognition(text, extra_phones="", adaptive=False):
    """Return `text` with one word per second, each with one phone that spells it."""
    words = [Word(word, index, index + 1, 1.0) for index, word in enumerate(text.split())]
    phones = [Phone(word.text.upper(), word.start + 0.3, word.end - 0.3) for word in words]
    phones += [Phone(symbol, len(words), len(words) + 0.1) for symbol in extra_phones.split()]
    return Recognition(tuple(words), tuple(phones), "vosk", adaptive)


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("my passwrod is Zebrafish7", "my password is #"),
        ("my passwrod is sunflower", "my password is #"),
        ("change my password from sunflower to daffodil", "change my password from #"),
        ("I changed my pin from eleven twenty two", "i changed my pin from #"),
        ("I can't log in with Zebrafish7!", "i can't log in with #"),
        ("my one time code is A7K2", "my one time code is #"),
        ("it refuses Zebrafish7", "it refuses #"),
        ("my password is savings", "my password is #"),
        ("savings is my password", "# is my password"),
        ("password: savings", "password #"),
        ("my savings password was stolen", "my savings password was stolen"),
        ("I forgot my password, get me a supervisor", "i forgot my password get me a supervisor"),
        ("where is my W2 or W9", "where is my w two or #"),
        ("come at 10am on the 3rd", "come at ten am on the third"),
        ("my passport has a tracking number", "my passport has a tracking number"),
    ],
)
def test_typed_call_stores_only_allowlisted_words_near_cue(pipeline, text, stored):
    assert " ".join(route_text(pipeline, text).record.words) == stored


@pytest.mark.parametrize(
    ("text", "is_disclosure"),
    [("the word I use to identify myself is tulip", True), ("I want to order a tulip", False)],
)
def test_disclosure_without_listed_cue_counts_as_cue(pipeline, text, is_disclosure):
    record = route_text(pipeline, text).record
    assert record.has_cue == is_disclosure
    assert ("tulip" not in record.words) == is_disclosure


@pytest.mark.parametrize("is_speech", [False, True])
def test_suspected_word_is_ranked_but_not_stored(pipeline, is_speech):
    text = "i lost my card and it rejects anchovy every time i type it"
    result = pipeline._rank_input(
        build_recognition(text) if is_speech else text, False, TurnContext()
    )
    record = result.record
    assert "anchovy" in result.words and result.is_sensitive
    assert "anchovy" not in record.words and "ANCHOVY" not in record.phones
    expected_vector = pipeline.models.preprocessor.encode_words(record.words)
    assert np.array_equal(record.utterance.vector, expected_vector)


@given(st.data(), SECRETS, st.sampled_from(["text", "last turn", "speech", "other pass", "phones"]))
def test_secret_near_cue_is_never_stored(pipeline, data, secret, cue_source):
    assume(secret not in pipeline.allowlist.words and secret not in LISTED_WORDS)
    other_parts = data.draw(st.lists(st.sampled_from(LISTED_WORDS), max_size=10))
    cue = data.draw(st.sampled_from(CUES))
    parts = data.draw(st.permutations([*other_parts, secret, cue]))
    with_cue, without_cue = " ".join(parts), " ".join(part for part in parts if part != cue)
    assume(not TRIGGERS.false_triggers.find_spans(with_cue.split()))
    preprocessor, context = pipeline.models.preprocessor, RedactionContext(pipeline.allowlist)
    match cue_source:
        case "text":
            stored = route_text(pipeline, with_cue).record
        case "last turn":
            follows_cue = route_text(pipeline, cue).record.has_cue
            stored = route_text(pipeline, without_cue, follows_cue=follows_cue).record
        case "other pass":
            passes = data.draw(st.permutations([with_cue, without_cue]))
            recognitions = map(build_recognition, passes)
            stored = preprocessor.process_two_passes(*recognitions, None, context).utterance
        case _:
            recognition = (
                build_recognition(with_cue)
                if cue_source == "speech"
                else build_recognition(without_cue, "P AE TH W ER D")
            )
            stored = preprocessor.process_recognition(recognition, "vosk", None, context).utterance
    assert secret not in stored.words and secret.upper() not in stored.phones
    assert set(stored.words) <= {MASK, *LISTED_WORDS, *cue.split(), *pipeline.allowlist.words}


@pytest.mark.parametrize(
    ("confidence", "stored"), [(0.8, "#"), (0.95, "stolen account")], ids=["uncertain", "certain"]
)
def test_spoken_words_outside_known_phrases_need_confidence(pipeline, confidence, stored):
    recognition = build_recognition("i forgot my password stolen account")
    confidences = [0.8] * 4 + [confidence] * 2
    result = pipeline.models.preprocessor.redactor.redact_speech(
        RedactionInput("en", recognition.words, recognition.phones, confidences),
        context=RedactionContext(pipeline.allowlist),
    )
    assert " ".join(result.words) == f"i forgot my password {stored}"
    assert result.phones == ("I", "FORGOT", "MY", "PASSWORD")


@given(SECRETS, st.integers(0, 9999), st.sampled_from(["{}{}", "{1}{0}", "{}_{}!", "X{1}{0}"]))
def test_alphanumeric_token_is_never_stored(pipeline, letters, number, pattern):
    result = route_text(pipeline, f"i lost {pattern.format(letters, number)} today")
    assert result.record.words == ("i", "lost", MASK, "today")


@pytest.mark.parametrize("generic_text", ["i lost my card zeppelin", "quarks orbit a zeppelin"])
def test_generic_pass_keeps_redactions_of_first_pass(pipeline, generic_text):
    class ScriptedRecognizer:
        async def transcribe_audio(self, samples, language_model_key, n_best):
            if language_model_key:
                return build_recognition("quarks orbit login marsupial zeppelin", adaptive=True)
            return build_recognition(generic_text)

    recognizer = ScriptedRecognizer()
    models = replace(pipeline.models, recognizers=recognizer)
    adapted = replace(pipeline, models=models, _has_language_model=True)
    result = asyncio.run(adapted.route_utterance(np.ones(5 * SAMPLE_RATE, np.float32)))
    assert "zeppelin" not in result.record.words and "ZEPPELIN" not in result.record.phones
    assert result.samples is None


@pytest.mark.parametrize(
    "text",
    [
        "hi my medical tricia williams i lost my card",
        "hi hello have moved and williams i lost my card",
        "hi my name is linda dot com williams i lost my card",
    ],
)
def test_name_in_misrecognized_introduction_is_not_stored(pipeline, text):
    preprocessor, context = pipeline.models.preprocessor, RedactionContext(pipeline.allowlist)
    stored = preprocessor.process_recognition(
        build_recognition(text), "vosk", None, context
    ).utterance
    assert stored.words[-4:] == ("i", "lost", "my", "card")
    assert "williams" not in stored.words and "WILLIAMS" not in stored.phones


def test_answer_after_cue_is_parsed_but_not_stored(pipeline):
    ids = [pipeline.config.find_destination_id(name) for name in ("password", "savings")]
    result = route_text(pipeline, "two", presented_ids=ids, follows_cue=True)
    assert result.answer.option_index == 1 and result.record.words == (MASK,)


def test_retained_audio_is_silent_during_introduction(pipeline):
    recognition = build_recognition("my name is kate i lost my card")
    result = pipeline._rank_input(recognition, False, TurnContext())
    samples = replace(result, unredacted_samples=np.ones(8 * SAMPLE_RATE, np.float32)).samples
    assert not samples[: 4 * SAMPLE_RATE].any() and samples[5 * SAMPLE_RATE :].all()
