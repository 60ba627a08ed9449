"""Leave-one-out attribution: the words whose removal lowers a destination's logit."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

WINDOW_WORD_COUNT = 24
"""The cost is quadratic in the length, so a longer request is explained by its best window."""
MAX_WINDOW_COUNT = 10
"""About as many words as the encoder reads."""
_MAX_ABLATED_WINDOW_COUNT = 2
"""Bounds the encoder's runs. Later options reuse the windows of the first two."""
_MIN_ATTRIBUTION = 0.75
"""Attributions below this many logits are noise."""
_MAX_LOGIT_GAP = 6.0
"""An option more than this many logits below the best gets no attribution."""
_MIN_RELATIVE_ATTRIBUTION = 1 / 3
"""Of the largest attribution, so that a decisive word is not listed with incidental ones."""

WordSequence = tuple[str, ...]
LogitFunction = Callable[[WordSequence], Mapping[str, float]]


def compute_word_attributions(
    words: WordSequence, destinations: Sequence[str], compute_logits: LogitFunction
) -> list[list[str]]:
    """Return the most influential `words` for each of `destinations`, in descending order.

    `compute_logits` scores a word sequence, as `RoutingModel.compute_centered_logits` does.
    """
    compute_logits = cache(compute_logits)

    def select_window(windows: Sequence[WordSequence], destination: str) -> WordSequence:
        return max(windows, key=lambda window: compute_logits(window).get(destination, 0))

    words = words[: WINDOW_WORD_COUNT * MAX_WINDOW_COUNT]
    # The last window overlaps the one before it, so that it is not a fragment.
    windows = [
        words[:end][-WINDOW_WORD_COUNT:]
        for end in range(WINDOW_WORD_COUNT, len(words) + WINDOW_WORD_COUNT, WINDOW_WORD_COUNT)
    ] or [()]
    ablated = [select_window(windows, name) for name in destinations[:_MAX_ABLATED_WINDOW_COUNT]]
    return [
        _find_top_words(select_window(ablated, name), name, compute_logits) for name in destinations
    ]


def _find_top_words(
    words: WordSequence, destination: str, compute_logits: LogitFunction
) -> list[str]:
    logits = compute_logits(words)
    baseline = logits.get(destination, 0)
    if baseline < max(logits.values(), default=0) - _MAX_LOGIT_GAP:
        return []
    ablations = (words[:index] + words[index + 1 :] for index in range(len(words)))
    attributions = baseline - np.array([compute_logits(a).get(destination, 0) for a in ablations])
    if len(attributions) > 2:  # Removing any word also removes the exact-match bonus.
        attributions -= max(0, attributions.min())
    threshold = max(_MIN_ATTRIBUTION, attributions.max(initial=0) * _MIN_RELATIVE_ATTRIBUTION)
    order = np.argsort(-attributions, kind="stable")
    return list(dict.fromkeys(words[index] for index in order if attributions[index] >= threshold))
