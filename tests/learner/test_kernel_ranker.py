"""Accuracy, calibration and memory bounds of the kernel ranker."""

import numpy as np
import pytest

from callrouter.learner import rate_limiting, window
from callrouter.learner.default import contradictions, exact_match, exemplars
from callrouter.learner.model import SPOT_CHECK_RATE, RoutingModel
from callrouter.learner.trial import Policy, Trial

BANK_EXAMPLES = {
    "replace_card": ["i lost my card", "send me a replacement card"],
    "pay_bill": ["i want to pay my bill", "make a payment"],
    "balance": ["what is my balance", "how much money do i have"],
}


def compute_accuracy(outcomes):
    return np.mean([is_correct for _, is_correct in outcomes])


@pytest.fixture
def bank_model(encode_text):
    model = RoutingModel()
    for name, texts in BANK_EXAMPLES.items():
        for text in texts:
            model.learn(Trial(encode_text(text), name), 3)
    return model


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "good morning this is maria jones my wallet was stolen with my visa in it",
            "replace_card",
        ),
        ("hello um my name is sam lee and i need to settle my electricity bill today", "pay_bill"),
        ("balance", "balance"),
    ],
)
def test_ranker_generalizes_from_two_examples_per_class(bank_model, encode_text, text, expected):
    decision = bank_model.decide(encode_text(text), Policy(), list(BANK_EXAMPLES))
    assert (decision.action, decision.options[0].destination) == ("offer", expected)


def test_decide_rejects_off_topic_request_with_options(bank_model, encode_text):
    decision = bank_model.decide(
        encode_text("play some jazz in the kitchen"), Policy(), list(BANK_EXAMPLES)
    )
    assert (decision.action, len(decision.options)) == ("reject", 3)


def test_decide_has_low_confidence_for_paused_destination(bank_model, encode_text):
    assert bank_model.decide(encode_text("i lost my card"), Policy(), ["pay_bill"]).confidence < 0.1


def test_refusals_rotate_the_first_option(bank_model, encode_text):
    utterance, offers = encode_text("i need to pay for my new card"), []
    for _ in range(12):
        offers.append(
            bank_model.decide(utterance, Policy(1), list(BANK_EXAMPLES)).options[0].destination
        )
        bank_model.learn(Trial(utterance, None, (offers[-1],)), 1)
    assert offers[0] != offers[1]
    assert set(offers) == set(BANK_EXAMPLES)


def test_exact_match_resists_noise_but_follows_drift(bank_model, encode_text):
    utterance = encode_text("my card is lost")

    def send_feedback(chosen, times):
        for _ in range(times):
            options = bank_model.decide(utterance, Policy(2), list(BANK_EXAMPLES)).options
            offered = tuple(option.destination for option in options)
            bank_model.learn(Trial(utterance, chosen if chosen in offered else None, offered), 2)
        return bank_model.decide(utterance, Policy(2), list(BANK_EXAMPLES)).options[0].destination

    send_feedback("replace_card", 300)
    assert send_feedback(None, 1) == "replace_card"
    assert send_feedback("balance", 30) == "balance"


def test_ranker_learns_from_binary_feedback(make_simulator):
    simulator = make_simulator(noise=2)
    model = simulator.train_model(RoutingModel(), examples_per_class=1)
    outcomes = [simulator.simulate_call(model, Policy(1)) for _ in range(600)]
    assert compute_accuracy(outcomes[:50]) < 0.75
    assert compute_accuracy(outcomes[-200:]) > 0.9


def test_ranker_is_invariant_to_example_order(make_simulator):
    simulator = make_simulator(noise=3)
    examples = [
        Trial(simulator.generate_utterance(name), name)
        for name in simulator.names
        for _ in range(10)
    ]
    by_destination, shuffled = RoutingModel(), RoutingModel()
    for trial, i in zip(examples, simulator.random.permutation(80), strict=True):
        by_destination.learn(trial, 3)
        shuffled.learn(examples[i], 3)
    for name in simulator.names:
        utterance = simulator.generate_utterance(name)
        one, other = (
            m.decide(utterance, Policy(), simulator.names) for m in (by_destination, shuffled)
        )
        assert one.options[0].destination == other.options[0].destination
        assert one.confidence == pytest.approx(other.confidence, abs=1e-3)


def test_model_size_is_bounded(make_simulator, monkeypatch):
    monkeypatch.setattr(exemplars, "CAPACITY", 16)
    monkeypatch.setattr(contradictions, "RECENT_CAPACITY", 1)
    monkeypatch.setattr(contradictions, "HELD_CAPACITY", 1)
    monkeypatch.setattr(window, "WINDOW_SIZE", 100)
    monkeypatch.setattr(exact_match, "CAPACITY", 100)
    monkeypatch.setattr(rate_limiting, "CAPACITY", 100)
    simulator = make_simulator(topics=3, noise=3)
    model, sizes = simulator.train_model(RoutingModel(), examples_per_class=300), []
    for _ in range(2):
        for _ in range(300):
            simulator.simulate_call(model, Policy(1))
        sizes.append(len(model.to_bytes()))
    refusal_buffer_bytes = 3 * 4 * (64 + 128 + 8)
    variable_length_bytes = 200  # Numbers in JSON, and the n-grams of a recent request.
    assert sizes[1] - sizes[0] <= refusal_buffer_bytes + variable_length_bytes


@pytest.mark.parametrize("algorithm", ["default", "modified_multiplicative"])
def test_probabilities_are_calibrated(make_simulator, algorithm):
    simulator = make_simulator(noise=4)
    model = simulator.train_model(RoutingModel(algorithm), examples_per_class=100)
    outcomes = [simulator.simulate_call(model) for _ in range(1500)][500:]
    asked = sorted((o for o in outcomes if o[0].action == "offer"), key=lambda o: o[0].confidence)
    assert len(asked) > 400
    for half in asked[: len(asked) // 2], asked[len(asked) // 2 :]:
        mean_confidence = np.mean([decision.confidence for decision, _ in half])
        assert mean_confidence == pytest.approx(compute_accuracy(half), abs=0.07)


def test_routing_meets_precision_and_spot_check_rate(make_simulator):
    simulator = make_simulator(noise=3.2)
    model = simulator.train_model(RoutingModel(), examples_per_class=20)
    outcomes = [simulator.simulate_call(model, Policy(precision=0.95)) for _ in range(2000)]
    routed = [outcome for outcome in outcomes if outcome[0].action == "route"]
    spot_checks = [decision for decision, _ in outcomes if decision.weight > 1]
    assert all(decision.action != "route" for decision, _ in outcomes[: window.MIN_CALLS])
    assert compute_accuracy(outcomes) < 0.9
    standard_error = (0.95 * 0.05 / len(routed)) ** 0.5
    assert compute_accuracy(routed) >= 0.95 - standard_error
    assert len(routed) > 300
    assert len(spot_checks) / (len(spot_checks) + len(routed)) == pytest.approx(
        SPOT_CHECK_RATE, abs=0.03
    )
    loose, strict, perfect = model.compute_coverage([0.9, 0.97, 1.0])
    assert loose > strict > perfect == 0
    assert all(simulator.simulate_call(model)[0].action != "route" for _ in range(20))


@pytest.mark.parametrize("algorithm", ["default", "multiplicative"])
def test_rejection_rate_holds_without_feedback_on_rejected_calls(make_simulator, algorithm):
    simulator = make_simulator(noise=2)
    model = simulator.train_model(RoutingModel(algorithm), examples_per_class=20)
    decisions = [
        simulator.simulate_call(model, Policy(rejection_rate=0.3))[0] for _ in range(1500)
    ][500:]
    assert np.mean([d.action == "reject" for d in decisions]) == pytest.approx(0.3, abs=0.08)
