"""Preprocessing of text and recognition results: word scoring, redaction and encoding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from callrouter.asr.recognition import Recognition, Word
from callrouter.confidence.semantics import (
    ScoredUtterance,
    SemanticModel,
    compute_span_confidence,
)
from callrouter.confidence.sources import TYPED, get_source
from callrouter.learner.encoder import Encoder
from callrouter.learner.trial import Utterance, Vector
from callrouter.service import metrics
from callrouter.service.domain import limits
from callrouter.service.domain.errors import TooLarge
from callrouter.service.domain.records import UtteranceWithEncoder
from callrouter.service.pipeline.rover import WordVote, combine_hypotheses, compute_agreement
from callrouter.service.redaction import Introduction, RedactionContext, typed_text
from callrouter.service.redaction.allowlist import EMPTY_ALLOWLIST, Allowlist
from callrouter.service.redaction.disclosure import NO_DISCLOSURE, load_disclosure_classifier
from callrouter.service.redaction.hypothesis import RedactionInput
from callrouter.service.redaction.name_remnants import find_name_remnants
from callrouter.service.redaction.names import NameClassifier
from callrouter.service.redaction.redactor import (
    DEFAULT_CONTEXT,
    RedactionResult,
    Redactor,
    SpellingCorrection,
)

MIN_AGREEMENT = 0.7
"""The word agreement between two passes at which the `distorted` flag is cleared."""


@dataclass(frozen=True)
class PreprocessedInput:
    recognition: Recognition
    """Not redacted. Used only in the response."""
    scores: ScoredUtterance
    utterance: Utterance
    """Redacted. The only field that is stored or used for training."""
    ranked_utterance: Utterance
    """`utterance` with any words that are only suspected of being a secret or a name. Not stored.

    The suspicion is often wrong, and the word may be the request: "my daughter is choking".
    """
    introduction: Introduction | None
    has_cue: bool
    is_sensitive: bool
    """These three are those of `RedactionResult`."""


class Preprocessor:
    def __init__(self, encoder: Encoder, language: str = "en") -> None:
        self.encoder = encoder
        self.language = language
        self.redactor = Redactor(language, NameClassifier(encoder, language))
        self._disclosure_classifier = load_disclosure_classifier(encoder, language)
        self._untrained_semantics = SemanticModel.train([], {})

    def tokenize_text(self, text: str) -> list[str]:
        """Return the words of `text` in spoken form, unredacted. A literal `#` is kept."""
        return typed_text.tokenize_text(_check_length(text), self.language)

    def process_text(
        self,
        text: str,
        semantics: SemanticModel | None = None,
        context: RedactionContext = DEFAULT_CONTEXT,
        correct_spelling: SpellingCorrection = list,
    ) -> PreprocessedInput:
        """Return a caller's `text` scored by `semantics`, redacted in `context` and encoded.

        `correct_spelling` is applied before redaction.
        """
        recognition, scores = self.score_text(text, semantics)
        redact = partial(self.redactor.redact_text, text, correct_spelling=correct_spelling)
        return self._build_input(recognition, scores, redact, context)

    def score_text(
        self, text: str, semantics: SemanticModel | None
    ) -> tuple[Recognition, ScoredUtterance]:
        """Return the unredacted words of `text`, and their concepts under `semantics`."""
        words = self.tokenize_text(text)
        recognition = Recognition(tuple(Word(word, 0.0, 0.0, 1.0) for word in words))
        return recognition, self._score_words(recognition, TYPED, semantics)

    def build_text_utterance(self, text: str, allowlist: Allowlist = EMPTY_ALLOWLIST) -> Utterance:
        """Return a caller's `text` redacted with `allowlist` and encoded."""
        return self.process_text(text, context=RedactionContext(allowlist)).utterance

    def build_example_utterance(self, text: str, keep_introduction: bool = False) -> Utterance:
        """Return the redacted and encoded utterance for an operator's example `text`."""
        return self._build_utterance(self.redact_example_text(text, keep_introduction))

    def redact_example_text(self, text: str, keep_introduction: bool = False) -> list[str]:
        """Return the redacted words of an operator's `text`."""
        return list(self.redactor.redact_example(_check_length(text), keep_introduction))

    def process_recognition(
        self,
        recognition: Recognition,
        source: str,
        semantics: SemanticModel | None = None,
        context: RedactionContext = DEFAULT_CONTEXT,
        alternatives: Sequence[Recognition] = (),
    ) -> PreprocessedInput:
        """Return `recognition` scored by `semantics`, redacted in `context` and encoded.

        `source` selects the confidence model. What is sensitive in `alternatives`, which are other
        recognitions of the same audio, is redacted too.
        """
        scores = self._score_words(recognition, source, semantics)
        confidences = () if source == TYPED else scores.confidences
        redact = partial(
            self.redactor.redact_speech,
            RedactionInput(self.language, recognition.words, recognition.phones, confidences),
            [self._build_hypothesis(each, semantics) for each in alternatives],
        )
        return self._build_input(recognition, scores, redact, context)

    def process_two_passes(
        self,
        first: Recognition,
        second: Recognition,
        semantics: SemanticModel | None = None,
        context: RedactionContext = DEFAULT_CONTEXT,
    ) -> PreprocessedInput:
        """Return the ROVER combination of `first` and `second`, with the phones of `first`.

        A span that is sensitive in either pass is redacted.
        """
        hypotheses = [self._build_hypothesis(each, semantics) for each in (first, second)]
        first_votes, second_votes = (
            list(map(WordVote, each.words, each.confidences)) for each in hypotheses
        )
        votes = combine_hypotheses(first_votes, second_votes) if second_votes else first_votes
        recognition = replace(
            first,
            words=tuple(vote.word for vote in votes),
            distorted=first.distorted
            and compute_agreement(first_votes, second_votes) < MIN_AGREEMENT,
        )
        confidences = tuple(vote.confidence for vote in votes)
        concepts = (
            replace(
                concept,
                confidence=compute_span_confidence(confidences[concept.first : concept.end]),
            )
            for concept in self._score_words(recognition, TYPED, semantics).concepts
        )
        combined = RedactionInput(self.language, recognition.words, recognition.phones, confidences)
        redact = partial(self.redactor.redact_speech, combined, hypotheses)
        scores = ScoredUtterance(confidences, tuple(concepts))
        return self._build_input(recognition, scores, redact, context)

    def encode_words(self, words: Sequence[str]) -> Vector:
        """Return the embedding of `words`, rounded to the stored float16 precision.

        Ranking and training thus get identical input.
        """
        with metrics.STAGE_SECONDS.labels("encode").time():
            return self.encoder.encode(words).astype(np.float16).astype(np.float32)

    def _score_words(
        self, recognition: Recognition, source: str, semantics: SemanticModel | None
    ) -> ScoredUtterance:
        with metrics.STAGE_SECONDS.labels("score").time():
            return (semantics or self._untrained_semantics).score(recognition.words, source)

    def _build_hypothesis(
        self, recognition: Recognition, semantics: SemanticModel | None
    ) -> RedactionInput:
        source = get_source(recognition.recognizer, recognition.adaptive)
        confidences = self._score_words(recognition, source, semantics).confidences
        return RedactionInput(self.language, recognition.words, recognition.phones, confidences)

    def _build_input(
        self,
        recognition: Recognition,
        scores: ScoredUtterance,
        redact: Callable[[RedactionContext], RedactionResult],
        context: RedactionContext,
    ) -> PreprocessedInput:
        """Return the input that `redact` leaves in `context`, and then for any disclosure in it.

        The disclosure classifier reuses the routing embedding, so only a match is encoded twice.
        """
        redacted, disclosure = redact(context), NO_DISCLOSURE
        stored = ranked = self._encode_redacted(redacted)
        if self._disclosure_classifier and not redacted.has_cue:
            disclosure = self._disclosure_classifier.detect_disclosure(ranked, context.allowlist)
        if names := find_name_remnants(redacted, context.allowlist, self.redactor):
            disclosure = replace(disclosure, secret_words=disclosure.secret_words | names)
        if disclosure != NO_DISCLOSURE:
            redacted = redact(replace(context, disclosure=disclosure))
            stored = self._encode_redacted(redacted)
        return PreprocessedInput(
            recognition,
            scores,
            stored,
            ranked,
            redacted.introduction,
            redacted.has_cue,
            redacted.is_sensitive,
        )

    def _encode_redacted(self, redacted: RedactionResult) -> Utterance:
        return self._build_utterance(redacted.words, redacted.phones, redacted.confidences)

    def _build_utterance(
        self,
        words: Sequence[str],
        phones: Sequence[str] = (),
        word_confidences: Sequence[float] = (),
    ) -> Utterance:
        parts = tuple(words), tuple(phones), tuple(word_confidences), self.encode_words(words)
        return UtteranceWithEncoder(*parts, encoder=self.encoder.name)


def _check_length(text: str) -> str:
    if len(text) > limits.MAX_TEXT_LENGTH:
        raise TooLarge(f"The text is longer than {limits.MAX_TEXT_LENGTH} characters.")
    return text
