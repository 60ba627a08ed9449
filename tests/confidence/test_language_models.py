import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from callrouter.confidence.maxent import Maxent
from callrouter.confidence.melm import Melm, generate_events
from callrouter.confidence.ngrams import BidirectionalTrigramModel, Trigrams
from callrouter.confidence.trees import parse_tree


def build_tree(text):
    return parse_tree(text, str.split)


def test_maxent_agrees_with_logistic_regression():
    random = np.random.default_rng(0)
    present = random.random((300, 4)) < 0.5
    outcomes = (present @ random.normal(size=(4, 3)) + random.gumbel(size=(300, 3))).argmax(axis=1)
    histories = [[str(question) for question in np.flatnonzero(row)] for row in present]
    actual = Maxent.train(histories, outcomes, 3, variance=0.5).predict_log_probabilities(histories)
    reference_model = LogisticRegression(C=0.5, fit_intercept=False).fit(present, outcomes)
    assert np.exp(actual) == pytest.approx(reference_model.predict_proba(present), abs=1e-3)


def test_melm_history_has_seven_predicates():
    token_events = list(generate_events(build_tree("[GO from [CITY new york] to rome]")))
    assert [event.token.strip() for event in token_events] == [
        *("from", "[CITY", "new", "york", "]CITY", "to", "rome", "]")
    ]
    assert token_events[3].history[3:6] == ("L CITY", "LN CITY 1", "LNw CITY 1  new")
    assert token_events[6].history == (
        *("unigram", "bigram  to", "trigram ]CITY  to"),
        *("L GO", "LN GO 4", "LNw GO 4  to", "OM CITY 1"),
    )


def test_melm_is_normalised_and_smoothed():
    melm = Melm.train([build_tree("[GO from [CITY york] to rome now]")] * 5)
    assert len(melm.tokens) == 3 * 3  # No cell is spare, so every outcome has a token.
    for event in generate_events(build_tree("[OTHER to from zebra york]")):
        probabilities = np.exp(melm.predict_log_probabilities([event.history] * 9, melm.tokens))
        assert probabilities.sum() == pytest.approx(1)
        assert probabilities.min() > 1e-4


def test_melm_uses_context_beyond_trigram():
    melm = Melm.train([build_tree("[CARD i need a card]"), build_tree("[LOAN i need a loan]")] * 20)
    matching, mismatched = (
        melm.score_words(build_tree(f"[{r} i need a card]")) for r in ("CARD", "LOAN")
    )
    assert matching[-1] > mismatched[-1] + 2


def test_trigrams_are_normalised():
    probabilities, _ = Trigrams.train([[2, 3, 4], [2, 3, 2], [4]], 6).predict(
        np.array([2, 3, 5, 1, 4])
    )
    assert probabilities.sum(axis=1) == pytest.approx(1)


def test_competitor_score_rises_when_similar_word_is_likelier():
    ngram_model = BidirectionalTrigramModel.train(
        [["my", "card", "broke"], ["the", "car", "park"], ["a", "loan"]] * 5
    )
    card, car, loan = (
        ngram_model.compute_features(["my", w, "broke"])["rivals"][1]
        for w in ("card", "car", "loan")
    )
    assert car > loan > card
