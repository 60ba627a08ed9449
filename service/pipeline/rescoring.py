"""N-best rescoring: the recognizer's alternatives vote on the destination of an uncertain call.

Most routing errors are near misses on one word, and the right word is often in the lattice.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise

import numpy as np

from callrouter.asr.recognition import Hypothesis, Recognition, Word
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.pipeline.second_pass import MIN_RANKING_CONFIDENCE, may_be_misrecognized

POSTERIOR_EXPONENT = 0.3
"""Flattens the hypotheses' posteriors, which are overconfident."""
PROBABILITY_EXPONENT = 4
"""Favours the hypotheses that clearly ask for something: callers say what makes sense."""


def needs_rescoring(result: RoutingResult) -> bool:
    """Return whether `result` is an uncertain offer that no routing rule or answer decided."""
    return _is_plain_offer(result) and may_be_misrecognized(result.response)


def is_first_pass_better(first: RoutingResult, combined: RoutingResult) -> bool:
    """Return whether `combined` is uncertain, and `first` is sure of another destination.

    The second recognizer knows less of the router's words, and can replace the one that matters:
    "top up" with "pop up".
    """
    if first.response.action != "offer" or not _is_plain_offer(combined):
        return False
    option, other = first.response.options[0], combined.response.options[0]
    is_surer = other.probability < MIN_RANKING_CONFIDENCE <= option.probability
    return is_surer and option.destination != other.destination


def _is_plain_offer(result: RoutingResult) -> bool:
    return result.response.action == "offer" and not (
        result.answer or result.required_options or result.is_named
    )


def rescore_alternatives(
    result: RoutingResult, recognition: Recognition, rank: Callable[[Recognition], RoutingResult]
) -> RoutingResult:
    """Return the result for the likeliest hypothesis that offers the winning destination first.

    `result` belongs to the words of `recognition`, and `rank` routes each of its alternatives. Only
    offers are candidates, so an unlikely hypothesis never transfers a caller without a question.
    """
    best_words = tuple(word.text for word in recognition.words)
    candidates, votes = [result], defaultdict[str, float](float)
    for hypothesis in recognition.alternatives:
        is_best = hypothesis.words == best_words
        candidate = result if is_best else rank(build_recognition(hypothesis, recognition))
        for option in candidate.response.options:
            votes[option.destination] += (
                hypothesis.posterior**POSTERIOR_EXPONENT * option.probability**PROBABILITY_EXPONENT
            )
        if candidate.response.action == "offer":
            candidates.append(candidate)
    return max(candidates, key=lambda each: votes[each.response.options[0].destination])


def build_recognition(hypothesis: Hypothesis, best: Recognition) -> Recognition:
    """Return `best` with the words of `hypothesis`. New words share the time of those replaced."""
    texts = [word.text for word in best.words]
    matcher = SequenceMatcher(None, texts, hypothesis.words, autojunk=False)
    words: list[Word] = []
    for opcode, first, stop, new_first, new_stop in matcher.get_opcodes():
        replaced, new_texts = best.words[first:stop], hypothesis.words[new_first:new_stop]
        if opcode == "equal":
            words += replaced
            continue
        # An inserted word takes the pause between its neighbours.
        neighbour = best.words[min(first, len(texts) - 1)]
        start = replaced[0].start if replaced else words[-1].end if words else neighbour.start
        end = replaced[-1].end if replaced else max(start, neighbour.start)
        edges = np.linspace(start, end, len(new_texts) + 1).round(3).tolist()
        for text, span in zip(new_texts, pairwise(edges), strict=True):
            words.append(Word(text, *span, hypothesis.posterior))
    return replace(best, words=tuple(words), alternatives=())
