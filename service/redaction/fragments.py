"""Finds the allowlisted words that may be fragments of a spoken secret.

A recognizer splits an unknown word into known ones: "lavender" into "live under". An allowlist of
single words would store those, and their phones would spell the secret.
"""

from collections.abc import Set
from itertools import pairwise

from callrouter.service.redaction.allowlist import Allowlist
from callrouter.service.redaction.token_sequence import TokenSequence

MIN_PHRASE_WORDS = 3  # a secret often sounds like two words of the router's text: "this card"
MIN_CERTAIN_CONFIDENCE = 0.9


def find_known_phrase_indices(sequence: TokenSequence, allowlist: Allowlist) -> set[int]:
    """Return the indices in `sequence` of cues and of the phrases that are in `allowlist`."""
    words = sequence.words
    return sequence.cue_indices.union(
        *(
            range(start, start + MIN_PHRASE_WORDS)
            for start in range(len(words) - MIN_PHRASE_WORDS + 1)
            if allowlist.contains_phrase(words[start : start + MIN_PHRASE_WORDS])
        )
    )


def find_fragment_indices(
    sequence: TokenSequence, allowlist: Allowlist, sensitive_indices: Set[int]
) -> set[int]:
    """Return the indices of adjacent words that are uncertain or sensitive, outside known phrases.

    One uncertain word may be a short request, so it takes two. `sequence` must be speech.
    """
    known_indices = find_known_phrase_indices(sequence, allowlist) | sequence.link_indices
    doubtful_indices = {
        index
        for index, confidence in enumerate(sequence.confidences)
        if confidence < MIN_CERTAIN_CONFIDENCE and index not in known_indices
    }
    doubtful_indices |= sensitive_indices - sequence.number_indices
    return {
        index
        for pair in pairwise(range(len(sequence.words)))
        if doubtful_indices.issuperset(pair)
        and any(sequence.words[index] not in sequence.triggers.function_words for index in pair)
        for index in pair
    }
