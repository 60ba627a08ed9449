"""The ranking path of requests, on a pipeline without Redis."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callrouter.learner.encoder import Encoder
from callrouter.service.domain.config import RegressionTest
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.offline.router import OfflineRouter
from callrouter.service.pipeline.examples import PreparedExample
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.preprocessing import Preprocessor
from callrouter.service.pipeline.regression_tests import run_regression_tests
from callrouter.service.pipeline.routing_policy import TurnContext
from callrouter.service.streaming.completeness import assess_request

TOWN_EXAMPLES = {
    "water_bill": ["pay my water bill", "why is my water bill so high", "start water service"],
    "property_tax": ["pay my property tax", "appeal my assessment", "when are taxes due"],
    "trash": ["my trash wasn't picked up", "what day is garbage collection"],
    "sewer": ["a water main broke", "sewage is backing up", "a hydrant is leaking"],
    "staff_directory": ["I want to speak to the mayor", "can I talk to John Reed"],
}
WORDS = "i don't want not no sorry but and also my water tax bill trash , leaking operator fire um"


@pytest.fixture(scope="module")
def preprocessor():
    return Preprocessor(Encoder())


def build_pipeline(preprocessor, examples=TOWN_EXAMPLES, **fields_by_destination):
    router = OfflineRouter(ModelBundle(preprocessor, None, 1), RouterSettings(k=len(examples)))
    router.add_examples(
        [
            PreparedExample(
                Destination(name=name, **fields_by_destination.get(name, {})),
                preprocessor.build_example_utterance(text),
                None,
            )
            for name, texts in examples.items()
            for text in texts
        ]
    )
    return router.pipeline


@pytest.fixture(scope="module")
def town(preprocessor):
    return build_pipeline(preprocessor)


@pytest.fixture(scope="module")
def town_with_rules(preprocessor):
    return build_pipeline(
        preprocessor,
        sewer={"priority": True},
        trash={"phrases": ["trash"]},
        property_tax={"paused": True, "alternative": "water_bill"},
    )


def route_text(pipeline, text, **turn):
    return asyncio.run(pipeline.route_utterance(text, turn=TurnContext(**turn))).response


@given(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=12), st.integers(0, 2))
def test_rule_settings_leave_probabilities_unchanged(town, town_with_rules, words, refused_count):
    text, refused_ids = " ".join(words), list(town_with_rules.config.destinations)[:refused_count]
    expected = {option.destination: option.probability for option in route_text(town, text).options}
    for option in route_text(town_with_rules, text, refused_ids=refused_ids).options:
        assert option.probability == pytest.approx(expected[option.destination])


async def test_regression_tests_keep_live_caches_and_ignore_hours(preprocessor):
    pipeline = build_pipeline(preprocessor, trash={"hours": "Mon 03:00-03:01"})
    config = pipeline.config
    trash_id = config.get_destination_id("trash")
    config.regression_tests["1"] = RegressionTest(text="garbage day", destination=trash_id)
    await pipeline.route_utterance("my water bill")
    example_index = pipeline.example_cache.get_index(config, preprocessor)

    assert [result.passed for result in await run_regression_tests(pipeline)] == [True]
    assert pipeline.model.has_label_embeddings(config, preprocessor)
    assert pipeline.example_cache.get_index(config, preprocessor) is example_index


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("my water, no sorry, my tax bill", "property_tax"),
        ("my tax I mean my water bill", "water_bill"),
        ("sorry to bother you, when is garbage day", "trash"),
        ("it's not the water bill, the sewer is overflowing", "sewer"),
        ("I want to talk to Maria Lopez", "staff_directory"),
    ],
)
def test_request_ranks_intended_destination_first(town, text, expected):
    call = route_text(town, text)
    assert (call.action, call.options[0].destination) == ("offer", expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("hello guitar", "unfinished"), ("hello I want to pay my water bill today", "complete")],
)
def test_assess_request_tells_fragment_from_request(town, text, expected):
    assert assess_request(town, asyncio.run(town.route_utterance(text))) == expected


def test_corrected_pinned_phrase_does_not_route(town_with_rules):
    assert route_text(town_with_rules, "my trash").action == "route"
    call = route_text(town_with_rules, "my trash, no sorry, my water bill")
    assert (call.action, call.options[0].destination) == ("offer", "water_bill")


@pytest.mark.parametrize("presented_count", [None, 0, 1, 3])
def test_life_threat_without_fitting_destination_is_an_emergency(
    town, town_with_rules, presented_count
):
    for pipeline in town, town_with_rules:
        ids = list(pipeline.config.destinations)
        turn = TurnContext(presented_ids=None if presented_count is None else ids[:presented_count])
        text = "my husband has collapsed and he's not breathing"
        result = asyncio.run(pipeline.route_utterance(text, turn=turn))
        assert (result.response.reason, result.response.ask) == ("emergency", 0)
        assert presented_count is None or result.answer.is_new_request


def test_life_threat_is_found_after_the_text_of_an_example(town):
    call = route_text(town, "why is my water bill so high my daughter is choking")
    assert call.reason == "emergency"


def test_life_threat_goes_to_emergency_destination_only_while_open(preprocessor):
    examples = TOWN_EXAMPLES | {"help": ["someone is badly hurt", "a fire", "she can't breathe"]}
    text = "a man has been stabbed"
    call = route_text(build_pipeline(preprocessor, examples, help={"priority": True}), text)
    assert call.options[0].destination == "help"
    assert call.action == "route" or call.ask == 1
    paused = build_pipeline(preprocessor, examples, help={"priority": True, "paused": True})
    assert route_text(paused, text).reason == "emergency"


@pytest.mark.parametrize("text", ["operator", "I want a human", "let me speak to a real person"])
def test_agent_request_ignores_examples_that_ask_for_staff(preprocessor, text):
    directory = ["connect me to Ann Lee", "I want to speak to Mr Human", "the operator Tom Reed"]
    examples = TOWN_EXAMPLES | {"staff_directory": directory}
    assert route_text(build_pipeline(preprocessor, examples), text).reason == "person"
    call = route_text(build_pipeline(preprocessor, examples | {"reception": ["front desk"]}), text)
    assert (call.action, call.options[0].destination) == ("route", "reception")
