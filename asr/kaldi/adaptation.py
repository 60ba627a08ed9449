"""Language model adaptation: a router's n-grams, interpolated with the background model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from callrouter.asr.kaldi.compiled_model import ORDER, BackgroundModel
from callrouter.asr.kaldi.compounds import select_compounds, write_compounds
from callrouter.asr.kaldi.model_directories import DIGIT_RUN_WEIGHTS, write_word_model
from callrouter.asr.kaldi.ngrams import BOUNDARY, NgramModel, concatenate_sentences
from callrouter.asr.kaldi.rare_words import (
    build_extra_pronunciations,
    compute_name_bonuses,
    join_phrases,
)
from callrouter.asr.recognition import Pronunciations, Sentences
from callrouter.asr.text_normalization import list_digit_words

INTERPOLATION_WEIGHT = 0.5
"""The in-domain weight. The background keeps the rest, so new topics are still recognized."""
SEEN_HISTORY_WEIGHT_RANGE = (0.6, 0.98)
"""The in-domain weight after an in-domain history, from varied to templated text."""
HALF_WEIGHT_TOKENS = 200
"""The corpus size at which the in-domain weights are halved."""
RESCALING_EXPONENT = 0.5
"""Damps the ratio of a word's adapted probability to its background probability."""
MAX_RESCALING_FACTOR = 50
HELD_OUT_STRIDE = 5
MAX_NGRAMS = 150_000
SECOND_LANGUAGES = ("en", "es")
"""The languages whose digits a router's text may list for a model of another language."""


def write_adapted_model(
    directory: Path,
    background: BackgroundModel,
    sentences: Sentences,
    pronunciations: Pronunciations,
) -> None:
    """Write to `directory` a Vosk model adapted to `sentences` and `pronunciations`.

    Writes nothing if no word is pronounceable.
    """
    sentences, foreign_digits = _extract_foreign_digits(background, sentences)
    sentences = [*sentences, *join_phrases(sentences, pronunciations)]
    extra = build_extra_pronunciations(background, sentences, pronunciations)
    words, tokens = list(background.vocabulary.words), dict(background.pronouncer.tokens)
    reserved_tokens = (token for token, word in enumerate(words) if not word)
    for word, token in zip(
        [word for word in extra if word not in tokens], reserved_tokens, strict=False
    ):
        words[token], tokens[word] = word, token
    encoded = (tuple(tokens[word] for word in sentence if word in tokens) for sentence in sentences)
    if not (text := list(filter(None, encoded))):
        return
    in_domain = NgramModel.estimate(
        concatenate_sentences(text), background.language_model.radix, ORDER
    )
    size = sum(map(len, text)) + len(text)
    shrinkage = size / (size + HALF_WEIGHT_TOKENS)
    seen_history_weight = np.clip(
        shrinkage * _estimate_interpolation_weight(text, background.language_model),
        shrinkage * SEEN_HISTORY_WEIGHT_RANGE[0],
        SEEN_HISTORY_WEIGHT_RANGE[1],
    )
    language_model = (
        _rescale_background(background.language_model, in_domain)
        .interpolate(in_domain, shrinkage * INTERPOLATION_WEIGHT, seen_history_weight)
        .prune(MAX_NGRAMS)
    )
    if digit_tokens := [tokens[word] for word in foreign_digits if word in tokens]:
        language_model = language_model.boost_runs(np.array(digit_tokens), DIGIT_RUN_WEIGHTS)
    to_positional_phones = background.pronouncer.phones.to_positional_phones
    entries = [
        (tokens[w], to_positional_phones(base_phones))
        for w in extra
        if w in tokens
        for base_phones in extra[w]
    ]
    bonuses = np.zeros(len(words))
    for word, bonus in compute_name_bonuses(background, sentences, extra):
        bonuses[tokens.get(word, BOUNDARY)] = bonus
    vocabulary = replace(
        background.vocabulary,
        words=words,
        lexicon=background.vocabulary.lexicon.with_entries(entries),
    )
    write_word_model(directory, background.acoustic_model, vocabulary, language_model, bonuses)
    write_compounds(
        directory, select_compounds(background.compounds, sentences, background.pronouncer)
    )


def _rescale_background(background: NgramModel, in_domain: NgramModel) -> NgramModel:
    """Return `background` with the words of `in_domain` likelier in all of its n-grams.

    A few examples give a router's words but not their contexts. With "lost" and "card" among them,
    this favours "i lost my card" too.
    """
    tokens, probabilities = background.levels[0]
    ratios = in_domain.levels[0].get(tokens, 0.0) / probabilities
    factors = np.ones(background.radix)
    factors[tokens] = (1 + INTERPOLATION_WEIGHT * (ratios - 1)) ** RESCALING_EXPONENT
    factors[BOUNDARY] = 1
    return background.scale_tokens(factors.clip(max=MAX_RESCALING_FACTOR))


def _extract_foreign_digits(
    background: BackgroundModel, sentences: Sentences
) -> tuple[Sentences, list[str]]:
    """Return `sentences` with those that list another language's digits as one, and the digits.

    Each digit follows all the others there, so Kneser-Ney smoothing would make it as likely in
    any context as the commonest words. Only runs of digits should be likely.
    """
    own_digits = {background.vocabulary.words[token] for token in background.vocabulary.digits}
    for digits in map(list_digit_words, SECOND_LANGUAGES):
        others = [sentence for sentence in sentences if set(sentence).difference(digits)]
        if len(others) < sum(map(bool, sentences)) and not own_digits.issuperset(digits):
            return [digits, *others], digits
    return sentences, []


def _estimate_interpolation_weight(text: list[tuple[int, ...]], background: NgramModel) -> float:
    """Return the in-domain weight that maximizes the likelihood of held-out `text`."""
    distinct = list(dict.fromkeys(text))
    if len(distinct) < 10 * HELD_OUT_STRIDE:
        return 0
    held_out = concatenate_sentences(distinct[::HELD_OUT_STRIDE])
    del distinct[::HELD_OUT_STRIDE]
    in_domain = NgramModel.estimate(concatenate_sentences(distinct), background.radix, ORDER)
    earlier = np.append(BOUNDARY, held_out[:-2]) * (held_out[:-1] != BOUNDARY)
    trigrams = (earlier * background.radix + held_out[:-1]) * background.radix + held_out[1:]
    in_domain_scores, background_scores = (
        model.compute_probabilities(trigrams, 2) + 1e-12 for model in (in_domain, background)
    )
    weights = np.linspace(0, 1, 101)[:, None]
    return float(
        weights[
            np.log(weights * in_domain_scores + (1 - weights) * background_scores)
            .sum(axis=1)
            .argmax(),
            0,
        ]
    )
