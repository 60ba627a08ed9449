"""The files in format_1/ were saved by commit d6ab980, with the decisions that it then made."""

import gzip
import json
from pathlib import Path

import pytest

from callrouter.learner.model import RoutingModel
from callrouter.learner.trial import Policy

FIXTURE_DIRECTORY = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("algorithm", ["default", "modified_multiplicative"])
def test_format_1_model_keeps_decisions_and_stays_trainable(algorithm, make_simulator):
    old = RoutingModel.from_bytes(
        gzip.decompress((FIXTURE_DIRECTORY / f"{algorithm}.gz").read_bytes())
    )
    reloaded = RoutingModel.from_bytes(old.to_bytes())
    assert (old.migrated, reloaded.migrated) == (True, False)
    simulator = make_simulator(3, noise=4, seed=1)
    expected = json.loads((FIXTURE_DIRECTORY / "decisions.json").read_text())[algorithm]
    policy = Policy(1, rejection_rate=0, extra_option_count=2)
    for topic, (destination, probability) in zip(simulator.names * 2, expected, strict=True):
        utterance = simulator.generate_utterance(topic)
        for model in old, reloaded:
            options = model.decide(utterance, policy, simulator.names).options
            [option] = [option for option in options if option.destination == destination]
            # The default learner scores the stored requests with newer weights.
            tolerance = 0.3 if algorithm == "default" else 1e-4
            assert option.probability == pytest.approx(probability, abs=tolerance)
            assert option is options[0] or probability < 0.6
    for _ in range(30):
        simulator.simulate_call(old)
    assert RoutingModel.from_bytes(old.to_bytes()).to_bytes() == old.to_bytes()
