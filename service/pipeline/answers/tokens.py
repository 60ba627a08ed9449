"""Converts an answer to tokens whose classes are the same in every language and business."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from callrouter.service.pipeline.answers.lexicon import OPEN_CLASSES, build_answer_matcher
from callrouter.service.pipeline.nlu.clauses import Clause
from callrouter.service.pipeline.nlu.example_index import ExampleIndex
from callrouter.service.pipeline.nlu.lexicon import PhraseMatch, WordTuple

_RESERVED_DIGIT_CLASSES = {0: "agent_digit", 9: "none_digit"}
_NO_DIGIT = 2
"""Refuses a single option."""
_POSITION_CLASSES = frozenset({"numbers", "ordinals", "last", "middle", "misheard"})
_PRONOUN_MODIFIER_CLASSES = ("ordinals", "last", "middle", "adjective", "name", "no")
"""After these, "one" is no number."""


@dataclass(frozen=True)
class AnswerToken:
    text: str
    classes: frozenset[str]
    """The lexicon's classes. A reference to a destination has `name`, `digit` or `ordinal`."""
    clause: Clause
    ids: frozenset[str] = frozenset()
    """The destinations that it may refer to."""
    number: int = 0
    """The value of a number or an ordinal."""

    def has_class(self, *names: str) -> bool:
        return not self.classes.isdisjoint(names)

    @property
    def is_content(self) -> bool:
        """Whether it is an open-class word that refers to no destination."""
        return self.classes <= OPEN_CLASSES and not self.ids


def tokenize_answer(
    words: WordTuple,
    clauses: Sequence[Clause],
    presented_ids: Sequence[str],
    example_index: ExampleIndex,
) -> list[AnswerToken]:
    """Return the tokens of `words`, with names and positions resolved against `presented_ids`."""
    tokens = _merge_names(list(_match_tokens(words, clauses, presented_ids, example_index)))
    return [_resolve_token(tokens, index, presented_ids) for index in range(len(tokens))]


def _match_tokens(
    words: WordTuple,
    clauses: Sequence[Clause],
    presented_ids: Sequence[str],
    example_index: ExampleIndex,
) -> Iterator[AnswerToken]:
    """Yield a token for each full name of an option and each phrase. No phrase spans a pause."""
    lexicon, names = example_index.lexicon, _find_full_names(words, presented_ids, example_index)
    matcher = build_answer_matcher(lexicon)
    edges = {0, len(words), *(edge for span in names for edge in span)}
    edges |= {clause.start for clause in clauses if "break" in clause.connectives}
    for start, stop in pairwise(sorted(edges)):
        named_ids = frozenset(id for (a, b), id in names.items() if a <= start and stop <= b)
        phrases = matcher.match_phrases(lexicon.to_lookup_keys(words[start:stop]))
        for phrase in [PhraseMatch(0, stop - start, {})] if named_ids else phrases:
            phrase_words = words[start + phrase.start : start + phrase.stop]
            classes, ids = frozenset(phrase.classes), named_ids
            if not ids and len(phrase_words) == 1:
                ids = frozenset(example_index.find_named_destinations(phrase_words))
            if not ids.isdisjoint(presented_ids):
                classes = frozenset()  # The "change" of "change of address" revises nothing.
            elif not classes <= OPEN_CLASSES:
                ids = frozenset()
            yield AnswerToken(
                " ".join(lexicon.to_lookup_keys(phrase_words)),
                classes | {"name"} if ids else classes,
                next(clause for clause in clauses if start + phrase.start < clause.stop),
                ids,
                max(phrase.classes.values(), default=0),
            )


def _find_full_names(
    words: WordTuple, presented_ids: Sequence[str], example_index: ExampleIndex
) -> dict[tuple[int, int], str]:
    """Return the option named in each (start, stop) span of `words`.

    A name may hold closed-class words, as "no heat" and "customer service" do.
    """
    lexicon, spans = example_index.lexicon, {}
    keys = lexicon.to_lookup_keys(words)
    for id in presented_ids:
        for name in example_index.get_names(id):
            phrases = [p for p in lexicon.match_phrases(name) if not p.has_class("empty", "label")]
            if all(phrase.has_class("numbers") for phrase in phrases):
                continue
            name_keys = lexicon.to_lookup_keys(name)[phrases[0].start : phrases[-1].stop]
            if len(name_keys) > 1 or not phrases[0].is_content:
                for start in range(len(keys)):
                    if keys[start : start + len(name_keys)] == name_keys:
                        spans[start, start + len(name_keys)] = id
    return {
        span: id
        for span, id in spans.items()
        if not any(other != span and other[0] <= span[0] and span[1] <= other[1] for other in spans)
    }


def _merge_names(tokens: Sequence[AnswerToken]) -> list[AnswerToken]:
    """Return `tokens` with the words of one name merged: "bill" is ambiguous, "tax bill" is not."""
    merged: list[AnswerToken] = []
    for token in tokens:
        index = len(merged) - 1
        while index > 0 and merged[index].has_class("empty"):
            index -= 1
        if merged and merged[index].clause == token.clause and merged[index].ids & token.ids:
            classes = merged[index].classes | token.classes
            merged[index:] = [replace(token, classes=classes, ids=merged[index].ids & token.ids)]
        else:
            merged.append(token)
    return merged


def _resolve_token(
    tokens: Sequence[AnswerToken], index: int, presented_ids: Sequence[str]
) -> AnswerToken:
    """Return the token at `index`, with the meaning that it has beside its neighbours."""
    token, option_count = tokens[index], len(presented_ids)
    before, after = (
        [other for other in neighbours if other.clause == token.clause]
        for neighbours in (tokens[max(index - 1, 0) : index], tokens[index + 1 : index + 2])
    )
    is_attribute = _has_class(before, "determiner") and any(t.is_content for t in after)
    if is_attribute and token.has_class("yes", "approval"):
        return replace(token, classes=frozenset())  # "the right time"
    if not token.has_class(*_POSITION_CLASSES):
        return token
    is_alone = all(other is token or other.has_class("label") for other in tokens)
    if token.has_class("misheard") and not is_alone:
        return token
    is_pronoun = token.has_class("pronoun") and _has_class(before, *_PRONOUN_MODIFIER_CLASSES)
    is_article = token.has_class("article") and not (is_alone or _has_class(before, "label"))
    if is_pronoun or is_article:
        return replace(token, classes=frozenset({"empty"}))
    if any(
        (other.is_content and not other.has_class("desire")) or other.has_class("date")
        for other in (*before, *after)
    ):
        return replace(token, classes=frozenset({"quantity"}))

    number = option_count if token.has_class("last") else token.number
    if token.has_class("middle"):
        number = option_count // 2 + 1 if option_count % 2 else -1
    is_digit = token.has_class("numbers", "misheard")
    if 1 <= number <= option_count:
        classes = frozenset({"digit" if is_digit else "ordinal"})
        return replace(token, classes=classes, ids=frozenset({presented_ids[number - 1]}))
    reserved = _RESERVED_DIGIT_CLASSES | {_NO_DIGIT: "none_digit"} if is_digit else {}
    return replace(token, classes=frozenset({reserved.get(number, "quantity")}))


def _has_class(tokens: Sequence[AnswerToken], *names: str) -> bool:
    return any(token.has_class(*names) for token in tokens)
