"""Interpretation of callers' answers, on a pipeline without Redis."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callrouter.asr.pool import RecognizerPool
from callrouter.asr.recognition import RecognizerSpec
from callrouter.learner.encoder import DEFAULT_ENCODER
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.dialogue_settings import DialogueSettings
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.offline.router import OfflineRouter
from callrouter.service.pipeline.answer_recognition import decide_answer
from callrouter.service.pipeline.answers.classifier import UNCLEAR, ParsedAnswer
from callrouter.service.pipeline.encoders import load_encoder
from callrouter.service.pipeline.examples import PreparedExample
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.pipeline import Recording
from callrouter.service.pipeline.preprocessing import Preprocessor
from callrouter.service.pipeline.routing_policy import TurnContext
from harness.routers import BANK_EXAMPLES
from harness.speech import synthesize_speech

THREE_OPTIONS = ("lost_card", "balance", "pay_bill")
EMERGENCIES = ["I am being robbed", "someone has collapsed", "there is a fire"]


@pytest.fixture(scope="module")
def preprocessor():
    return Preprocessor(load_encoder(DEFAULT_ENCODER))


def build_trained_pipeline(preprocessor, recognizers=None, **settings):
    router = OfflineRouter(ModelBundle(preprocessor, recognizers, 1), RouterSettings(**settings))
    router.add_examples(
        [
            PreparedExample(
                Destination(name=name, priority=name == "alarm"),
                preprocessor.build_example_utterance(text),
                None,
            )
            for name, texts in (BANK_EXAMPLES | {"alarm": EMERGENCIES}).items()
            for text in texts
        ]
    )
    return router.pipeline


@pytest.fixture(scope="module")
def pipeline(preprocessor):
    return build_trained_pipeline(preprocessor)


async def interpret_answer(pipeline, caller_input, presented):
    """Return the selected option, or the answer type followed by any new request's top option."""
    result = await pipeline.route_utterance(
        caller_input,
        turn=TurnContext(
            presented_ids=[pipeline.config.get_destination_id(name) for name in presented]
        ),
    )
    answer = result.answer
    if answer.option_index is not None:
        return presented[answer.option_index] if presented else "yes"
    return answer.answer_type + (
        f" {result.response.options[0].destination}" if answer.is_new_request else ""
    )


@pytest.mark.parametrize(
    ("expected", "answers"),
    [
        (
            "balance",
            "yes I am | that's correct | uh huh | 1. | my balance | yes how much money do I have",
        ),
        (
            "balance",
            "That's what I said | yes, it's for the bill that I paid | sounds great. Is it free?",
        ),
        ("refusal", "neither one | no, not my lost card | make it Tuesday instead"),
        ("refusal hours", "my balance, no sorry, your hours"),
        ("unclear", "on the 1st | thank you"),
        ("refusal", "no thanks | two | absolutely not | that isn't right | not my balance"),
        ("refusal hours", "no, I said hours | not the balance, when do you close"),
        ("refusal pay_bill", "actually I want to pay a bill"),
        ("request lost_card", "somebody stole my card"),
        ("request alarm", "yes oh no he's having a heart attack"),
        ("repeat", "say that again | sorry what | you're breaking up"),
        ("wait", "hold on | one second | yeah hang on"),
        ("person", "zero | no just get me a human"),
        ("unclear", "um | yes no | I don't know | three"),
    ],
)
async def test_answer_parsing_for_one_option(pipeline, expected, answers):
    actual = {
        text: await interpret_answer(pipeline, text, ["balance"]) for text in answers.split(" | ")
    }
    assert actual == dict.fromkeys(actual, expected)


@pytest.mark.parametrize(
    ("expected", "answers"),
    [
        (
            "lost_card",
            "yeah the first one | won | one one | two no wait I mean one | my card was stolen",
        ),
        ("balance", "too | the middle one | the balance department | not one, two"),
        ("pay_bill", "the last one | number three please | no, I said pay a bill"),
        ("pay_bill", "my balance, no sorry, pay a bill"),
        ("refusal", "no, I don't want your hours"),
        ("refusal", "neither one | nine | None of these. | something else"),
        ("repeat", "what was the second one"),
        ("ambiguous_yes", "yes | that's right"),
        ("unclear", "four | not one | no one | one or two | one two three four | I want to"),
    ],
)
async def test_answer_parsing_for_option_list(pipeline, expected, answers):
    actual = {
        text: await interpret_answer(pipeline, text, THREE_OPTIONS) for text in answers.split(" | ")
    }
    assert actual == dict.fromkeys(actual, expected)


async def test_yes_with_new_request_offers_both(pipeline):
    turn = TurnContext(presented_ids=[pipeline.config.get_destination_id("balance")])
    call = (
        await pipeline.route_utterance("yes but I also need to pay my gas bill", turn=turn)
    ).response
    assert [option.destination for option in call.options[: call.ask]] == ["balance", "pay_bill"]


async def test_answer_parsing_for_follow_up_prompt(pipeline):
    answers = "yes thanks", "great thank you", "that's all, bye", "when do you open"
    actual = [await interpret_answer(pipeline, text, []) for text in answers]
    assert actual == ["yes", "refusal", "refusal", "request hours"]


async def test_answer_parsing_uses_custom_words(preprocessor, pipeline):
    custom_pipeline = build_trained_pipeline(
        preprocessor,
        dialogue=DialogueSettings(yes_words=["tamam"], no_words=["yok"], person_words=["memur"]),
    )
    assert await interpret_answer(custom_pipeline, "yok", ["balance"]) == "refusal"
    assert await interpret_answer(custom_pipeline, "memur", ["balance"]) == "person"
    assert await interpret_answer(custom_pipeline, "tamam", ["balance"]) == "balance"
    assert await interpret_answer(pipeline, "tamam", ["balance"]) != "balance"


YES, NO, REPEAT = ParsedAnswer("option", 0), ParsedAnswer("refusal"), ParsedAnswer("repeat")


@pytest.mark.parametrize(
    ("scores_by_pass", "expected"),
    [
        ([{YES: 0.6, UNCLEAR: 0.4}], YES),
        ([{YES: 0.8, NO: 0.2}], UNCLEAR),
        ([{YES: 0.2, NO: 0.8}], NO),
        ([{YES: 0.9, NO: 0.1}, {YES: 0.9}], YES),
        ([{YES: 0.5, NO: 0.5}, {YES: 1.0}], UNCLEAR),
        ([{YES: 0.5, NO: 0.5}, {NO: 0.9}], NO),
        ([{YES: 0.1, UNCLEAR: 0.9}], UNCLEAR),
        ([{REPEAT: 0.9, YES: 0.1}], REPEAT),
    ],
)
def test_decide_answer_needs_longer_odds_for_a_selection(scores_by_pass, expected):
    assert decide_answer(scores_by_pass, min_support=0.25) == expected


def test_greeting_detection_excludes_requests(pipeline):
    texts = "yes hello", "hi i have a question", "hello i lost my card", "operator"
    assert [pipeline.is_greeting(text.split()) for text in texts] == [True, True, False, False]


WORDS = "i don't want not no yes but and also my card bill balance , . # one last fire about hello"


@given(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=30), st.integers(0, 3))
def test_routing_invariants_hold_for_any_words(pipeline, words, count):
    ids = list(pipeline.config.destinations)
    turn = TurnContext(refused_ids=ids[3:4], presented_ids=ids[:count])
    result = asyncio.run(pipeline.route_utterance(" ".join(words), turn=turn))
    record = result.record
    assert ids[3] not in record.offered
    assert len(set(record.offered)) == len(record.offered) <= 3
    assert sum(record.probabilities) <= 1 + 1e-6
    assert (record.ask > 0) == (record.action == "offer")
    assert bool(record.utterance.words) == bool(record.words)
    assert not result.answer or (result.answer.option_index or 0) < max(count, 1)


async def test_spoken_answer_parses_as_number_or_new_request(preprocessor, vosk_model):
    pool = RecognizerPool(RecognizerSpec("vosk", str(vosk_model)), workers=1)
    await pool.start()
    try:
        pipeline = build_trained_pipeline(preprocessor, pool)
        assert (
            await interpret_answer(
                pipeline, Recording(synthesize_speech("two", "rms")), THREE_OPTIONS
            )
            == "balance"
        )
        # misrecognized by the router's language model
        informal_answer = Recording(synthesize_speech("that'd be it", "kal16"))
        assert await interpret_answer(pipeline, informal_answer, ["balance"]) == "balance"
        new_request = Recording(synthesize_speech("no, I want to know what time you open"))
        assert await interpret_answer(pipeline, new_request, THREE_OPTIONS) in (
            "refusal hours",
            "request hours",
        )
    finally:
        await pool.close()
