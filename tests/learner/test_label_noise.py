"""Robustness to label noise: examples outweigh calls, and many callers outweigh a few."""

import pytest

from callrouter.learner.default import exemplars
from callrouter.learner.default.exact_match import FeedbackCount, select_retry
from callrouter.learner.model import RoutingModel
from callrouter.learner.trial import Policy, Trial

BANK_EXAMPLES = {
    "replace_card": ["i lost my card", "send me a replacement card"],
    "pay_bill": ["i want to pay my bill", "make a payment"],
    "balance": ["what is my balance", "how much money do i have"],
    "hours": ["when are you open", "what time does the branch close"],
    "loan": ["i would like a loan", "can i borrow some money"],
    "address": ["i have moved house", "change my address"],
}
PARAPHRASES = {
    "replace_card": ["my card is missing", "i need a new card", "i cannot find my debit card"],
    "hours": ["are you open on sunday", "what are your opening hours", "when do you close"],
}
EXAMPLE, COMMON = "i lost my card", "my card has gone missing"

parametrize_k = pytest.mark.parametrize("k", [1, 3])


class RouterHarness:
    def __init__(self, encode_text, k, algorithm="default"):
        self.encode_text, self.k, self.model = encode_text, k, RoutingModel(algorithm)
        for name, texts in BANK_EXAMPLES.items():
            for text in texts:
                self.model.learn(Trial(encode_text(text), name), k)

    def get_options(self, text):
        decision = self.model.decide(self.encode_text(text), Policy(self.k), list(BANK_EXAMPLES))
        return tuple(option.destination for option in decision.options)

    def send_feedback(self, text, expected, times=1, caller=None):
        for _ in range(times):
            offered = self.get_options(text)
            chosen = expected if expected in offered else None
            self.model.learn(Trial(self.encode_text(text), chosen, offered, caller=caller), self.k)


@pytest.fixture
def harness(encode_text, k):
    return RouterHarness(encode_text, k)


@parametrize_k
def test_feedback_30_confirmations_outweigh_5_refusals(harness):
    harness.send_feedback(COMMON, "replace_card", 30)
    harness.send_feedback(COMMON, None, 5)
    assert harness.get_options(COMMON)[0] == "replace_card"


@parametrize_k
@pytest.mark.parametrize("expected", [None, "pay_bill"])
def test_example_text_keeps_its_destination_first(harness, expected):
    harness.send_feedback(EXAMPLE, expected, 100)
    assert harness.get_options(EXAMPLE)[0] == "replace_card"
    for policy in Policy(harness.k, precision=0.9), Policy(harness.k, rejection_rate=0.8):
        assert (
            harness.model.decide(harness.encode_text(EXAMPLE), policy, list(BANK_EXAMPLES)).action
            == "offer"
        )


@pytest.mark.parametrize("k", [3])
def test_decide_omits_paused_destination_of_example(harness):
    decision = harness.model.decide(harness.encode_text(EXAMPLE), Policy(), ["loan"])
    assert [option.destination for option in decision.options] == ["loan"]


def test_exemplar_store_never_evicts_examples_for_calls(make_simulator, monkeypatch):
    monkeypatch.setattr(exemplars, "CAPACITY", 16)
    simulator = make_simulator(topics=3, noise=0.7)
    model, outlier = (
        simulator.train_model(RoutingModel()),
        simulator.generate_utterance("something else"),
    )
    model.learn(Trial(outlier, "d0"), 3)
    near_outlier = type(outlier)((*outlier.words, "please"), vector=outlier.vector)
    for _ in range(150):
        simulator.simulate_call(model, topic="d0")
    assert model.decide(near_outlier, Policy(2), simulator.names).options[0].destination == "d0"


@parametrize_k
@pytest.mark.parametrize("phrases", [(EXAMPLE, "when are you open"), (COMMON, "are you open now")])
def test_label_poisoning_does_not_affect_paraphrases(harness, phrases):
    for _ in range(20):
        for text, true_destination in zip(phrases, PARAPHRASES, strict=True):
            harness.send_feedback(
                text,
                next(
                    (name for name in harness.get_options(text) if name != true_destination), None
                ),
            )
    for name, texts in PARAPHRASES.items():
        assert [harness.get_options(text)[0] for text in texts] == [name] * len(texts)


@parametrize_k
@pytest.mark.parametrize("expected", [None, "balance"])
def test_suppressed_destination_is_retried(harness, expected):
    harness.send_feedback(COMMON, expected, 60)
    for _ in range(20):
        if harness.get_options(COMMON)[0] == "replace_card":
            harness.send_feedback(COMMON, expected)
    assert harness.get_options(COMMON)[0] != "replace_card"
    harness.send_feedback(COMMON, "replace_card", 6)
    assert "replace_card" in harness.get_options(COMMON)


@pytest.mark.parametrize("k", [1])
def test_repeated_wrong_choice_is_held_after_a_refusal_hides_the_destination(harness):
    text = "how much money is in my account"
    while harness.get_options(text) == ("balance",):
        harness.send_feedback(text, None)
    [wrong_destination] = harness.get_options(text)
    harness.send_feedback(text, wrong_destination, 10)
    assert list(harness.model.get_held_trial_ids()) == ["balance"]


@pytest.mark.parametrize("k", [1])
def test_refusal_does_not_promote_the_destination_with_the_closest_examples(harness):
    harness.model.learn(Trial(harness.encode_text(COMMON), "address", correction=True), 1)
    harness.send_feedback(COMMON, "address", 10)
    harness.send_feedback(COMMON, None)
    assert harness.get_options(COMMON) == ("address",)


@parametrize_k
def test_rate_limiter_bounds_influence_of_one_caller(harness):
    harness.send_feedback(COMMON, "replace_card", 5)
    harness.send_feedback(COMMON, None, 50, caller="one")
    assert harness.get_options(COMMON)[0] == "replace_card"
    assert harness.model.get_decline_alerts() == {}
    for number in range(40):
        harness.send_feedback(COMMON, "balance", caller=str(number))
    assert harness.get_options(COMMON)[0] == "balance"


@parametrize_k
def test_rate_limiter_ignores_feedback_over_budget(harness):
    texts = [text for texts in PARAPHRASES.values() for text in texts]
    for text in texts[:4]:
        harness.send_feedback(text, None, caller="one")
    before = harness.model.to_bytes()
    for text in texts[4:]:
        harness.send_feedback(text, None, caller="one")
    assert harness.model.to_bytes() == before


def test_alshawi_ranker_is_not_rate_limited(encode_text):
    identified, anonymous = (RouterHarness(encode_text, 1, "additive") for _ in range(2))
    for _ in range(12):
        identified.send_feedback(COMMON, None, caller="one")
        anonymous.send_feedback(COMMON, None)
        assert identified.get_options(COMMON) == anonymous.get_options(COMMON)


@parametrize_k
def test_correction_overrides_feedback_until_outvoted(harness):
    harness.send_feedback(COMMON, "replace_card", 30)
    harness.model.learn(Trial(harness.encode_text(COMMON), "address", correction=True), harness.k)
    assert harness.get_options(COMMON)[0] == "address"
    harness.send_feedback(COMMON, "replace_card", 30)
    assert harness.get_options(COMMON)[0] == "replace_card"


@parametrize_k
def test_decline_alert_persists_until_acceptance_recovers(harness):
    harness.send_feedback(EXAMPLE, "replace_card", 50)
    harness.send_feedback(EXAMPLE, None, 2)
    assert harness.model.get_decline_alerts() == {}
    harness.send_feedback(EXAMPLE, None, 8)
    assert harness.model.get_decline_alerts() == {"replace_card": pytest.approx(0.8, abs=0.05)}
    harness.send_feedback(EXAMPLE, "replace_card", 15)
    assert harness.model.get_decline_alerts() == {}


@pytest.mark.parametrize("k", [3])
def test_confirmed_outlier_becomes_in_domain(harness):
    outlier_text = "purple giraffe"
    assert (
        harness.model.decide(
            harness.encode_text(outlier_text), Policy(), list(BANK_EXAMPLES)
        ).action
        == "reject"
    )
    expected = harness.get_options(outlier_text)[-1]
    harness.send_feedback(outlier_text, expected, 5)
    decision = harness.model.decide(
        harness.encode_text(outlier_text), Policy(), list(BANK_EXAMPLES)
    )
    assert (decision.action, decision.options[0].destination) == ("offer", expected)


def test_select_retry_falls_back_to_the_class_that_was_refused_first():
    feedback = {7: FeedbackCount(refused=1), 2: FeedbackCount(confirmed=25, refused=1)}
    assert select_retry(feedback, [2, 5]) == ()
    feedback[2].refused += 1
    assert select_retry(feedback, [2, 5]) == (7,)
