import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from callrouter.asr.kaldi.ngrams import BOUNDARY, NgramModel

RADIX = 6
texts = st.lists(
    st.lists(st.integers(1, RADIX - 1), min_size=1, max_size=6), min_size=1, max_size=12
)


def estimate_model(sentences):
    tokens = [BOUNDARY, *(token for sentence in sentences for token in (*sentence, BOUNDARY))]
    return NgramModel.estimate(np.array(tokens), RADIX, order=3)


def build_probability_table(model):
    """The next token's probabilities, one row for each history of two tokens."""
    return model.compute_probabilities(np.arange(RADIX**3), 2).reshape(-1, RADIX)


@given(texts, texts, st.integers(0, 20))
def test_probabilities_sum_to_one_for_every_history(first_text, second_text, size):
    mixed = estimate_model(first_text).interpolate(estimate_model(second_text), 0.6, 0.9)
    runs = mixed.boost_runs(np.array(first_text[0][:1]), (0, 0.3, 0.8))
    bayesian = mixed.interpolate_prefixes(estimate_model(second_text), 0.1, 0.5, 0.8)
    for model in (estimate_model(first_text), mixed, bayesian, mixed.prune(size), runs):
        assert build_probability_table(model).sum(axis=1) == pytest.approx(1, abs=1e-4)


@given(texts, st.lists(st.floats(0.5, 50), min_size=RADIX, max_size=RADIX))
def test_scale_tokens_renormalizes_every_history(text, factors):
    model = estimate_model(text)
    expected = build_probability_table(model) * factors
    actual = build_probability_table(model.scale_tokens(np.array(factors)))
    assert actual == pytest.approx(expected / expected.sum(axis=1, keepdims=True), abs=1e-3)


@given(texts, st.integers(0, 20))
def test_prune_bounds_size_and_keeps_histories_reachable(text, size):
    _, bigrams, trigrams = estimate_model(text).prune(size).levels
    assert len(bigrams.keys) + len(trigrams.keys) <= 2 * size
    assert set(trigrams.keys // RADIX) <= set(bigrams.keys)


def test_estimate_matches_kneser_ney_example():
    model = estimate_model([[1, 2], [1, 2], [3, 2]])
    unigram = 2 / 5  # two of the five different bigrams end in 2
    bigram = 0.25 + 0.75 * unigram
    trigram = (2 - 0.75 + 0.75 * bigram) / 2
    assert build_probability_table(model)[BOUNDARY * RADIX + 1, 2] == pytest.approx(trigram)
    assert build_probability_table(model)[3 * RADIX + 1, 2] == pytest.approx(bigram)


def test_sample_matches_model_distribution():
    text = estimate_model([[1, 2, 3]] * 200 + [[4, 2, 5]] * 100).sample(2000, 4)
    assert (text == [BOUNDARY, 1, 2, 3]).all(axis=1).mean() == pytest.approx(2 / 3, abs=0.05)
    assert (text == [BOUNDARY, 4, 2, 5]).all(axis=1).mean() == pytest.approx(1 / 3, abs=0.05)
