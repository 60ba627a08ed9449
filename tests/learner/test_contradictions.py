"""Runs of feedback that contradict the examples are held for review."""

from dataclasses import replace

import numpy as np
import pytest

from callrouter.learner.model import RoutingModel
from callrouter.learner.trial import Policy, Trial


@pytest.fixture
def simulator(make_simulator):
    return make_simulator(topics=4)


@pytest.fixture
def model(simulator):
    return simulator.train_model(RoutingModel())


def build_wrong_trials(simulator, count, chosen="d1"):
    offered = ("d0", "d1") if chosen else ("d0",)
    return [
        Trial(simulator.generate_utterance("d0"), chosen, offered, id=f"call-{number}")
        for number in range(count)
    ]


def measure_recall(model, simulator):
    utterances = [simulator.generate_utterance("d0") for _ in range(20)]
    decisions = [model.decide(utterance, Policy(), simulator.names) for utterance in utterances]
    return np.mean([decision.options[0].destination == "d0" for decision in decisions])


@pytest.mark.parametrize("chosen", ["d1", None])
@pytest.mark.parametrize("honest_call_count", [0, 4])
def test_run_is_held_whole_and_teaches_nothing(model, simulator, chosen, honest_call_count):
    trials = build_wrong_trials(simulator, 40, chosen)
    for trial in trials:
        model.learn(trial, 3)
        for _ in range(honest_call_count):
            simulator.simulate_call(model)
    assert set(model.get_held_trial_ids()["d0"]) - {""} == {trial.id for trial in trials}
    assert measure_recall(model, simulator) == 1
    assert list(model.get_decline_alerts()) == ["d0"]


def test_run_retracts_its_first_answer_after_reload(model, simulator):
    probe = simulator.generate_utterance("d0")
    before = model.compute_centered_logits(probe)
    first, *others = build_wrong_trials(simulator, 4)
    model.learn(first, 3)
    assert model.get_held_trial_ids() == {}
    assert model.compute_centered_logits(probe)["d1"] > before["d1"] + 0.5
    model = RoutingModel.from_bytes(model.to_bytes())
    for trial in others:
        model.learn(trial, 3)
    assert model.compute_centered_logits(probe) == pytest.approx(before, abs=1e-3)


def test_approved_run_is_learned(model, simulator):
    for trial in build_wrong_trials(simulator, 40):
        model.learn(replace(trial, correction=True), 3)
    assert model.get_held_trial_ids() == {}
    assert measure_recall(model, simulator) < 0.3


def test_honest_answers_end_the_alert_and_keep_the_run_listed(model, simulator):
    for trial in build_wrong_trials(simulator, 5):
        model.learn(trial, 3)
    for _ in range(20):
        simulator.simulate_call(model, topic="d0")
    assert model.get_decline_alerts() == {}
    assert len(model.get_held_trial_ids()["d0"]) == 5


def test_held_run_follows_merge_and_removal(model, simulator):
    for trial in build_wrong_trials(simulator, 5):
        model.learn(trial, 3)
    model.merge_destinations("d0", "d3")
    assert list(model.get_held_trial_ids()) == ["d3"]
    model.remove_destination("d3")
    assert RoutingModel.from_bytes(model.to_bytes()).get_held_trial_ids() == {}


def test_alshawi_ranker_holds_nothing(simulator):
    model = simulator.train_model(RoutingModel("additive"))
    for trial in build_wrong_trials(simulator, 10):
        model.learn(trial, 3)
    assert model.get_held_trial_ids() == {}


@pytest.mark.parametrize("chosen", ["d1", None])
def test_run_is_held_on_grown_router_with_one_example_each(simulator, chosen):
    model = simulator.train_model(RoutingModel(), 1)
    for _ in range(60):
        simulator.simulate_call(model)
    assert model.get_held_trial_ids() == {}
    trials = build_wrong_trials(simulator, 20, chosen)
    for trial in trials:
        model.learn(trial, 3)
    assert model.get_held_trial_ids() == {"d0": [trial.id for trial in trials]}
    assert measure_recall(model, simulator) == 1
