"""Detects the caller's introduction: "hi, my name is NAME", "this is NAME" or "NAME speaking".

A name that the caller asks for, as in "can I speak to NAME", is no introduction.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from callrouter.service.languages.phrases import compute_match_score
from callrouter.service.redaction.allowlist import Allowlist
from callrouter.service.redaction.hypothesis import RedactionInput
from callrouter.service.redaction.names import NameClassifier
from callrouter.service.redaction.triggers import load_introduction_lexicon

MAX_NAME_WORDS = 5  # a recognizer splits an unknown name into several words
MAX_LEADING_WORDS = 4  # before any opener but an explicit one, as in "oh yes hello there"
MIN_NAME_SCORE = 0.15  # above 0, since losing a word of the request is the costlier error
MIN_EXPECTED_NAME_SCORE = -0.3  # after "my name is" or a first name
MIN_OPENER_PHONE_SCORE = 0.7  # two edits in seven phones
MAX_LEADING_PHONES = 16


@dataclass(frozen=True)
class IntroductionSpan:
    indices: range
    """The greeting, the opener and the name."""
    name_indices: range


class IntroductionDetector:
    """Finds the introductions in one `hypothesis`. The words of `allowlist` are topic words."""

    def __init__(
        self, hypothesis: RedactionInput, allowlist: Allowlist, name_classifier: NameClassifier
    ) -> None:
        self._hypothesis, self._sequence = hypothesis, hypothesis.sequence
        self._words = self._sequence.words
        self._allowlist = allowlist
        self._name_classifier = name_classifier
        self._lexicon = load_introduction_lexicon(hypothesis.language)
        self._greeting_indices = self._lexicon.greetings.find_indices(self._words)
        self._title_indices = self._lexicon.titles.find_indices(self._words)

    def find_spans(self, has_cue: bool, follows_cue: bool) -> list[IntroductionSpan]:
        """Return the introductions, given a cue in this turn (`has_cue`) or the last.

        Near a cue, "it's Smith" may give a secret, which the agent must not receive as a name.
        """
        spans = [
            self._build_span(opener.start, name)
            for opener in self._lexicon.explicit_openers.find_spans(self._words)
            if (name := self._find_name(opener.stop, is_explicit=True))
        ]
        if spans or follows_cue:
            return spans
        for start in self._find_leading_indices():
            if span := self._match_leading_introduction(start, has_cue):
                return [span]
        return [] if has_cue else self._match_opener_phones() or self._match_bare_name()

    def _find_leading_indices(self) -> Iterator[int]:
        """Yield the indices that only greetings, function words and doubtful words precede."""
        for index in range(min(len(self._words), MAX_LEADING_WORDS + 1)):
            yield index
            if not (index in self._greeting_indices or self._is_skippable(index)):
                return

    def _match_leading_introduction(self, start: int, has_cue: bool) -> IntroductionSpan | None:
        lexicon, words = self._lexicon, self._words
        is_at_start = self._greeting_indices.issuperset(range(start))
        length = lexicon.partial_openers.get_match_length(words, start)
        if length and not has_cue and (name := self._find_name(start + length)):
            return self._build_span(start, name)
        length = lexicon.ambiguous_openers.get_match_length(words, start)
        may_link_secret = has_cue and lexicon.value_openers.get_match_length(words, start)
        if length and not may_link_secret and (name := self._find_name(start + length)):
            return self._build_span(start, name)
        if is_at_start and not self._is_skippable(start) and start not in self._greeting_indices:
            for stop in range(start + 1, start + MAX_NAME_WORDS):
                length = lexicon.closers.get_match_length(words, stop)
                if length and self._is_name(start) and self._find_name(start).stop >= stop:
                    return IntroductionSpan(range(stop + length), range(start, stop))
        return None

    def _match_opener_phones(self) -> list[IntroductionSpan]:
        """Return the introduction whose opener was misrecognized in the words alone, if any."""
        phones = self._hypothesis.phone_symbols[:MAX_LEADING_PHONES]
        for opener in self._lexicon.opener_phones:
            score = compute_match_score(opener, phones)
            if score < MIN_OPENER_PHONE_SCORE:
                continue
            stop = next(n for n in count(1) if compute_match_score(opener, phones[:n]) == score)
            opener_end = self._hypothesis.phones[stop - 1].end
            start = sum(word.start + word.end < 2 * opener_end for word in self._hypothesis.words)
            if name := self._find_name(start):
                return [IntroductionSpan(range(name.stop), name)]
        return []

    def _match_bare_name(self) -> list[IntroductionSpan]:
        """Return the introduction in "hi, NAME, I need", whose opener is missing or misrecognized.

        One name alone may greet the agent, so it needs a doubtful word before it.
        """
        limit = min(MAX_LEADING_WORDS + MAX_NAME_WORDS, len(self._words))
        stop = start = next((i for i in range(limit) if self._starts_request(i)), 0)
        while start > 0 and not self._is_topic_word(start - 1) and self._is_name(start - 1):
            start -= 1
        doubtful_indices = self._sequence.low_confidence_indices
        is_opener_lost = start - 1 in doubtful_indices and all(
            index in self._greeting_indices or self._is_skippable(index) for index in range(start)
        )
        is_full_name = stop - start > 1 and self._greeting_indices.issuperset(range(start))
        if start < stop and (is_opener_lost or is_full_name):
            return [IntroductionSpan(range(stop), range(start, stop))]
        return []

    def _build_span(self, start: int, name: range) -> IntroductionSpan:
        """Return the span of `name` and the opener at index `start`, with the greeting before."""
        while start - 1 in self._greeting_indices or (
            start - 2 in self._greeting_indices and self._is_name(start - 1)  # "hi Ann, this is"
        ):
            start -= 1
        return IntroductionSpan(range(start, name.stop), name)

    def _find_name(self, start: int, is_explicit: bool = False) -> range:
        """Return the span of the name at index `start`, which may be empty.

        Unless the opener `is_explicit`, one of its words must be classified as a name.
        """
        if self._sequence.get_word(start) in self._lexicon.predicates:
            return range(start, start)
        limit = min(start + MAX_NAME_WORDS, len(self._words))
        clause_end = next((i for i in range(start, limit) if self._starts_request(i)), limit)
        # The request is elsewhere, so this clause is a name unless its words say otherwise.
        is_name_expected = is_explicit and self._starts_request(clause_end)
        stop = start
        for index in range(start, clause_end):
            is_first_name = is_explicit and index == start  # may be a topic word: "Bill"
            is_surname = index == stop == start + 1
            if is_first_name and is_name_expected:
                stop += 1
            elif self._is_topic_word(index) and not is_first_name:
                if not (is_name_expected and index in self._sequence.low_confidence_indices):
                    break
            elif is_explicit and is_surname and index == clause_end - 1:
                stop += 1
            elif self._is_name(index, is_expected=is_first_name or is_surname):
                stop = index + 1
            elif not (is_first_name or self._is_name_fragment(index, is_explicit)):
                break
        else:
            return range(start, clause_end if is_name_expected else stop)
        return range(start, stop)

    def _is_name_fragment(self, index: int, is_explicit: bool) -> bool:
        """Return whether a name may continue after `index`, which is not classified as one."""
        return (
            index in self._sequence.low_confidence_indices
            or index in self._title_indices
            or index in self._greeting_indices
            or (
                is_explicit
                and (self._is_skippable(index) or index in self._sequence.number_indices)
            )
        )

    def _starts_request(self, index: int) -> bool:
        return bool(self._lexicon.request_starts.get_match_length(self._words, index))

    def _is_skippable(self, index: int) -> bool:
        sequence = self._sequence
        return (
            self._words[index] in sequence.triggers.function_words
            or index in sequence.low_confidence_indices
        )

    def _is_topic_word(self, index: int) -> bool:
        word = self._words[index]
        return word not in self._sequence.triggers.function_words and (
            word in self._allowlist.words or self._sequence.is_listed_word(index)
        )

    def _is_name(self, index: int, is_expected: bool = False) -> bool:
        word = self._words[index]
        min_score = MIN_EXPECTED_NAME_SCORE if is_expected else MIN_NAME_SCORE
        return (
            word.replace("'", "").isalpha()
            and not self._sequence.is_listed_word(index)
            and index not in self._title_indices
            and index not in self._sequence.number_indices
            and self._name_classifier.score_word(word) >= min_score
        )
