"""The n-grams of an utterance."""

from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from callrouter.learner.trial import Utterance


def extract_ngram_features(utterance: Utterance) -> dict[str, int]:
    """Return counts of word unigrams, bigrams, gapped bigrams and phone 2- to 4-grams.

    Feature names have the forms `w:lost`, `b:lost my`, `g:lost card` and `p:L AO S`.
    """
    words, phones = utterance.words, utterance.phones
    names = [f"w:{word}" for word in words]
    names += [f"b:{first} {second}" for first, second in pairwise(words)]
    names += [f"g:{first} {third}" for first, third in zip(words, words[2:], strict=False)]
    for size in (2, 3, 4):
        names += ["p:" + " ".join(phones[i : i + size]) for i in range(len(phones) - size + 1)]
    return Counter(names)


def hash_features(names: Iterable[str]) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each of `names`, stable across processes. Models store no text."""
    digests = [blake2b(name.encode(), digest_size=8).digest() for name in names]
    return np.frombuffer(b"".join(digests), "<u8")


def hash_text(words: Iterable[str]) -> int:
    """Return a stable 64-bit hash of the sequence `words`."""
    return int(hash_features([" ".join(words)])[0])
