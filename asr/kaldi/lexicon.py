"""The lexicon, phone set and transition ids, extracted from a Vosk model's files."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from callrouter.asr.kaldi.arrays import IntArray, expand_ranges, find_sorted, merge_unique
from callrouter.asr.kaldi.fst import Fst, UnsupportedModel, read_lookahead
from callrouter.asr.recognition import CMU_PHONES

NO_PHONE, SILENCE = 0, 1
MAX_WORD_PHONES = 64
_MAX_LEADING_ARCS = 8
_POSITIONS = ("begin", "end", "internal", "singleton")


@dataclass(frozen=True)
class PronunciationLexicon:
    """Pronunciations sorted by word id, in position-dependent phones."""

    word: IntArray
    first: IntArray
    """Where each pronunciation begins in `phones`."""
    length: IntArray
    phones: IntArray

    def get_variants(self, word: int) -> list[IntArray]:
        rows = slice(*np.searchsorted(self.word, [word, word + 1]))
        return [
            self.phones[a : a + n] for a, n in zip(self.first[rows], self.length[rows], strict=True)
        ]

    def iter_entries(
        self, words: Sequence[str], phones: "PhoneSet"
    ) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Yield a (word, base phone ids) pair for each pronunciation."""
        base_phones = phones.base_phone_ids[self.phones].tolist()
        for word, first, length in np.column_stack([self.word, self.first, self.length]).tolist():
            if all(pronunciation := tuple(base_phones[first : first + length])):
                yield words[word], pronunciation

    def with_entries(self, entries: Sequence[tuple[int, IntArray]]) -> "PronunciationLexicon":
        """Return a copy with `entries`, which are (word id, phones) pairs, added."""
        added = np.array([len(phones) for _, phones in entries], np.int64)
        word = np.append(self.word, np.array([word for word, _ in entries], np.int64))
        first = np.append(self.first, len(self.phones) + np.cumsum(added) - added)
        phones = np.concatenate([self.phones, *(phones for _, phones in entries)])
        order = np.argsort(word, kind="stable")
        return PronunciationLexicon(
            word[order], first[order], np.append(self.length, added)[order], phones
        )


@dataclass(frozen=True)
class Transitions:
    """Kaldi's transition ids. A phone is one frame of `entry`, then any number of `loop`."""

    entry: IntArray
    """Indexed by previous phone and phone. Zero for a pair that never occurs."""
    loop: IntArray
    """The self-loop id, indexed by entry id."""
    phone: IntArray
    """The phone, indexed by either id. Zero for disambiguation symbols."""


def read_phone_positions(model: Path) -> list[str]:
    """Return each phone's position: `begin`, `end`, `internal`, `singleton` or `nonword`."""
    return ["", *(model / "graph/phones/word_boundary.int").read_text().split()[1::2]]


class PhoneSet:
    """The mapping between a graph's position-dependent phones and base phones."""

    def __init__(
        self, positions: Sequence[str], lexicon: PronunciationLexicon, words: Sequence[str]
    ) -> None:
        # Silence and noises come first, five ids each. Every other phone has one id per position.
        self._first = int(np.flatnonzero(np.array(positions) == "nonword").max()) + 5
        self.base_phone_ids = (
            (np.arange(len(positions)) - self._first) // len(_POSITIONS) + 1
        ).clip(0)
        """Indexed by phone. Base phones are numbered from 1; silence and noise map to 0."""
        count, cmu = int(self.base_phone_ids.max()), ["<eps>", *CMU_PHONES.split()]
        self.names = ["<eps>", *(f"P{phone_id}" for phone_id in range(1, count + 1))]
        """Indexed by base phone. Models store no names; CMU's are used if a test word matches."""
        if count == len(cmu) - 1 and "phones" in words:
            variants = map(self.to_base_phones, lexicon.get_variants(words.index("phones")))
            if ["F", "OW", "N", "Z"] in ([cmu[phone_id] for phone_id in each] for each in variants):
                self.names = cmu

    def to_base_phones(self, phones: IntArray) -> tuple[int, ...]:
        return tuple(filter(None, self.base_phone_ids[phones].tolist()))

    def to_positional_phones(self, base_phones: Sequence[int]) -> IntArray:
        """Return the position-dependent phones of a word made of `base_phones`."""
        inner = ["internal"] * (len(base_phones) - 2)
        positions = ["begin", *inner, "end"] if len(base_phones) > 1 else ["singleton"]
        offsets = [_POSITIONS.index(position) for position in positions]
        return np.asarray(self._first + (np.array(base_phones) - 1) * len(_POSITIONS) + offsets)


def read_lexicon(model: Path) -> tuple[PronunciationLexicon, Transitions]:
    """Return the lexicon and the transition ids of the model in directory `model`."""
    graph = read_lookahead(model / "graph/HCLr.fst")
    tuples = _read_tuples(model / "am/final.mdl")
    # Tuple i has the self-loop id 2i + 1 and the forward id 2i + 2.
    phone = np.zeros(max(graph.arcs["input"].max(), 2 * len(tuples)) + 1, np.int64)
    phone[1 : 2 * len(tuples) + 1] = tuples[:, 0].repeat(2)
    # Contexts with the same self-loop pdf share one id, and so one state in a graph.
    _, first, same = np.unique(tuples[:, [0, 3]], axis=0, return_index=True, return_inverse=True)
    loop = np.append(0, (2 * first[same.ravel()] + 1).repeat(2))
    transitions = Transitions(_extract_entry_ids(graph, phone), loop, phone)
    return _extract_pronunciations(graph, phone, np.array(read_phone_positions(model))), transitions


def _read_tuples(path: Path) -> IntArray:
    """Rows of phone, state, forward pdf and self-loop pdf."""
    _, found, data = path.read_bytes().partition(b"<Tuples> \x04")
    if found:
        (count,) = struct.unpack_from("<i", data)
        tuples = np.frombuffer(data, "u1,<i4", 4 * count, 4)["f1"].reshape(count, 4)
        if not tuples[:, 1].any():
            return tuples
    raise UnsupportedModel("it is not a chain model with one state for each phone")


def _extract_entry_ids(graph: Fst, phone: IntArray) -> IntArray:
    """Return the entry transition id of each (previous phone, phone) pair in `graph`."""
    count = phone.max() + 1
    ids, target = graph.arcs["input"], graph.arcs["target"].astype(np.int64)
    entry = np.zeros((count, count), np.int64)
    frontier = merge_unique(
        (target * count + phone[ids])[phone[ids] > 0], np.array([graph.start * count])
    )
    seen = frontier
    while len(frontier):
        state, left = np.divmod(frontier, count)
        range_index, arc = expand_ranges(graph.states["first"][state], graph.states["arcs"][state])
        left, right = left[range_index], phone[ids[arc]]
        enters = (right > 0) & (ids[arc] % 2 == 0)
        entry[left[enters], right[enters]] = ids[arc[enters]]
        if (entry[left[enters], right[enters]] != ids[arc[enters]]).any():
            raise UnsupportedModel("its phones depend on more than the phone before")
        frontier = merge_unique((target[arc] * count + left)[right == 0])
        frontier = frontier[~find_sorted(frontier, seen)[0]]
        seen = merge_unique(seen, frontier)
    return entry


def _find_word_start(graph: Fst, phone: IntArray, positions: np.ndarray) -> int:
    """Return the state nearest to the start of `graph` from which words begin.

    In a lexicon with silence probabilities, a silence or a disambiguation symbol comes first.
    """
    opens = np.isin(positions, ["begin", "singleton"])
    states = np.array([graph.start])
    for _ in range(_MAX_LEADING_ARCS):
        index, arc = expand_ranges(graph.states["first"][states], graph.states["arcs"][states])
        is_word = opens[phone[graph.arcs["input"][arc]]]
        if is_word.any():
            return int(states[np.bincount(index[is_word]).argmax()])
        states = np.unique(graph.arcs["target"][arc])
    return graph.start


def _extract_pronunciations(
    graph: Fst, phone: IntArray, positions: np.ndarray
) -> PronunciationLexicon:
    """Return the lexicon, by breadth-first traversal of every one-word path in `graph`."""
    closes = np.isin(positions, ["end", "singleton"])
    start = _find_word_start(graph, phone, positions)
    state, word, closed = np.array([start]), np.zeros(1, np.int64), np.zeros(1, bool)
    prefixes = np.zeros((1, 0), np.int16)
    words, pronunciations = [], []
    while len(state) and prefixes.shape[1] < MAX_WORD_PHONES:
        path, arc = expand_ranges(graph.states["first"][state], graph.states["arcs"][state])
        ids = graph.arcs["input"][arc]
        phone_id = phone[ids]
        enters = (phone_id > 0) & (ids % 2 == 0) & (positions[phone_id] != "nonword")
        # After its last phone, a homophone has a disambiguation arc that carries its word label.
        follows = np.where(
            closed[path], (phone_id == 0) & (graph.arcs["target"][arc] != state[path]), enters
        )
        path, arc, phone_id = path[follows], graph.arcs[arc[follows]], phone_id[follows]
        word, closed = word[path] | arc["output"], closed[path] | closes[phone_id]
        prefixes = np.column_stack([prefixes[path], phone_id.astype(np.int16)])
        done = closed & (word > 0)
        words.append(word[done])
        pronunciations.append(prefixes[done])
        state, word, closed, prefixes = (a[~done] for a in (arc["target"], word, closed, prefixes))
    word = np.concatenate(words)
    length = np.concatenate([(rows > 0).sum(axis=1) for rows in pronunciations])
    phones = np.concatenate([rows[rows > 0] for rows in pronunciations])
    order = np.argsort(word, kind="stable")
    return PronunciationLexicon(
        word[order], (np.cumsum(length) - length)[order], length[order], phones
    )


def expand_to_phones(lexicon: PronunciationLexicon, words: IntArray) -> tuple[IntArray, IntArray]:
    """Return (indices into `words`, phones) for all their phones. Variants are used round-robin."""
    first, end = np.searchsorted(lexicon.word, [words, words + 1])
    known = np.flatnonzero(end > first)
    variant = first[known] + known % (end - first)[known]
    range_index, index = expand_ranges(lexicon.first[variant], lexicon.length[variant])
    return known[range_index], lexicon.phones[index].astype(np.int64)
