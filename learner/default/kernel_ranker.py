"""The default algorithm: one linear scorer over features of the stored requests.

The features are computed at query time, so a trial applies immediately and the order of examples
does not matter. The scorer's logits are the prior for the feedback on identical text.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.default.class_statistics import ClassStatistics
from callrouter.learner.default.contradictions import (
    ContradictionMonitor,
    compute_odds_against_answer,
)
from callrouter.learner.default.embedding import EncodedUtterance, embed_utterance
from callrouter.learner.default.exact_match import (
    ExactMatchFeedback,
    FeedbackCount,
    FeedbackCounts,
    compute_logit_bonus,
    compute_logit_penalty,
    select_retry,
)
from callrouter.learner.default.feature_matrix import Feature, FeatureMatrix, compute_features
from callrouter.learner.default.off_topic import (
    compute_domain_features,
    predict_in_domain_probability,
)
from callrouter.learner.ranker import (
    Feedback,
    Float64Array,
    HeldRun,
    IndexArray,
    IndexedPriors,
    RankerTraits,
    Scores,
)
from callrouter.learner.trial import Utterance
from callrouter.learner.weights import load_weights

WEIGHTS = load_weights("scorer", Feature)

_UNTRAINED_PENALTY = 8.0
"""Logit gap that ranks a class without samples or labels last. Refusals can still reach it."""
_MIN_EXAMPLE_MARGIN = 0.1
"""Ranks the class of an example's text first, with low confidence if callers disagree."""
_PARAPHRASE_COSINE = 0.75
"""A request this close to an exemplar is in domain. The off-topic model sees only averages, which
a destination with several topics and few examples dilutes.
"""
_FALSE_ANSWER_ODDS = 0.2
"""The prior odds of a false answer. An answer is learned by its posterior of being honest."""
_EXAMPLE_SHARE = 0.25
"""The share of the reference for an answer that depends on the examples alone. Without it, the
first false answers would shift a small router's scorer enough to hide the rest.
"""


class KernelRanker:
    traits: ClassVar[RankerTraits] = RankerTraits(
        uses_embeddings=True,
        presents_all_options=False,
        ranks_examples=False,
        filters_feedback=True,
    )

    def __init__(self) -> None:
        self._statistics = ClassStatistics()
        self._exact_matches = ExactMatchFeedback()
        self._contradictions = ContradictionMonitor()

    def score(self, utterance: Utterance, k: int, indexed_priors: IndexedPriors | None) -> Scores:
        request = self._embed(utterance)
        features = compute_features(request, self._statistics, indexed_priors)
        scores = self._score(request, features, indexed_priors)
        feedback = self._exact_matches.get_counts(request.text_hash)
        # Text that callers confirm is in domain, however unlike the other requests it is.
        if not features or any(count.confirmed > count.refused for count in feedback.values()):
            return scores
        probability = _predict_in_domain(utterance, request, features, scores, indexed_priors)
        return replace(scores, in_domain_probability=probability)

    def learn_call(self, utterance: Utterance, feedback: Feedback, k: int) -> Scores:
        request = self._embed(utterance, *feedback.offered, feedback.chosen or 0)
        statistics = self._statistics
        features = compute_features(request, statistics, None)
        scores = self._score(request, features, None)
        if self._contradictions.is_retractable(request):
            # A suspect answer must not be the reference for its own repetition.
            self._update_exemplars(request, 0)
            features = compute_features(request, statistics, None)
        self._exact_matches.add_answer(request.text_hash, feedback.chosen, feedback.offered)
        held_requests, weight = [], feedback.caller_weight
        if not feedback.is_trusted:
            logits = self._compute_reference_logits(request, features)
            in_domain_probability = (
                _predict_in_domain(utterance, request, features, scores, None)
                if features and feedback.chosen is None
                else 1.0
            )
            odds = compute_odds_against_answer(
                feedback, logits, statistics.counts, in_domain_probability
            )
            weight /= 1 + _FALSE_ANSWER_ODDS * odds.sum()
            counts = self._exact_matches.get_counts(request.text_hash)
            declined = {*feedback.offered, *(i for i, count in counts.items() if count.refused)}
            held_requests = self._contradictions.add_feedback(request, feedback, odds, declined)
        for held_request in held_requests:
            self._update_exemplars(held_request, 0)
        if request not in held_requests:
            self._update_exemplars(request, weight)
        return scores

    def learn_correction(self, utterance: Utterance, destination: int, k: int) -> None:
        request = self._embed(utterance, destination)
        self._exact_matches.add_correction(request.text_hash, destination)
        self._update_exemplars(request, 1)

    def learn_example(self, utterance: Utterance, destination: int, k: int) -> None:
        request = self._embed(utterance, destination)
        if destination in self._exact_matches.get_example_classes(request.text_hash):
            self._statistics.add_phone_ngrams(request, destination)  # Only the phones can be new.
            return
        if self._exact_matches.get_counts(request.text_hash):
            self._update_exemplars(request, 0)
            self._exact_matches.add_correction(request.text_hash, destination)
        if utterance.words:
            self._exact_matches.add_example(request.text_hash, destination)
        self._statistics.add_example(request, destination)

    def compute_features(
        self, utterance: Utterance, indexed_priors: IndexedPriors | None
    ) -> FeatureMatrix | None:
        """Return the scorer's input for `utterance`, for fitting its weights."""
        return compute_features(self._embed(utterance), self._statistics, indexed_priors)

    def count_samples(self, classes: Sequence[int]) -> float:
        return float(self._statistics.counts[list(classes)].sum())

    def get_held_runs(self) -> dict[int, HeldRun]:
        return self._contradictions.get_held_runs()

    def remap_classes(self, class_indices: IndexArray) -> None:
        for component in self._statistics, self._exact_matches, self._contradictions:
            component.remap_classes(class_indices)

    def save(self) -> Arrays:
        return self._statistics.save() | self._exact_matches.save() | self._contradictions.save()

    def load(self, checkpoint: CheckpointReader, class_count: int) -> None:
        self._statistics.load(checkpoint, class_count)
        self._exact_matches.load(checkpoint, class_count)
        self._contradictions.load(checkpoint, class_count, self._statistics.centroids.shape[1])

    def _embed(self, utterance: Utterance, *destinations: int) -> EncodedUtterance:
        """Embed and validate `utterance`, and only then allocate state for `destinations`."""
        request = embed_utterance(utterance)
        self._statistics.validate_dimension(request)
        if (size := max(destinations, default=-1) + 1) > len(self._statistics.counts):
            self._statistics.resize(size, len(request.embedding))
        return request

    def _score(
        self,
        request: EncodedUtterance,
        features: FeatureMatrix | None,
        priors: IndexedPriors | None,
    ) -> Scores:
        protected, offsets = (priors.protected, priors.logit_offsets) if priors else ([], {})
        feedback = {
            index: FeedbackCount(count.confirmed) if index in protected else count
            for index, count in self._exact_matches.get_counts(request.text_hash).items()
        }
        required_classes = self._exact_matches.get_example_classes(request.text_hash)
        logits = self._compute_logits(features, feedback, list(required_classes), offsets)
        if not features:
            return Scores(logits, logits)
        topic = required_classes[0] if len(required_classes) == 1 else features.topic
        if feedback and not required_classes:
            closest = int(self._statistics.compute_example_cosines(request.embedding).argmax())
            required_classes = select_retry(feedback, [topic, closest])
        second, first = np.partition(logits, -2)[-2:].tolist()
        return Scores(
            logits, logits, margin=first - second, topic=topic, required_classes=required_classes
        )

    def _compute_logits(
        self,
        features: FeatureMatrix | None,
        feedback: FeedbackCounts,
        example_classes: list[int],
        offsets: dict[int, float],
    ) -> Float64Array:
        """Return a logit for each class, and a last one for unseen classes.

        `feedback` and `example_classes` concern the request's exact text. `offsets` are those of
        reranking, by class.
        """
        class_count = features.trained_classes[-1] + 1 if features else 0
        logits = np.zeros(max(len(self._statistics.counts), class_count) + 1)
        if features:
            feature_logits = WEIGHTS @ features.values
            if offsets:
                lowest = min(offsets.values())
                feature_logits += [
                    offsets.get(i, lowest) for i in features.trained_classes.tolist()
                ]
            logits += feature_logits.min() - _UNTRAINED_PENALTY
            logits[features.trained_classes] = feature_logits
        if feedback:
            logits += compute_logit_bonus(feedback, logits - np.logaddexp.reduce(logits))
            logits -= compute_logit_penalty(feedback, len(logits))
        if example_classes:
            floor = np.delete(logits, example_classes).max() + _MIN_EXAMPLE_MARGIN
            logits[example_classes] = np.maximum(logits[example_classes], floor)
        return logits

    def _compute_reference_logits(
        self, request: EncodedUtterance, features: FeatureMatrix | None
    ) -> Float64Array:
        """Return each class's logit for `request`, as the reference for a caller's answer."""
        scorer_logits = self._compute_logits(features, {}, [], {})[:-1]
        scale = WEIGHTS[[Feature.CENTROID, Feature.MEMBERSHIP]].sum()
        example_logits = scale * self._statistics.compute_example_cosines(request.embedding)
        return np.asarray(scorer_logits + _EXAMPLE_SHARE * (example_logits - scorer_logits))

    def _update_exemplars(self, request: EncodedUtterance, weight: float) -> None:
        """Set the weight of `request` in each class to its share of the feedback, times `weight`.

        A repeated request therefore counts once. Feedback on an example's text is not generalized.
        """
        if self._exact_matches.get_example_classes(request.text_hash):
            return
        feedback = self._exact_matches.get_counts(request.text_hash)
        confirmations = sum(count.confirmed for count in feedback.values())
        for index, count in feedback.items():
            confirmed, refused = count.confirmed, count.refused
            refused_share = refused and refused / (refused + confirmed)
            confirmed_share = confirmed and confirmed / (confirmations + refused)
            self._statistics.set_refused_weight(request, index, weight * refused_share)
            self._statistics.set_confirmed_weight(request, index, weight * confirmed_share)


def _predict_in_domain(
    utterance: Utterance,
    request: EncodedUtterance,
    features: FeatureMatrix,
    scores: Scores,
    priors: IndexedPriors | None,
) -> float:
    """Return the probability that `utterance`, encoded as `request`, fits any class."""
    if features.neighbours.cosines.max(initial=0) >= _PARAPHRASE_COSINE:
        return 1.0
    logits = scores.logits[features.trained_classes]
    background, offset = (
        (priors.background_embeddings, priors.in_domain_offset) if priors else (None, 0.0)
    )
    values = compute_domain_features(
        request.embedding, len(utterance.words), features, logits, background
    )
    return predict_in_domain_probability(values, offset)
