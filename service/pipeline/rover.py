"""ROVER: combines two recognizers' hypotheses by confidence voting where they differ.

J. Fiscus, "A post-processing system to yield reduced word error rates", ASRU 1997.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from statistics import fmean

from callrouter.asr.recognition import Word

SUBSTITUTION_BONUS, INSERTION_BONUS = 0.3, 0.15
"""Added to the second recognizer's confidence in a conflict, since its error rate is lower.

The first applies if both recognizers have words there, and the second if only one has.
"""
NULL_CONFIDENCE = 0.5
"""The confidence of an empty hypothesis that is aligned with words of the other recognizer."""


@dataclass(frozen=True)
class WordVote:
    word: Word
    confidence: float


def combine_hypotheses(first: Sequence[WordVote], second: Sequence[WordVote]) -> list[WordVote]:
    """Return the winning words of `first` and `second`, with non-overlapping timestamps."""
    votes: list[WordVote] = []
    for vote in _select_words(first, second):
        # The two recognizers' boundaries differ a little.
        start = max(vote.word.start, votes[-1].word.end if votes else 0)
        word = replace(vote.word, start=start, end=max(vote.word.end, start))
        votes.append(replace(vote, word=word))
    return votes


def compute_agreement(first: Sequence[WordVote], second: Sequence[WordVote]) -> float:
    """Return the fraction of words that `first` and `second` have in common."""
    return _align_hypotheses(first, second).ratio()


def _align_hypotheses(
    first: Sequence[WordVote], second: Sequence[WordVote]
) -> SequenceMatcher[str]:
    texts = ([vote.word.text for vote in votes] for votes in (first, second))
    return SequenceMatcher(None, next(texts), next(texts), autojunk=False)


def _select_words(first: Sequence[WordVote], second: Sequence[WordVote]) -> Iterator[WordVote]:
    for opcode, start, stop, second_start, second_stop in _align_hypotheses(
        first, second
    ).get_opcodes():
        first_votes, second_votes = first[start:stop], second[second_start:second_stop]
        if opcode == "equal":
            yield from map(_merge_matching_votes, first_votes, second_votes)
        elif _join_letters(first_votes) == _join_letters(second_votes):
            yield from first_votes  # a compound, which the first recognizer's lexicon spells
        else:
            yield from _resolve_conflict(first_votes, second_votes)


def _join_letters(votes: Sequence[WordVote]) -> str:
    return "".join(vote.word.text for vote in votes)


def _merge_matching_votes(first: WordVote, second: WordVote) -> WordVote:
    joint_error_probability = (1 - first.confidence) * (1 - second.confidence)
    return WordVote(first.word, 1 - joint_error_probability)


def _resolve_conflict(
    first_votes: Sequence[WordVote], second_votes: Sequence[WordVote]
) -> Iterator[WordVote]:
    bonus = SUBSTITUTION_BONUS if first_votes and second_votes else INSERTION_BONUS
    first_confidence, second_confidence = map(_compute_mean_confidence, (first_votes, second_votes))
    second_wins = second_confidence + bonus > first_confidence
    winner, loser = (second_votes, first_votes) if second_wins else (first_votes, second_votes)
    loser_confidence = _compute_mean_confidence(loser)
    for vote in winner:
        # The posterior probability, given that at most one hypothesis is correct.
        probability = (
            vote.confidence
            * (1 - loser_confidence)
            / max(1 - vote.confidence * loser_confidence, 1e-9)
        )
        yield WordVote(vote.word, probability)


def _compute_mean_confidence(votes: Sequence[WordVote]) -> float:
    return fmean(vote.confidence for vote in votes) if votes else NULL_CONFIDENCE
