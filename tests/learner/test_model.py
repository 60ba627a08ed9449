"""Contract tests for every algorithm."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import numpy as safetensors

from callrouter.learner.checkpoint import FORMAT_VERSION
from callrouter.learner.model import ALGORITHMS, CheckpointError, RoutingModel
from callrouter.learner.trial import Policy, Trial, Utterance

parametrize_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


def build_trained_model(simulator, algorithm, calls=60):
    model = simulator.train_model(RoutingModel(algorithm))
    for _ in range(calls):
        simulator.simulate_call(model)
    return model


def predict_destination(model, utterance, candidates):
    return model.decide(utterance, Policy(), candidates).options[0].destination


@parametrize_algorithm
def test_model_state_is_unchanged_by_reload_and_decide(algorithm, make_simulator):
    original, reloaded = (
        RoutingModel(algorithm),
        RoutingModel.from_bytes(RoutingModel(algorithm).to_bytes()),
    )
    simulator = make_simulator(noise=2.5)
    for step in range(260):
        topic = simulator.names[step % 8]
        utterance, policy = simulator.generate_utterance(topic), Policy(2, precision=0.7)
        decision = original.decide(utterance, policy, simulator.names)
        if step % 3 == 0:
            assert reloaded.decide(utterance, policy, simulator.names) == decision
        offered = tuple(o.destination for o in decision.options) if step % 7 else ()
        trial = Trial(utterance, topic if topic in offered or not offered else None, offered)
        for model in original, reloaded:
            model.learn(trial, 2)
            if step == 150:
                model.merge_destinations("d1", "d0")
                model.remove_destination("d2")
        if step % 37 == 0:
            reloaded = RoutingModel.from_bytes(reloaded.to_bytes())
    assert reloaded.to_bytes() == original.to_bytes()


@parametrize_algorithm
def test_checkpoint_contains_no_plaintext(algorithm, make_simulator):
    assert b"aboutd" not in build_trained_model(make_simulator(), algorithm).to_bytes()


@parametrize_algorithm
def test_decide_returns_descending_probabilities(algorithm, make_simulator):
    simulator = make_simulator(noise=3)
    model = build_trained_model(simulator, algorithm)
    for topic in [*simulator.names, "unheard of"]:
        decision = model.decide(
            simulator.generate_utterance(topic), Policy(20), [*simulator.names, "new", "newer"]
        )
        probabilities = [option.probability for option in decision.options]
        assert len(probabilities) == 10
        assert probabilities == sorted(probabilities, reverse=True)
        assert probabilities[0] == decision.confidence
        assert min(probabilities) >= 0
        assert sum(probabilities) <= 1 + 1e-9


@parametrize_algorithm
def test_decide_breaks_ties_by_candidate_order(algorithm, make_simulator):
    decision = RoutingModel(algorithm).decide(
        make_simulator().generate_utterance("a"), Policy(2), ["z", "a", "m"]
    )
    assert [option.destination for option in decision.options] == ["z", "a"]
    assert decision.confidence == pytest.approx(1 / 3)


@parametrize_algorithm
def test_learn_affects_next_decision(algorithm, make_simulator):
    model, utterance = RoutingModel(algorithm), make_simulator().generate_utterance("a")
    model.learn(Trial(utterance, "b", ("a", "b")), 2)
    assert predict_destination(model, utterance, ["a", "b"]) == "b"


@parametrize_algorithm
def test_model_merges_and_removes_destinations(algorithm, encode_text):
    model = RoutingModel(algorithm)
    for text, name in [("pay bill", "bills"), ("lost card", "cards"), ("new loan", "loans")]:
        model.learn(Trial(encode_text(text), name), 3)
    model.merge_destinations("bills", "loans")
    assert predict_destination(model, encode_text("pay bill"), ["cards", "loans"]) == "loans"
    model.merge_destinations("cards", "plastic")
    assert predict_destination(model, encode_text("lost card"), ["loans", "plastic"]) == "plastic"
    model.remove_destination("plastic")
    assert list(model.compute_centered_logits(encode_text("lost card"))) == ["loans"]
    model.remove_destination("loans")
    model = RoutingModel.from_bytes(model.to_bytes())
    model.learn(Trial(encode_text("lost card"), "again"), 3)
    assert predict_destination(model, encode_text("lost card"), ["loans", "again"]) == "again"


@parametrize_algorithm
def test_model_accepts_empty_utterance(algorithm, make_simulator, encode_text):
    simulator, model = make_simulator(), RoutingModel(algorithm)
    model.learn(Trial(encode_text(""), "d0"), 3)
    model.learn(Trial(encode_text(""), None, ("d0", "d1")), 3)
    assert 0 < model.decide(encode_text(""), Policy(), simulator.names).confidence <= 1


@pytest.fixture(scope="module", params=["default", "modified_multiplicative"])
def serialized_model(request, make_simulator):
    return build_trained_model(make_simulator(3), request.param, calls=30).to_bytes()


@given(data=st.data())
def test_corrupt_checkpoint_is_rejected_or_usable(serialized_model, make_simulator, data):
    arrays = safetensors.load(serialized_model)
    name = data.draw(st.sampled_from(sorted(arrays)))
    array = arrays[name]
    with np.errstate(all="ignore"):
        corrupted = [array[1:], array.astype(np.float16), array * 0, array[None]]
        corrupted += [(array + np.float64(x)).astype(array.dtype) for x in (-3, 1e9, np.nan)]
    arrays[name] = data.draw(st.sampled_from(corrupted))
    try:
        model = RoutingModel.from_bytes(safetensors.save(arrays))
    except CheckpointError:
        return
    decision, _ = make_simulator(3).simulate_call(model, Policy(precision=0.9))
    assert 0 <= decision.confidence <= 1


def test_from_bytes_rejects_invalid_data_and_versions(serialized_model):
    for data in b"", b"\x80\x04pickle", serialized_model[:-1]:
        with pytest.raises(CheckpointError, match="not a saved model"):
            RoutingModel.from_bytes(data)
    with pytest.raises(CheckpointError, match=f"format {FORMAT_VERSION + 1}"):
        RoutingModel.from_bytes(
            safetensors.save(
                safetensors.load(serialized_model) | {"version": np.array([FORMAT_VERSION + 1])}
            )
        )


def test_from_bytes_migrates_format_3(make_simulator):
    simulator = make_simulator()
    model, probe = simulator.train_model(RoutingModel()), simulator.generate_utterance("d0")
    model.learn(Trial(simulator.generate_utterance("d0"), "d1", ("d0", "d1")), 3)
    arrays = safetensors.load(model.to_bytes())
    del arrays["spelling"]
    text_count, phone_count = arrays["recent ngram counts"]
    arrays["recent ngram counts"] = np.array([phone_count])
    arrays["recent ngrams"] = arrays["recent ngrams"][text_count:]
    migrated = RoutingModel.from_bytes(safetensors.save(arrays | {"version": np.array([3])}))
    assert migrated.migrated
    assert migrated.decide(probe, Policy(), simulator.names).options[0].destination == "d0"


def test_learn_leaves_state_unchanged_on_invalid_trial(make_simulator):
    model = build_trained_model(make_simulator(), "default", calls=5)
    before = model.to_bytes()
    with pytest.raises(ValueError, match="needs the utterance's sentence vector"):
        model.learn(Trial(Utterance(("hello",)), "new"), 3)
    with pytest.raises(ValueError, match="has 3 dimensions, but the model learned from 64"):
        model.learn(Trial(Utterance(("hello",), vector=np.ones(3, np.float32)), "new"), 3)
    with pytest.raises(ValueError, match="not finite"):
        model.learn(Trial(Utterance(("hello",), vector=np.full(64, np.nan, np.float32)), "new"), 3)
    with pytest.raises(ValueError, match="an example needs a destination"):
        model.learn(Trial(Utterance(("hello",)), None), 3)
    assert model.to_bytes() == before
