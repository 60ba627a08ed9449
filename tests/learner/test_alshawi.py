"""Alshawi's rules against a reference implementation of the paper's formulas."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from callrouter.learner import alshawi
from callrouter.learner.features import extract_ngram_features
from callrouter.learner.model import ALGORITHMS, RoutingModel, assign_credit
from callrouter.learner.ranker import Feedback
from callrouter.learner.trial import Policy, Trial, Utterance

RULES = ALGORITHMS[1:]


class ReferenceRanker:
    def __init__(self, rule):
        self.rule = rule
        self.p, self.fp, self.fn = (defaultdict(Counter) for _ in range(3))

    def compute_weight(self, y, a, k):
        p, fp, fn = self.p[y][a], self.fp[y][a], self.fn[y][a]
        if p == fp == fn == 0:
            return 0
        exponent = fn - fp + (min(p, fp) / k if "modified" in self.rule else 0)
        return 1.2**exponent if "multiplicative" in self.rule else exponent

    def score(self, x, y, k):
        return round(
            sum(self.compute_weight(y, a, k) * s for a, s in extract_ngram_features(x).items()), 9
        )

    def learn(self, x, true, proposals):
        for a, s in extract_ngram_features(x).items():
            for y in {true, *proposals[:1]} - {None}:
                first = [y] == proposals[:1]
                self.p[y][a] += (y == true) * first * s
                self.fp[y][a] += (y != true) * first * s
                self.fn[y][a] += (y == true) * (not first) * s


utterances = st.builds(
    Utterance,
    st.lists(st.sampled_from(["my", "card", "bill", "lost"]), max_size=5).map(tuple),
    st.lists(st.sampled_from(["K", "AA", "D"]), max_size=5).map(tuple),
)
sequences = st.lists(
    st.tuples(utterances, st.sampled_from("abcde"), st.integers(1, 5), st.booleans()),
    min_size=5,
    max_size=25,
)


@pytest.mark.parametrize("rule", RULES)
@given(sequence=sequences)
def test_alshawi_ranker_matches_reference_formulas(rule, sequence):
    model, reference, known = RoutingModel(rule), ReferenceRanker(rule), []
    for x, true, k, is_example in sequence:
        proposals = sorted(known, key=lambda y: -reference.score(x, y, k))[:k]
        decision = model.decide(x, Policy(k), known)
        assert [option.destination for option in decision.options] == proposals
        if len(known) > 1:
            second, first = sorted(reference.score(x, y, k) for y in known)[-2:]
            features = max(1, sum(extract_ngram_features(x).values()))
            assert decision.margin == pytest.approx((first - second) / features, abs=1e-7)
        if is_example or true not in known:
            model.learn(Trial(x, true), k)
            reference.learn(x, true, proposals)
            known += [true] * (true not in known)
        else:
            chosen = true if true in proposals else None
            model.learn(Trial(x, chosen, tuple(proposals)), k)
            reference.learn(x, chosen, proposals)


def test_ngram_features_match_paper():
    features = extract_ngram_features(Utterance(("my", "my", "card"), ("K", "AA", "R", "D")))
    assert features == {"w:my": 2} | dict.fromkeys(
        [
            *["w:card", "b:my my", "b:my card", "g:my card"],
            *["p:K AA", "p:AA R", "p:R D", "p:K AA R", "p:AA R D", "p:K AA R D"],
        ],
        1,
    )


def test_assign_credit_selects_accumulators():
    assert assign_credit("a", ["a", "b"]) == [("a", "true_positive")]
    assert assign_credit("b", ["a", "b"]) == [("a", "false_positive"), ("b", "false_negative")]
    assert assign_credit(None, ["a", "b"]) == [("a", "false_positive")]
    assert assign_credit("a", []) == [("a", "false_negative")]


def test_multiplicative_scores_do_not_overflow():
    model = RoutingModel("multiplicative")
    model.learn(Trial(Utterance(("card",) * 5000), "a", ("c", "a")), 2)
    model.learn(Trial(Utterance(("card",) * 5001), "b", ("c", "b")), 2)
    decision = model.decide(Utterance(("card",)), Policy(3), ["c", "a", "b"])
    assert [option.destination for option in decision.options] == ["b", "a", "c"]
    assert 0 < decision.margin < np.inf
    assert 0 < decision.confidence <= 1


def test_alshawi_ranker_prunes_rare_features_at_capacity(monkeypatch):
    monkeypatch.setattr(alshawi, "MIN_CELLS", 200)
    monkeypatch.setattr(alshawi, "CELLS_PER_DESTINATION", 10)
    rule = alshawi.AlshawiRanker(multiplicative=False, modified=False)
    for i in range(300):
        rule.learn_call(Utterance(("card", f"rare{i}")), Feedback(0, [1, 0], "", 1, False), 2)
    assert len(rule.save()["features"]) <= 200
    assert list(rule.score(Utterance(("card",)), 1, None).values) == [300, -300, 0]
