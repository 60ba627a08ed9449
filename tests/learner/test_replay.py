import pytest

from callrouter.learner.model import RoutingModel
from callrouter.learner.replay import (
    ReplayOutcome,
    compute_learning_curve,
    replay_calls,
    summarize_outcomes,
)
from callrouter.learner.trial import Decision, Option, Utterance


def build_calls(*names):
    return [(Utterance((name,)), name) for name in names]


def test_replay_counts_unseen_destination_as_error():
    steps = list(
        replay_calls(
            RoutingModel("additive"), build_calls("a", "b", "a", "b", "c"), None, build_calls("c")
        )
    )
    assert [step.correct for step in steps] == [False, False, True, True, True]
    assert [len(step.offered) for step in steps] == [1, 2, 3, 3, 3]


def test_replay_hides_label_that_was_not_offered():
    sequence = [*build_calls("a", "b", "c"), *[(Utterance(("x",)), "c")] * 3]
    steps = list(replay_calls(RoutingModel("additive"), sequence, 1))
    assert [step.offered for step in steps[3:]] == [("a",), ("b",), ("c",)]


def test_summary_and_learning_curve_match_expected_values():
    options = (Option("a", 0.5), Option("b", 0.5))
    expected = "cc" + "cbb" + "aaaaaab"
    steps = [
        ReplayOutcome(w, Decision("offer", 0.5, options, margin=i)) for i, w in enumerate(expected)
    ]
    summary = summarize_outcomes(steps, tail_size=10)
    assert (summary.whole, summary.last, summary.last_offered) == (0.5, 0.6, 0.9)
    assert summary.last_accepted == pytest.approx(6 / 7)
    assert compute_learning_curve(steps, point_count=3) == [(4, 0), (8, 3 / 8), (12, 0.5)]
