"""Reranking of uncertain requests by the larger sentence encoder, through the service."""

import pytest

from callrouter.learner import reranking
from callrouter.service.pipeline import encoders
from callrouter.service.runtime import model_registry, recognizers
from harness.routers import RouterClient, assert_success
from harness.speech import synthesize_speech
from tests.dialogues import DialogueClient, create_dialogue_router
from tests.inprocess import InProcessServer

EXAMPLES = {
    "roads": ["there is a pothole", "the pavement is cracked"],
    "animals": ["a stray dog is in my yard", "I found a cat"],
    "noise": ["my neighbours are too loud", "there is a party next door"],
    "water": ["my tap is dry", "a pipe is leaking"],
    "trees": ["a branch came down", "please prune the oak"],
    "parking": ["I got a ticket", "I need a permit for my car"],
    "taxes": ["my property assessment is wrong", "when is my tax due"],
}
PARAPHRASES = {
    "a limb is hanging over the fence": "trees",
    "the elm is rotten": "trees",
    "coyotes in the alley": "animals",
    "they clamped my wheel": "parking",
}
UNCERTAIN_REQUEST = "they clamped my wheel"


@pytest.fixture(scope="module")
def reranking_server(tmp_path_factory, vosk_model):
    directory = tmp_path_factory.mktemp("data")
    with InProcessServer(directory, model=str(vosk_model), reranking=True) as server:
        yield server


@pytest.fixture(scope="module")
def city(reranking_server):
    return create_dialogue_router(reranking_server, EXAMPLES, k=7)


@pytest.fixture
def reranked_requests(monkeypatch):
    """The words of each request that is reranked."""
    requests, compute_correction = [], reranking.Reranker.compute_correction

    def record_request(self, words, shortlist):
        requests.append(" ".join(words))
        return compute_correction(self, words, shortlist)

    monkeypatch.setattr(reranking.Reranker, "compute_correction", record_request)
    return requests


def get_probabilities(router, text):
    options = router.post_call(text, test=True)["options"]
    return {option["destination"]: option["probability"] for option in options}


def test_reranking_raises_probability_of_paraphrases_unless_service_is_busy(city, monkeypatch):
    def sum_probabilities():
        return sum(get_probabilities(city, text).get(name, 0) for text, name in PARAPHRASES.items())

    reranked = sum_probabilities()
    monkeypatch.setattr(recognizers.LoadTracker, "has_spare_capacity", False)
    assert reranked > sum_probabilities() + 0.5


def test_reranking_keeps_a_probability_distribution(city):
    for text in PARAPHRASES:
        probabilities = list(get_probabilities(city, text).values())
        assert probabilities == sorted(probabilities, reverse=True)
        assert 0 < sum(probabilities) <= 1 + 1e-6


def test_reranking_skips_confident_requests_system_intents_and_answers(city, reranked_requests):
    for text in "there is a big pothole", "operator", "hello":
        city.post_call(text, test=True)
    assert reranked_requests == []
    dialogue = DialogueClient(city)
    dialogue.send_utterance(UNCERTAIN_REQUEST)
    dialogue.send_utterance("no")
    assert reranked_requests == [UNCERTAIN_REQUEST]


def test_checks_are_reranked_on_a_busy_service(city, reranked_requests, monkeypatch):
    check = {"text": UNCERTAIN_REQUEST, "destination": "parking"}
    monkeypatch.setattr(recognizers.LoadTracker, "has_spare_capacity", False)
    assert_success(city.request("POST", "/checks", json=check))
    city.get("/checks")
    assert UNCERTAIN_REQUEST in reranked_requests


def test_reranking_does_not_depend_on_order_of_examples(reranking_server):
    examples = EXAMPLES | {"parking": [*EXAMPLES["parking"], *(f"car park {c}" for c in "abcd")]}
    backwards = {name: texts[::-1] for name, texts in examples.items()}
    first, second = (
        get_probabilities(
            RouterClient(reranking_server).update_settings().add_examples(each), UNCERTAIN_REQUEST
        )
        for each in (examples, backwards)
    )
    assert first == pytest.approx(second, abs=1e-3)


def test_reranking_does_not_override_a_correction(reranking_server):
    router = create_dialogue_router(reranking_server, EXAMPLES, k=7)
    call = router.post_call(UNCERTAIN_REQUEST)
    assert_success(router.post_choice(call, "roads"))
    assert next(iter(get_probabilities(router, UNCERTAIN_REQUEST))) == "roads"


def test_spoken_name_is_looked_up_although_reranking_favours_a_topic(reranking_server):
    router = create_dialogue_router(reranking_server)
    entries = [{"name": "Diane Jones", "target": "queue:diane"}]
    assert_success(router.request("PUT", "/directory", json={"entries": entries}))
    speech = synthesize_speech("is Diane Jones in today", "rms")
    dialogue = DialogueClient(router.wait_until_idle()).send_utterance(speech)
    assert dialogue.step["say"] == "Do you want Diane Jones?"


def test_shortlist_is_refused_if_its_texts_are_few_of_the_samples():
    texts = {"roads": [(str(number),) for number in range(9)], "trees": []}
    assert reranking.Shortlist.select(texts, 10) == ({"roads": texts["roads"][:5]}, 0.5)
    assert reranking.Shortlist.select(texts, 11) is None


def test_service_routes_and_warns_without_the_larger_encoder(tmp_path, vosk_model, monkeypatch):
    monkeypatch.setattr(encoders, "RERANKING_ENCODER", str(tmp_path))
    monkeypatch.setattr(model_registry, "load_reranker", encoders.load_reranker.__wrapped__)
    with InProcessServer(tmp_path / "data", model=str(vosk_model), reranking=True) as server:
        router = RouterClient(server).update_settings().add_examples(EXAMPLES)
        assert "Reranking is off" in router.get()["missing"][0]
        assert "parking" in get_probabilities(router, UNCERTAIN_REQUEST)
