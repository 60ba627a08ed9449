"""The adaptive threshold on which options are presented."""

import numpy as np

from callrouter.learner.model import RoutingModel
from callrouter.learner.option_threshold import OptionThreshold
from callrouter.learner.trial import Policy, Trial
from callrouter.learner.window import MIN_CALLS


def test_option_threshold_rises_only_when_miss_rate_is_low():
    confident, uncertain, probabilities = OptionThreshold(), OptionThreshold(), [0.85, 0.1, 0.01]
    assert confident.count_options_to_present(probabilities) == 2
    for _ in range(MIN_CALLS):
        confident.add_probabilities([0.995, 0.004, 0.001])
        uncertain.add_probabilities([0.8, 0.09, 0.05])
    assert (
        confident.count_options_to_present(probabilities),
        uncertain.count_options_to_present(probabilities),
    ) == (1, 2)
    assert [
        confident.count_options_to_present(ranking) for ranking in ([], [0.01], [0.4, 0.3, 0.3])
    ] == [0, 1, 3]


def test_adaptive_option_count_matches_fixed_k_accuracy(make_simulator):
    metrics = {}
    for fixed_k in True, False:
        simulator, calls = make_simulator(noise=2.2), []
        model, policy = (
            simulator.train_model(RoutingModel()),
            Policy(fixed_k=fixed_k, rejection_rate=0),
        )
        for expected in simulator.names * 60:
            utterance = simulator.generate_utterance(expected)
            decision = model.decide(utterance, policy, simulator.names)
            presented = tuple(
                option.destination for option in decision.options[: decision.prompt_option_count]
            )
            model.learn(Trial(utterance, expected if expected in presented else None, presented), 3)
            calls.append((len(presented), expected in presented, expected == presented[0]))
        metrics[fixed_k] = np.mean(calls[-300:], axis=0)
    assert metrics[True][0] == 3 and metrics[False][0] < 1.5
    assert (metrics[False][1:] > metrics[True][1:] - 0.03).all()
