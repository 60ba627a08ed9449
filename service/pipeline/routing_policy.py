"""The ranking path of one utterance: features, scoring, signals, then the routing rules."""

import random
import time
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import takewhile

from callrouter.learner.priors import ScoreCorrection
from callrouter.learner.reranking import MAX_CONFIDENCE, SHORTLIST_SIZE, Reranker
from callrouter.learner.trial import Decision, Utterance
from callrouter.service.domain.config import Config
from callrouter.service.domain.records import Record
from callrouter.service.pipeline.answers.classifier import UNCLEAR, ParsedAnswer
from callrouter.service.pipeline.answers.features import AnswerEvidence
from callrouter.service.pipeline.answers.interpretation import apply_negation, interpret_answer
from callrouter.service.pipeline.model import RouterModel
from callrouter.service.pipeline.nlu.example_cache import ExampleIndexCache
from callrouter.service.pipeline.nlu.example_index import ExampleIndex
from callrouter.service.pipeline.nlu.features import RequestFeatures, extract_features
from callrouter.service.pipeline.nlu.scoring import (
    Ranking,
    ScoredSegment,
    rescore_request,
    score_request,
)
from callrouter.service.pipeline.nlu.signals import detect_signals
from callrouter.service.pipeline.preprocessing import Preprocessor
from callrouter.service.pipeline.routing_rules import (
    CALL_RULES,
    REQUEST_RULES,
    RoutingPlan,
    RuleContext,
    apply_rules,
    build_decision,
)

_RETRY_WINDOW_SECONDS = 300
_MIN_RETAINED_CONFIDENCE = 0.9
"""The fraction of a segment's confidence that the ranking must retain to skip confirmation."""
_MIN_RUNNER_UP_SIMILARITY = 0.3
"""The minimum cosine similarity to an example for a runner-up to be offered."""


@dataclass(frozen=True)
class TurnContext:
    """The context from earlier turns of the same call."""

    refused_ids: Collection[str] = ()
    """Destinations that are excluded from further offers."""
    presented_ids: Sequence[str] | None = None
    """The options of the question being answered: empty for "anything else?", None if none."""
    is_regression_test: bool = False
    """Disables opening hours, `rejection_rate` and spot checks, so that the result repeats."""
    follows_cue: bool = False
    """The caller's last turn had a credential cue, so this one may hold the secret."""


FIRST_TURN = TurnContext()


def build_turn_context(attempts: Sequence[Record]) -> TurnContext:
    """Return the context from the recent `attempts` (oldest first) of the same phone call."""
    window_start = time.time() - _RETRY_WINDOW_SECONDS
    recent = [record for record in reversed(attempts) if record.time > window_start]
    failed = takewhile(lambda record: record.caller_answered and not record.caller_choice, recent)
    return TurnContext(
        {id for record in failed for id in record.presented_options},
        follows_cue=next((record.has_cue for record in recent if record.words), False),
    )


@dataclass(frozen=True)
class RoutingDecision:
    decision: Decision
    plan: RoutingPlan
    ranking: Ranking | None = None
    """None if the router has no destinations."""
    answer: ParsedAnswer | None = None
    is_named: bool = False
    """Whether the caller named the only option to be presented."""


@dataclass(frozen=True)
class RoutingPolicy:
    model: RouterModel
    config: Config
    example_cache: ExampleIndexCache
    preprocessor: Preprocessor
    turn: TurnContext
    reranker: Reranker | None = None

    def decide_action(
        self, utterance: Utterance, boundaries: Collection[int], distorted: bool
    ) -> RoutingDecision:
        """Return the action and the options for `utterance`.

        `boundaries` are the indices of words after a pause or punctuation. If `distorted`, the
        utterance is rejected unless it may be urgent.
        """
        settings, is_answer = self.config.settings, self.turn.presented_ids is not None
        if not self.config.destinations:
            return RoutingDecision(
                Decision("reject", 0.0, (), reason="unsure"),
                RoutingPlan("reject", (), "unsure"),
                answer=UNCLEAR if is_answer else None,
            )
        features = self.extract_features(utterance, boundaries)
        ranking = self.score_request(features)
        context = self._build_rule_context(features, ranking, distorted)
        plan = apply_rules(_build_initial_plan(ranking), REQUEST_RULES, context)
        emergency, negated_ids = context.signals.emergency, features.negated_ids
        evidence = self.build_answer_evidence(features, ranking) if is_answer else None
        # The detectors and the answer classifier read the first ranking, as they did when fitted.
        answer = interpret_answer(evidence, plan, emergency) if evidence else None
        is_request = not context.signals.system_intent and (not answer or answer.is_new_request)
        if is_request and (reranked := self._rerank_request(ranking)):
            ranking, context = reranked, replace(context, probabilities=reranked.probabilities)
            plan = apply_rules(_build_initial_plan(ranking), REQUEST_RULES, context)
            answer = interpret_answer(evidence, plan, emergency) if evidence else None
        if evidence and answer:
            context = self._apply_answer(answer, evidence.presented_ids, context)
            negated_ids = evidence.negated_ids
        context = replace(context, unrelated_ids=self._find_unrelated_ids(ranking, context))
        plan = apply_rules(plan, CALL_RULES, context)
        plan = apply_negation(plan, negated_ids, context.priority_ids)
        decision = build_decision(
            plan,
            context,
            settings.k,
            None if settings.presents_all_options else self.model.count_options_to_present,
            ranking.top_segment.decision.required_options,
        )
        is_named = (
            decision.prompt_option_count == 1
            and self.example_index.find_named_destinations(ranking.training_segment.utterance.words)
            == {plan.option_ids[0]}
            and plan.option_ids[0] not in negated_ids
        )
        decision = replace(decision, margin=ranking.top_segment.decision.margin)
        return RoutingDecision(decision, plan, ranking, answer, is_named)

    def extract_features(
        self, utterance: Utterance, boundaries: Collection[int]
    ) -> RequestFeatures:
        """Return the features of `utterance`. Alshawi's rules get no partial segments."""
        encode, use_segments = self.preprocessor.encode_words, self.model.traits.uses_embeddings
        return extract_features(utterance, boundaries, self.example_index, encode, use_segments)

    def score_request(self, features: RequestFeatures) -> Ranking:
        """Return the probability of every destination, open or not, for `features`."""
        return score_request(features, self._rank_destinations)

    def build_answer_evidence(self, features: RequestFeatures, ranking: Ranking) -> AnswerEvidence:
        """Return the utterance of `features` and `ranking` as an answer to the turn's question."""
        presented_ids = [self.config.resolve_id(id) or id for id in self.turn.presented_ids or ()]
        return AnswerEvidence(
            features, ranking, presented_ids, self.example_index, self.preprocessor.encode_words
        )

    @cached_property
    def example_index(self) -> ExampleIndex:
        return self.example_cache.get_index(self.config, self.preprocessor)

    @cached_property
    def _random_value(self) -> float:
        """The one sample that decides on a spot check, whichever segment carries the request."""
        return 1.0 if self.turn.is_regression_test else random.random()

    def _rank_destinations(
        self, utterance: Utterance, correction: ScoreCorrection | None = None
    ) -> Decision:
        candidates = list(self.config.destinations)
        policy = replace(self.config.settings.policy, extra_option_count=len(candidates))
        if self.turn.is_regression_test:
            policy = replace(policy, rejection_rate=None)
        return self.model.rank_destinations(
            utterance, policy, candidates, self._random_value, correction
        )

    def _rerank_request(self, ranking: Ranking) -> Ranking | None:
        """Return `ranking` corrected by the reranker, or None if there is none or no doubt."""
        reranker, confidence = self.reranker, max(ranking.probabilities.values())
        if not reranker or not self.model.traits.uses_embeddings or confidence >= MAX_CONFIDENCE:
            return None

        def decide(segment: ScoredSegment) -> Decision:
            ids = list(segment.probabilities)[:SHORTLIST_SIZE]
            texts = {id: self.example_index.get_texts(id) for id in ids}
            if not (shortlist := self.model.select_shortlist(texts)):
                return segment.decision
            correction = reranker.compute_correction(segment.utterance.words, shortlist)
            return self._rank_destinations(segment.utterance, correction)

        return rescore_request(ranking, decide)

    def _build_rule_context(
        self, features: RequestFeatures, ranking: Ranking, distorted: bool
    ) -> RuleContext:
        config, now = self.config, datetime.now(UTC)
        closed_ids = {
            id
            for id, destination in config.destinations.items()
            if (destination.paused if self.turn.is_regression_test else not config.is_open(id, now))
        }
        return RuleContext(
            ranking.probabilities,
            detect_signals(
                features, ranking, self.example_index, self.model.traits.uses_embeddings
            ),
            self.example_index.priority_ids,
            closed_ids,
            partial(config.find_open_alternative, timestamp=now),
            refused_ids={id for id in map(config.resolve_id, self.turn.refused_ids) if id},
            is_distorted=distorted,
        )

    def _apply_answer(
        self, answer: ParsedAnswer, presented_ids: Sequence[str], context: RuleContext
    ) -> RuleContext:
        """Return `context` with the options that `answer` refuses or accepts."""
        destinations = self.config.destinations
        if answer.answer_type == "refusal":
            refused_ids = {*context.refused_ids, *presented_ids} & destinations.keys()
            return replace(context, refused_ids=refused_ids)
        index = answer.additional_option_index
        if index is not None and presented_ids and presented_ids[index] in destinations:
            return replace(context, confirmed_id=presented_ids[index])
        return context

    def _find_unrelated_ids(self, ranking: Ranking, context: RuleContext) -> Set[str]:
        """Return the destinations unlike the request, if it repeats a refused one.

        The examples detect the repeat, since the learner has been trained on the refusal.
        """
        example_index, vector = self.example_index, ranking.training_segment.vector
        if (
            not context.refused_ids
            or example_index.find_nearest(vector)[0] not in context.refused_ids
        ):
            return frozenset()
        return {
            id
            for id in ranking.probabilities
            if example_index.compute_similarity(id, vector) < _MIN_RUNNER_UP_SIMILARITY
        }


def _build_initial_plan(ranking: Ranking) -> RoutingPlan:
    """Return the learner's action for the top segment, with the options in order of probability."""
    decision, option_ids = ranking.top_segment.decision, tuple(ranking.probabilities)
    top_id = option_ids[0]
    if ranking.second_id:
        offer = RoutingPlan("offer", option_ids)
        return offer.require_option(ranking.second_id, 1).require_option(top_id)
    if decision.action == "route" and (
        top_id != ranking.top_segment.top_id
        or ranking.probabilities[top_id] < _MIN_RETAINED_CONFIDENCE * decision.confidence
    ):
        return RoutingPlan("offer", option_ids)
    return RoutingPlan(decision.action, option_ids, decision.reason, decision.weight)
