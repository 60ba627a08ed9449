"""The features of an answer, relative to one of the presented options."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise, product

from callrouter.learner.trial import Vector
from callrouter.service.pipeline.answers.negation import find_negated_ids, find_negated_indices
from callrouter.service.pipeline.answers.tokens import AnswerToken, tokenize_answer
from callrouter.service.pipeline.nlu.example_index import ExampleIndex
from callrouter.service.pipeline.nlu.features import RequestFeatures, get_embedding
from callrouter.service.pipeline.nlu.prototypes import EncodeFunction, PrototypeEmbeddings
from callrouter.service.pipeline.nlu.scoring import Ranking

AnswerFeatures = dict[str, float]

PROTOTYPE_CATEGORIES = ("yes", "no", "repeat", "wait", "person", "unclear")
_FEATURE_CLASSES = {
    *("yes", "firm", "approval", "echo", "no", "negator", "doubt", "repeat", "puzzled", "wait"),
    *("person", "somebody", "speak", "farewell", "thanks", "amend", "revision", "further"),
    *("quantity", "agent_digit", "none_digit", "unspecific", "mention"),
}
_AFFIRMATIVE_CLASSES = frozenset({"yes", "firm", "approval"})
_MARKERS = {
    **dict.fromkeys(("no", "negated_yes", "negated_this"), "no"),
    **{symbol: symbol for symbol in ("revision", "further", "doubt")},
}
"""The symbols that can reverse or qualify the opening of an answer, by their effect."""
_MAX_OPENING_TOKENS = 4
"""Words are features only this early in an answer, where they are not about the business."""
_CONTENT_COUNT_THRESHOLDS = (1, 2, 4)
_SIMILARITY_THRESHOLDS = (0.2, 0.4, 0.6)
_MIN_CONFIDENT_PROBABILITY = 0.7


@dataclass(frozen=True)
class AnswerEvidence:
    """An utterance and the question that it answers."""

    request: RequestFeatures
    ranking: Ranking
    """The utterance, ranked as a new request."""
    presented_ids: Sequence[str]
    """Empty for "anything else?"."""
    example_index: ExampleIndex
    encode: EncodeFunction

    @property
    def option_ids(self) -> Sequence[str]:
        """`presented_ids`, or one placeholder that stands for a yes to "anything else?"."""
        return self.presented_ids or [""]

    @cached_property
    def tokens(self) -> list[AnswerToken]:
        words, clauses = self.request.utterance.words, self.request.clauses
        return tokenize_answer(words, clauses, self.option_ids, self.example_index)

    @cached_property
    def has_content(self) -> bool:
        return any(token.is_content or token.has_class("name") for token in self.tokens)

    @cached_property
    def negated_ids(self) -> frozenset[str]:
        """The destinations that the answer negates, by name, position or topic."""
        ids = find_negated_ids(self.tokens, self.presented_ids)
        if self.is_only_refusal and not ids:
            ids.add(next(iter(self.ranking.probabilities)))
        return frozenset(ids)

    @property
    def is_only_refusal(self) -> bool:
        """Whether it has content, and only in clauses such as "I don't want billing"."""
        clauses = [clause for clause in self.request.clauses if clause.content_word_count]
        return bool(clauses) and all(clause.is_refusal for clause in clauses)

    @property
    def resembles_request(self) -> bool:
        """Whether it is nearer to an example or an emergency than to any prototype of an answer."""
        prototypes, vector = self.example_index.prototypes, get_embedding(self.request.utterance)
        request_similarity = max(
            self.ranking.top_segment.similarity,
            *(prototypes.compute_similarity(category, vector) for category in ("threat", "urgent")),
        )
        return self.has_content and all(
            prototypes.compute_similarity(category, vector) <= request_similarity
            for category in PROTOTYPE_CATEGORIES
        )

    def extract_features(self, option_id: str) -> AnswerFeatures:
        """Return the features for `option_id`, most of them also with the type of question."""
        negated = find_negated_indices(self.tokens)
        symbols = [
            _get_symbols(token, index in negated, option_id, self.option_ids)
            for index, token in enumerate(self.tokens)
        ]
        features = dict.fromkeys(["bias", *_list_sequence_features(symbols)], 1.0)
        if self.has_content:
            features |= self._prototype_features | self._compute_topic_features(option_id)
        question = ("closing", "single", "list")[min(len(self.presented_ids), 2)]
        features = {name: value for name, value in features.items() if value}
        features |= {f"{question}/{name}": value for name, value in features.items()}
        return features | dict.fromkeys(self._list_word_features(), 1.0)

    def _list_word_features(self) -> Iterator[str]:
        language = self.example_index.lexicon.language
        opening = ["@" if token.ids else token.text for token in self.tokens[:_MAX_OPENING_TOKENS]]
        yield from (f"word:{language}:{text}" for text in opening)
        yield from (f"word:{language}:{a}_{b}" for a, b in pairwise(["^", *opening]))

    @cached_property
    def _prototype_features(self) -> AnswerFeatures:
        """The similarity of the utterance, and of its first clause, to each kind of answer."""
        utterance, clause = self.request.utterance, self.request.clauses[0]
        vectors: dict[str, Vector] = {"all": get_embedding(utterance)}
        if any(token.is_content for token in self.tokens if token.clause == clause):
            is_whole = clause.stop == len(utterance.words)
            vectors["opening"] = (
                vectors["all"] if is_whole else self.encode(utterance.words[: clause.stop])
            )
        features: AnswerFeatures = {}
        for (part, vector), category in product(vectors.items(), PROTOTYPE_CATEGORIES):
            similarity = self.example_index.prototypes.compute_similarity(category, vector)
            features |= self._build_similarity_features(f"{part}:{category}", similarity)
        return features

    def _compute_topic_features(self, option_id: str) -> AnswerFeatures:
        top_id, probability = next(iter(self.ranking.probabilities.items()))
        segment = self.ranking.top_segment
        role = _get_role({top_id}, option_id, self.option_ids)
        features = self._build_similarity_features(f"topic:{role}", segment.similarity)
        if segment.decision.action != "reject":
            features[f"topic:{role}"] = 1.0
            features[f"topic:{role}:confident"] = float(probability >= _MIN_CONFIDENT_PROBABILITY)
        return features

    def _build_similarity_features(self, name: str, similarity: float) -> AnswerFeatures:
        """Return hinge features of `similarity`, rescaled so that they suit any encoder."""
        baseline = _compute_baseline_similarity(self.example_index.prototypes)
        rescaled = (similarity - baseline) / (1 - baseline)
        return {
            f"{name}>{threshold}": min(max(rescaled - threshold, 0) * 5, 2)
            for threshold in _SIMILARITY_THRESHOLDS
        }


@lru_cache(maxsize=8)
def _compute_baseline_similarity(prototypes: PrototypeEmbeddings) -> float:
    """Return the mean cosine similarity of unrelated sentences, which depends on the encoder."""
    vectors = prototypes.vectors
    return float((vectors["yes"] @ vectors["routine"].T).mean()) if vectors else 0.0


def _get_role(ids: Set[str], option_id: str, option_ids: Sequence[str]) -> str:
    """Return what a reference to `ids` is to the option `option_id`."""
    presented = ids & set(option_ids)
    if len(presented) != 1:
        return "ambiguous" if presented else "foreign"
    return "this" if option_id in presented else "rival"


def _get_symbols(
    token: AnswerToken, is_negated: bool, option_id: str, option_ids: Sequence[str]
) -> Set[str]:
    """Return the classes of `token` that are features. A function word has none."""
    if token.ids:
        role = _get_role(token.ids, option_id, option_ids)
        if is_negated:
            return {f"negated_{role}"}
        return {role, *(f"{role}_{kind}" for kind in token.classes & {"name", "digit", "ordinal"})}
    if is_negated:
        return {"negated_yes"}
    if token.is_content:
        return {"content"}
    symbols = token.classes & _FEATURE_CLASSES
    return symbols | {"yes"} if symbols & _AFFIRMATIVE_CLASSES else symbols


def _list_sequence_features(token_symbols: Sequence[Set[str]]) -> Iterator[str]:
    """Yield the unigrams and bigrams of `token_symbols`, and their positions."""
    sequence = [symbols for symbols in token_symbols if symbols]
    content_count = sequence.count({"content"})
    yield from (
        f"content>={count}" for count in _CONTENT_COUNT_THRESHOLDS if content_count >= count
    )
    is_opening = True
    for before, symbols in pairwise([{"^"}, *sequence, {"$"}]):
        is_opening = is_opening and "content" not in symbols
        yield from (f"{a}>{b}" for a, b in product(before, symbols))
        yield from (f"has:{symbol}" for symbol in symbols)
        yield from (f"opening:{symbol}" for symbol in symbols if is_opening)
    if sequence:
        yield from (f"only:{symbol}" for symbol in set.intersection(*map(set, sequence)))
        # A linear model cannot otherwise tell that nothing after an opening yes qualifies it.
        markers = sorted({_MARKERS[s] for symbols in sequence for s in symbols if s in _MARKERS})
        yield from (f"{symbol}&{'&'.join(markers)}" for symbol in sequence[0])
