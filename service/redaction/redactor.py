"""The redaction stage. Only its output is stored, learned from or sent on, and nothing alters it.

Redaction fails closed: near a credential cue, in this turn or the last and in any hypothesis, only
allowlisted words remain.
"""

import math
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from itertools import groupby

from callrouter.asr.recognition import Phone
from callrouter.service.redaction import typed_text
from callrouter.service.redaction.allowlist import EMPTY_ALLOWLIST, Allowlist
from callrouter.service.redaction.cues import contains_cue
from callrouter.service.redaction.disclosure import NO_DISCLOSURE, Disclosure
from callrouter.service.redaction.fragments import find_fragment_indices, find_known_phrase_indices
from callrouter.service.redaction.hypothesis import TIME_MARGIN_SECONDS, RedactionInput
from callrouter.service.redaction.introduction import IntroductionDetector
from callrouter.service.redaction.names import NameClassifier
from callrouter.service.redaction.phones import find_digit_phones
from callrouter.service.redaction.spans import (
    find_allowlisted_numbers,
    find_sensitive_indices,
    find_unlisted_indices,
)
from callrouter.service.redaction.token_sequence import MASK, group_consecutive

SpellingCorrection = Callable[[Sequence[str]], Sequence[str]]
"""Returns one corrected word for each of its words."""


@dataclass(frozen=True)
class RedactionContext:
    allowlist: Allowlist = EMPTY_ALLOWLIST
    follows_cue: bool = False
    """The caller's last turn had a credential cue."""
    disclosure: Disclosure = NO_DISCLOSURE
    """What `DisclosureClassifier` found in an earlier redaction of this turn."""


DEFAULT_CONTEXT = RedactionContext()


@dataclass(frozen=True)
class Introduction:
    """The caller's introduction. It goes to the agent, and never into a record."""

    text: str
    name: str
    is_whole_utterance: bool
    """Nothing else was said, so the request is still to come."""
    time_spans: Sequence[tuple[float, float]]
    """Its start and end seconds in the audio. A caller may introduce themselves twice."""


@dataclass(frozen=True)
class RedactionResult:
    words: tuple[str, ...]
    """With one `MASK` for each sensitive span, which also hides its length."""
    phones: tuple[str, ...]
    confidences: tuple[float, ...]
    introduction: Introduction | None
    has_cue: bool
    """This turn has a credential cue, so the next one may hold the secret."""
    is_sensitive: bool
    """The audio may reveal a secret."""


@dataclass(frozen=True)
class _IntroductionIndices:
    whole: Set[int] = frozenset()
    name: Set[int] = frozenset()


@dataclass(frozen=True)
class Redactor:
    language: str
    name_classifier: NameClassifier

    def redact_text(
        self,
        text: str,
        context: RedactionContext = DEFAULT_CONTEXT,
        correct_spelling: SpellingCorrection = list,
    ) -> RedactionResult:
        """Return a caller's `text` redacted in `context`, after `correct_spelling`."""
        words = typed_text.tokenize_caller_text(text, self.language, context.allowlist)
        original = RedactionInput.from_text(words, self.language)
        corrected = RedactionInput.from_text(correct_spelling(words), self.language)
        # The original is first, so that the agent gets the caller's name uncorrected.
        return self._redact(corrected, _deduplicate(original, corrected), context)

    def redact_speech(
        self,
        selected: RedactionInput,
        alternatives: Sequence[RedactionInput] = (),
        context: RedactionContext = DEFAULT_CONTEXT,
    ) -> RedactionResult:
        """Return `selected` without anything that is sensitive in it or in `alternatives`."""
        return self._redact(selected, _deduplicate(selected, *alternatives), context)

    def redact_example(self, text: str, keep_introduction: bool = False) -> tuple[str, ...]:
        """Return the redacted words of an operator's `text`, which is its own allowlist."""
        words = typed_text.tokenize_example_text(text, self.language)
        hypothesis = RedactionInput.from_text(words, self.language)
        allowlist = Allowlist.from_sentences(
            [words], find_allowlisted_numbers(words, self.language)
        )
        indices = find_sensitive_indices(hypothesis.sequence, allowlist)
        introduction = _IntroductionIndices()
        if not keep_introduction:
            _, introduction = self._find_introduction([hypothesis], DEFAULT_CONTEXT, has_cue=False)
        return _mask_words(hypothesis, indices, introduction.whole)[0]

    def _redact(
        self,
        selected: RedactionInput,
        hypotheses: Sequence[RedactionInput],
        context: RedactionContext,
    ) -> RedactionResult:
        has_cue = context.disclosure.is_cue or any(
            contains_cue(each.texts, each.phone_symbols, self.language) for each in hypotheses
        )
        is_near_cue = has_cue or context.follows_cue
        detections = [(each, detect_pii(each, context.allowlist)) for each in hypotheses]

        def project_detections(target: RedactionInput) -> set[int]:
            return set().union(*(target.project_indices(*each) for each in detections))

        sequence, allowlist = selected.sequence, context.allowlist
        secret_words = context.disclosure.secret_words
        sensitive_indices = project_detections(selected)
        sensitive_indices |= {i for i, word in enumerate(selected.texts) if word in secret_words}
        if is_near_cue:
            sensitive_indices |= find_unlisted_indices(sequence, allowlist)
        if is_near_cue and sequence.is_speech:
            sensitive_indices |= find_fragment_indices(sequence, allowlist, sensitive_indices)
        source, found = self._find_introduction(hypotheses, context, has_cue)
        removed_indices = selected.project_indices(source, found.whole)
        words, confidences = _mask_words(selected, sensitive_indices, removed_indices)

        phones = _remove_phones(selected.phones, selected, sensitive_indices | removed_indices)
        for hypothesis, indices in [*detections, (source, found.whole)]:
            phones = _remove_phones(phones, hypothesis, indices)
        if is_near_cue:  # the recognizer may have deleted the secret, or taken it for other words
            known_indices = find_known_phrase_indices(sequence, allowlist)
            known_indices -= sequence.low_confidence_indices
            phones = _remove_phones(phones, selected, {*range(len(sequence.words))} - known_indices)
            phones = [p for p in phones if selected.find_overlapping_indices(p.start, p.end)]

        introduction = None
        if found.whole:
            hidden_indices = project_detections(source)
            introduction = Introduction(
                _join_words(source, found.whole, hidden_indices),
                _join_words(source, found.name, hidden_indices),
                is_whole_utterance=len(removed_indices) == len(selected.words),
                time_spans=[
                    _get_time_span(source, span) for span in group_consecutive(found.whole)
                ],
            )
        is_sensitive = is_near_cue or bool(secret_words) or any(each for _, each in detections)
        symbols = tuple(phone.symbol for phone in phones)
        return RedactionResult(words, symbols, confidences, introduction, has_cue, is_sensitive)

    def _find_introduction(
        self, hypotheses: Sequence[RedactionInput], context: RedactionContext, has_cue: bool
    ) -> tuple[RedactionInput, _IntroductionIndices]:
        """Return the first of `hypotheses` that has an introduction, and the indices of it."""
        for hypothesis in hypotheses:
            detector = IntroductionDetector(hypothesis, context.allowlist, self.name_classifier)
            if spans := detector.find_spans(has_cue, context.follows_cue):
                return hypothesis, _IntroductionIndices(
                    {index for span in spans for index in span.indices},
                    set(spans[-1].name_indices),
                )
        return hypotheses[0], _IntroductionIndices()


def _deduplicate(*hypotheses: RedactionInput) -> list[RedactionInput]:
    return [each for index, each in enumerate(hypotheses) if each not in hypotheses[:index]]


def detect_pii(hypothesis: RedactionInput, allowlist: Allowlist = EMPTY_ALLOWLIST) -> set[int]:
    """Return the indices of the words of `hypothesis` that a detector matches."""
    phones = hypothesis.phones
    digit_phone_indices = [
        index
        for run in find_digit_phones(hypothesis.phone_symbols)
        for index in hypothesis.find_overlapping_indices(
            phones[run.start].start, phones[run.stop - 1].end
        )
    ]
    return find_sensitive_indices(hypothesis.sequence, allowlist, digit_phone_indices)


def _mask_words(
    hypothesis: RedactionInput, sensitive_indices: Set[int], removed_indices: Set[int]
) -> tuple[tuple[str, ...], tuple[float, ...]]:
    """Return the words and confidences of `hypothesis` that remain, with `MASK` for each gap.

    `removed_indices` leave no `MASK`, unless they are all the words: the caller was not silent.
    """
    indices = [index for index in range(len(hypothesis.words)) if index not in removed_indices]
    if not indices:
        indices, sensitive_indices = sorted(removed_indices), removed_indices
    confidences = hypothesis.confidences or [1.0] * len(hypothesis.words)
    pairs: list[tuple[str, float]] = []
    for is_sensitive, run in groupby(indices, sensitive_indices.__contains__):
        kept = ((hypothesis.texts[i], round(float(confidences[i]), 3)) for i in run)
        pairs += [(MASK, 1.0)] if is_sensitive else kept
    words = tuple(word for word, _ in pairs)
    return words, tuple(value for _, value in pairs) if hypothesis.confidences else ()


def _remove_phones(
    phones: Sequence[Phone], hypothesis: RedactionInput, indices: Set[int]
) -> Sequence[Phone]:
    """Return `phones` without those of the words of `hypothesis` at `indices`."""
    for span in group_consecutive(indices) if phones else ():
        start, end = _get_time_span(hypothesis, span)
        phones = [phone for phone in phones if phone.end <= start or phone.start >= end]
    return phones


def _get_time_span(hypothesis: RedactionInput, span: range) -> tuple[float, float]:
    """Return the seconds between the neighbours of `span`: the recognizer may have lost a word."""
    before, after = hypothesis.words[: span.start], hypothesis.words[span.stop :]
    start = max(before[-1].end - TIME_MARGIN_SECONDS, 0) if before else 0
    return start, after[0].start + TIME_MARGIN_SECONDS if after else math.inf


def _join_words(hypothesis: RedactionInput, indices: Set[int], hidden_indices: Set[int]) -> str:
    other_indices = set(range(len(hypothesis.words))) - indices
    return " ".join(_mask_words(hypothesis, hidden_indices, other_indices)[0])
