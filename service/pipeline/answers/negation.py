"""The scope of negation in an answer. No destination inside it is selected or transferred to.

It fails closed: a negator counts unless it reports a problem, and doubt widens its scope, which
costs the caller at most one more question.
"""

from collections.abc import Iterator, Sequence

from callrouter.service.pipeline.answers.tokens import AnswerToken

_AFFIRMATIVE_CLASSES = ("yes", "approval")
_REPAIR_CLASSES = ("amend", "puzzled", "wait")


def find_negated_indices(tokens: Sequence[AnswerToken]) -> set[int]:
    """Return the indices of the references and affirmatives in `tokens` that are taken back."""
    negated: set[int] = set()
    for index, token in enumerate(tokens):
        if _is_negator(tokens, index):
            negated.update(_find_negator_scope(tokens, index))
        elif _is_denial(token):
            negated.update(_find_denial_scope(tokens, index))
        elif token.has_class(*_REPAIR_CLASSES):
            negated.update(_find_repair_scope(tokens, index))
    return negated


def find_negated_ids(tokens: Sequence[AnswerToken], presented_ids: Sequence[str]) -> set[str]:
    """Return the destinations that `tokens` negate.

    A single option needs no mention: an opening "no" negates it, and so does "not right". A bare
    "neither one" negates every option.
    """
    if any(token.has_class("no", "negator") for token in tokens) and not any(
        token.ids or token.is_content or token.has_class(*_AFFIRMATIVE_CLASSES) for token in tokens
    ):
        return set(presented_ids)
    negated = [tokens[index] for index in find_negated_indices(tokens)]
    ids = {id for token in negated for id in token.ids}
    has_negated_affirmative = any(not token.ids for token in negated)
    if len(presented_ids) == 1 and (has_negated_affirmative or _opens_with_denial(tokens)):
        ids.update(presented_ids)
    return ids


def _is_negator(tokens: Sequence[AnswerToken], index: int) -> bool:
    """Whether the token at `index` is a negator that refuses, rather than reports a problem."""
    token = tokens[index]
    if not token.has_class("negator"):
        return False
    clause = [other for other in tokens if other.clause == token.clause]
    precedes_pause = token is clause[-1] and all(
        "break" in other.clause.connectives for other in tokens[index + 1 : index + 2]
    )
    if token.has_class("no") and precedes_pause:
        return False  # the interjection of the Spanish "no, facturación"
    if token.clause.is_refusal or any(t.has_class("desire", "digit", "ordinal") for t in clause):
        return True
    if any(other.has_class("fault") for other in clause):
        return False
    # After a yes, "the lamp isn't bright" is a detail, and "just not billing" is none.
    follows_yes = any(t.has_class(*_AFFIRMATIVE_CLASSES) for t in _skip_empty(tokens[:index])[:1])
    precedes_reference = any(other.ids for other in _skip_empty(tokens[index + 1 :])[:1])
    return not follows_yes or not any(
        other.has_class("absence") or (other.is_content and not precedes_reference)
        for other in clause
    )


def _is_denial(token: AnswerToken) -> bool:
    return token.has_class("no") and not token.has_class("adjective")


def _find_negator_scope(tokens: Sequence[AnswerToken], index: int) -> Iterator[int]:
    clause = tokens[index].clause
    following = [token for token in tokens[index + 1 :] if token.clause == clause]
    target = _find_previous_target(tokens, index)
    is_contrast = target == index - 1 and any(token.ids for token in following)  # "two not one"
    has_object = any(token.ids or token.is_content or token.has_class("no") for token in following)
    if target is not None:
        is_subject = bool(tokens[target].ids) and tokens[target].clause == clause
        if (is_subject and not is_contrast) or not has_object:
            yield target
        if is_subject and not has_object:
            return

    is_complete = has_content = has_position = False
    for later in range(index + 1, len(tokens)):
        token = tokens[later]
        if token.has_class("coordinator"):
            is_complete = has_position = False
        elif (is_complete and token.clause != tokens[later - 1].clause) or (
            has_position and token.has_class("digit", "ordinal")  # "not the first the second"
        ):
            return
        if token.ids or (token.has_class(*_AFFIRMATIVE_CLASSES) and not has_content):
            yield later
        has_content |= token.is_content or bool(token.ids)
        has_position |= token.has_class("digit", "ordinal")
        is_complete |= token.is_content or bool(token.ids)
        is_complete |= token.has_class("complement", "no", *_AFFIRMATIVE_CLASSES)


def _find_denial_scope(tokens: Sequence[AnswerToken], index: int) -> Iterator[int]:
    """Yield the reference in "no billing", or the target in "billing, no"."""
    token = tokens[index]
    following = [other for other in tokens[index + 1 :] if other.clause == token.clause]
    if following and following[0].ids:
        yield index + 1
    is_determiner = bool(following) and (
        following[0].is_content or following[0].has_class("unspecific")
    )
    if not is_determiner and (target := _find_previous_target(tokens, index)) is not None:
        yield target


def _find_repair_scope(tokens: Sequence[AnswerToken], index: int) -> Iterator[int]:
    """Yield the first reference in "two, I mean three"."""
    replacement = next((token for token in tokens[index + 1 :] if token.ids), None)
    target = _find_previous_target(tokens, index)
    if replacement and target is not None and tokens[target].ids - replacement.ids:
        yield target


def _find_previous_target(tokens: Sequence[AnswerToken], index: int) -> int | None:
    """Return the index of the last reference before `index`, or of a yes with no content after."""
    has_content = False
    for earlier in reversed(range(index)):
        token = tokens[earlier]
        if token.ids or (token.has_class(*_AFFIRMATIVE_CLASSES) and not has_content):
            return earlier
        has_content |= token.is_content
    return None


def _opens_with_denial(tokens: Sequence[AnswerToken]) -> bool:
    """Whether `tokens` open with "no", and do not go on to "sorry, yes"."""
    opening, *rest = _skip_empty(tokens) or tokens
    is_repaired = (
        len(rest) > 1
        and rest[0].has_class(*_REPAIR_CLASSES)
        and any(token.has_class("firm") for token in rest)
    )
    return _is_denial(opening) and not is_repaired


def _skip_empty(tokens: Sequence[AnswerToken]) -> list[AnswerToken]:
    return [t for t in tokens if not t.has_class("empty") or t.has_class(*_REPAIR_CLASSES)]
