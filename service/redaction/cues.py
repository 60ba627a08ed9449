"""Credential cues: words such as "password", near which only allowlisted words are stored."""

from collections.abc import Sequence
from functools import cache

from callrouter.service.languages.phrases import compute_match_score, fold_accents
from callrouter.service.redaction.allowlist import Allowlist
from callrouter.service.redaction.token_sequence import TokenSequence
from callrouter.service.redaction.triggers import load_triggers

MIN_APPROXIMATE_LETTERS = 8  # one edit turns a shorter cue into ordinary words
MIN_LETTER_SCORE = 0.87  # one edit in eight letters: "passwrod", but not "passport"
MIN_PHONE_SCORE = 0.8  # one edit in six phones


def contains_cue(words: Sequence[str], phones: Sequence[str], language: str) -> bool:
    """Return whether `words` or `phones` contain a credential cue of `language`.

    Long cues also match when misspelled, split into several words, or inside a compound.
    """
    triggers, folded = load_triggers(language), list(map(fold_accents, words))
    cue_indices = triggers.credentials.find_indices(folded) | triggers.other_cues.find_indices(
        folded
    )
    letters = "".join(folded)
    return (
        bool(cue_indices - triggers.false_triggers.find_indices(folded))
        or any(
            compute_match_score(cue, letters, MIN_LETTER_SCORE) for cue in _get_long_cues(language)
        )
        or any(compute_match_score(cue, phones, MIN_PHONE_SCORE) for cue in triggers.cue_phones)
    )


def find_allowed_indices(sequence: TokenSequence, allowlist: Allowlist) -> set[int]:
    """Return the indices of the words of `sequence` that may be stored near a cue, except numbers.

    A recognizer turns an unknown password into known words, which then have low confidence. Of
    those, only talk about credentials stays, since it is the likely request: "reset".
    """
    triggers, words = sequence.triggers, sequence.words
    listed_indices = {
        index
        for index, word in enumerate(words)
        if word in triggers.function_words
        or (len(word) > 1 and (word in allowlist.words or word in triggers.units))
    }
    confident_indices = listed_indices - sequence.number_indices - sequence.low_confidence_indices
    talk_indices = sequence.cue_indices | triggers.credential_words.find_indices(words)
    return confident_indices | sequence.link_indices | talk_indices


@cache
def _get_long_cues(language: str) -> set[str]:
    """Return the cues to match approximately, without spaces.

    One that contains a shorter cue is left out: "pin number" would match "tracking number".
    """
    triggers = load_triggers(language)
    cues = {*triggers.credentials, *triggers.other_cues}
    letters = ("".join(cue) for cue in cues if len(cue) == 1 or cues.isdisjoint(zip(cue)))
    return {cue for cue in letters if len(cue) >= MIN_APPROXIMATE_LETTERS}
