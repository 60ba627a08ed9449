import asyncio
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from callrouter.asr.recognition import SAMPLE_RATE, Hypothesis, Recognition, Word
from callrouter.learner.encoder import DEFAULT_ENCODER
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.offline.router import OfflineRouter
from callrouter.service.pipeline import rescoring, second_pass
from callrouter.service.pipeline.encoders import load_encoder
from callrouter.service.pipeline.examples import Example, prepare_examples
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.preprocessing import Preprocessor

EXAMPLES = {
    "lost_card": ["I lost my card", "my card was stolen", "my card is missing"],
    "new_card": ["I would like a new card", "activate my card", "I love the gold card"],
    "savings": ["open a savings account", "what is the interest rate"],
}
WORD_LISTS = st.lists(st.sampled_from("abcd"), min_size=1, max_size=6)


def build_recognition(texts):
    words = tuple(Word(text, index, index + 0.5, 1.0) for index, text in enumerate(texts))
    return Recognition(words, recognizer="vosk")


@pytest.fixture(scope="module")
def pipeline():
    models = ModelBundle(Preprocessor(load_encoder(DEFAULT_ENCODER)), None, 1)
    router = OfflineRouter(models, RouterSettings())
    examples = [Example(Destination(name=n), text) for n in EXAMPLES for text in EXAMPLES[n]]
    prepared = asyncio.run(prepare_examples(router.pipeline, examples, include_phones=False))
    router.add_examples(prepared)
    return router.pipeline


@pytest.mark.parametrize(
    ("max_confidence", "transcript"), [(0.0, "i love my card"), (1.0, "i lost my card")]
)
def test_alternatives_outvote_best_hypothesis_only_when_uncertain(
    pipeline, monkeypatch, max_confidence, transcript
):
    class ScriptedRecognizer:
        async def transcribe_audio(self, samples, language_model_key, n_best=False):
            texts = "i love my card", "i lost my card", "i've lost my card", "i lost a card"
            hypotheses = tuple(Hypothesis(tuple(text.split()), 0.25) for text in texts)
            best = build_recognition(hypotheses[0].words)
            return replace(best, alternatives=hypotheses if n_best else ())

    monkeypatch.setattr(second_pass, "MIN_RANKING_CONFIDENCE", max_confidence)
    monkeypatch.setattr(second_pass, "MIN_WORD_CONFIDENCE", 1.0)
    scripted = replace(pipeline, models=replace(pipeline.models, recognizers=ScriptedRecognizer()))
    result = asyncio.run(scripted.route_utterance(np.ones(5 * SAMPLE_RATE, np.float32)))
    assert (result.response.transcript, result.response.action) == (transcript, "offer")


@pytest.mark.parametrize(
    ("second_text", "transcript"),
    [("i last my card", "i lost my card"), ("open a savings account", "open a savings account")],
)
def test_second_pass_replaces_a_sure_first_pass_only_if_it_is_sure_too(
    pipeline, monkeypatch, second_text, transcript
):
    class ScriptedRecognizer:
        skip_reason = None

        def __init__(self, text):
            self.recognition = build_recognition(text.split())

        async def transcribe_audio(self, samples, language_model_key, n_best=False):
            return self.recognition

    monkeypatch.setattr(second_pass, "MIN_MEAN_WORD_CONFIDENCE", 1.1)
    models = replace(
        pipeline.models,
        recognizers=ScriptedRecognizer("i lost my card"),
        second_pass_recognizer=ScriptedRecognizer(second_text),
    )
    samples = np.ones(5 * SAMPLE_RATE, np.float32)
    response = asyncio.run(replace(pipeline, models=models).route_utterance(samples)).response
    assert (response.transcript, response.second_hearing) == (transcript, "used")


@given(WORD_LISTS, WORD_LISTS)
def test_build_recognition_gives_hypothesis_ordered_times(best_texts, texts):
    best = build_recognition(best_texts)
    words = rescoring.build_recognition(Hypothesis(tuple(texts), 0.1), best).words
    times = [0, *(time for word in words for time in (word.start, word.end)), best.words[-1].end]
    assert [word.text for word in words] == texts and times == sorted(times)
