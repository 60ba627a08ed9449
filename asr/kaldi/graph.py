"""Compiling a language model and a lexicon into one static decoding graph, Kaldi's HCLG.

Vosk composes its own graph lazily, during the search, and that is most of its time and memory.
Here the graph is laid out directly, in three steps that each refine the arcs of the one before:
words between histories, phones between nodes, and frames between states.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from callrouter.asr.kaldi.arrays import FloatArray, IntArray, find_sorted, join_sorted, merge_unique
from callrouter.asr.kaldi.fst import ARC, write_const
from callrouter.asr.kaldi.lexicon import NO_PHONE, SILENCE, PronunciationLexicon, Transitions
from callrouter.asr.kaldi.ngrams import BOUNDARY, NgramModel


@dataclass(frozen=True)
class GraphWeights:
    language: float
    """The language model scale."""
    word: float
    """The word insertion penalty."""
    pause: float
    silence: float = 0
    """The cost of each frame of a pause after the first."""


class Arcs(NamedTuple):
    source: IntArray
    input: IntArray
    output: IntArray
    cost: FloatArray
    target: IntArray


class WordClasses(NamedTuple):
    """The words that class tokens stand for: one row for each member, sorted by `token`."""

    token: IntArray
    member: IntArray
    probability: FloatArray


def _broadcast_arcs(
    source: IntArray,
    input: IntArray | int,
    output: IntArray | int,
    cost: FloatArray | float,
    target: IntArray,
) -> Arcs:
    return Arcs(*np.broadcast_arrays(source, input, output, cost, target))


def _concatenate_arcs(parts: list[Arcs]) -> Arcs:
    return Arcs(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class WordGraph:
    """One node for each history. Node 0 is the empty history."""

    words: Arcs
    backoff_node: IntArray
    """The back-off target of each node."""
    backoff_cost: FloatArray
    final_cost: FloatArray
    start: int


def write_graph(
    path: Path,
    model: NgramModel,
    labels: IntArray,
    lexicon: PronunciationLexicon,
    transitions: Transitions,
    weights: GraphWeights,
    bonuses: FloatArray | None = None,
    classes: WordClasses | None = None,
) -> None:
    """Write to `path` the HCLG graph of `model`, `lexicon` and `transitions`.

    `labels` gives each token's output label, and `bonuses` is subtracted from its cost. An arc
    with a token in `classes` becomes an arc for each member.
    """
    grammar = _build_grammar(model, labels, weights)
    if classes is not None:
        words = grammar.words
        arc, row = join_sorted(words.input, classes.token)
        member = classes.member[row]
        cost = words.cost[arc] - weights.language * np.log(classes.probability[row])
        members = Arcs(words.source[arc], member, labels[member], cost, words.target[arc])
        grammar = replace(grammar, words=_concatenate_arcs([words, members]))
    if bonuses is not None:
        grammar.words.cost[:] -= bonuses[grammar.words.input]
    write_word_graph(path, grammar, lexicon, transitions, weights)


def write_word_graph(
    path: Path,
    grammar: WordGraph,
    lexicon: PronunciationLexicon,
    transitions: Transitions,
    weights: GraphWeights,
) -> None:
    """Write to `path` the HCLG graph of `grammar`, whose costs are already scaled."""
    nodes = np.arange(len(grammar.backoff_node))
    pauses = _broadcast_arcs(nodes, SILENCE, 0, weights.pause, nodes)
    phones = _concatenate_arcs(
        [*_expand_words_to_phones(grammar.words, lexicon, len(nodes)), pauses]
    )
    _write_hmm_graph(path, phones, grammar, transitions, weights.silence)


def _build_grammar(model: NgramModel, labels: IntArray, weights: GraphWeights) -> WordGraph:
    radix, histories = model.radix, [level.keys for level in model.backoffs]
    offsets = np.cumsum([0, *map(len, histories)])

    def find_history_nodes(keys: IntArray, max_length: int) -> IntArray:
        """Return the node of the longest history that is a suffix of each of `keys`."""
        nodes = np.zeros(len(keys), np.int64)
        for n in range(1, min(max_length + 1, len(histories))):
            found, index = find_sorted(keys % radix**n, histories[n])
            nodes[found] = offsets[n] + index
        return nodes

    words, final_cost = [], np.full(offsets[-1], np.inf)
    for n, (keys, probability) in enumerate(model.levels):
        source, cost = find_history_nodes(keys // radix, n), -weights.language * np.log(probability)
        ends = keys % radix == BOUNDARY
        final_cost[source[ends]] = cost[ends]
        keys, source, cost = keys[~ends], source[~ends], cost[~ends] + weights.word
        words.append(
            Arcs(source, keys % radix, labels[keys % radix], cost, find_history_nodes(keys, n + 1))
        )
    return WordGraph(
        _concatenate_arcs(words),
        np.concatenate([find_history_nodes(keys, n - 1) for n, keys in enumerate(histories)]),
        -weights.language * np.log(np.concatenate([[1], *(b.values for b in model.backoffs[1:])])),
        final_cost,
        int(find_history_nodes(np.array([BOUNDARY]), 1)[0]),
    )


def _expand_words_to_phones(words: Arcs, lexicon: PronunciationLexicon, nodes: int) -> list[Arcs]:
    """Return phone arcs for `words`, sharing prefixes by source and suffixes by target node."""
    arc, variant = join_sorted(words.input, lexicon.word)
    source, target = words.source[arc], words.target[arc]
    label, residual_cost = words.output[arc], words.cost[arc]
    first, length = lexicon.first[variant], lexicon.length[variant]
    radix = int(lexicon.phones.max()) + 1
    arcs = []

    # Weight pushing: a shared arc carries the minimum cost of its words, so the decoder prunes
    # early.
    prefix_length = np.zeros(len(arc), np.int64)  # the first phone that a word does not share
    sharing = np.flatnonzero(length > 1)
    while len(sharing):
        steps = source[sharing] * radix + lexicon.phones[first[sharing] + prefix_length[sharing]]
        steps, step, count = np.unique(steps, return_inverse=True, return_counts=True)
        min_cost = np.full(len(steps), np.inf)
        np.minimum.at(min_cost, step, residual_cost[sharing])
        shared = count > 1
        reached = nodes + np.cumsum(shared) - 1
        arcs.append(
            _broadcast_arcs(*np.divmod(steps[shared], radix), 0, min_cost[shared], reached[shared])
        )
        nodes += int(shared.sum())
        sharing, step = sharing[shared[step]], step[shared[step]]
        source[sharing] = reached[step]
        residual_cost[sharing] -= min_cost[step]
        prefix_length[sharing] += 1
        sharing = sharing[prefix_length[sharing] < length[sharing] - 1]

    for from_end in range(1, int(length.max())):
        tails = np.flatnonzero(length - from_end > prefix_length)
        steps = target[tails] * radix + lexicon.phones[first[tails] + length[tails] - from_end]
        steps, step = np.unique(steps, return_inverse=True)
        arcs.append(
            _broadcast_arcs(nodes + np.arange(len(steps)), steps % radix, 0, 0.0, steps // radix)
        )
        target[tails] = nodes + step
        nodes += len(steps)
    return [
        *arcs,
        Arcs(source, lexicon.phones[first + prefix_length], label, residual_cost, target),
    ]


def _write_hmm_graph(
    path: Path, phones: Arcs, grammar: WordGraph, transitions: Transitions, silence: float
) -> None:
    """Expand `phones` to left-biphone HMM states with self-loops, and write the FST to `path`."""
    radix, histories = len(transitions.entry), len(grammar.backoff_node)
    # A junction is a node together with a phone that can come just before it.
    start = np.array([grammar.start * radix + NO_PHONE])
    junctions = merge_unique(phones.target * radix + phones.input, start)
    hubs = junctions[junctions < histories * radix]
    while len(hubs):
        hubs = hubs[hubs >= radix]
        hubs = merge_unique(grammar.backoff_node[hubs // radix] * radix + hubs % radix)
        junctions = merge_unique(junctions, hubs)

    arc, junction = join_sorted(phones.source, junctions // radix)
    entry = transitions.entry[junctions[junction] % radix, phones.input[arc]]
    arc, junction, entry = arc[entry > 0], junction[entry > 0], entry[entry > 0]
    ids = len(transitions.loop)
    loops, loop = np.unique(phones.target[arc] * ids + transitions.loop[entry], return_inverse=True)
    loop_junction = np.searchsorted(
        junctions, loops // ids * radix + transitions.phone[loops % ids]
    )

    # Junctions between words have high fan-out, so they get their own states (hubs). Inside a word,
    # arcs leave directly from the previous phone's self-loop state.
    hubs = junctions[junctions < histories * radix]
    hub_node, hub = hubs // radix, np.arange(len(hubs))
    loop_state = len(hubs) + np.arange(len(loops))
    closing = loop_junction < len(hubs)
    exit_junction = np.append(hub, loop_junction[~closing])
    order = np.argsort(exit_junction)
    taken, exit_index = join_sorted(junction, exit_junction[order])
    source, arc = np.append(hub, loop_state[~closing])[order[exit_index]], arc[taken]
    backoff_source = hub[hub_node > 0]
    backoff_target = np.searchsorted(
        hubs, grammar.backoff_node[hub_node[backoff_source]] * radix + hubs[backoff_source] % radix
    )
    is_pause = transitions.phone[loops % ids] == SILENCE
    frames = _concatenate_arcs(
        [
            Arcs(
                source, entry[taken], phones.output[arc], phones.cost[arc], loop_state[loop[taken]]
            ),
            _broadcast_arcs(loop_state, loops % ids, 0, silence * is_pause, loop_state),
            _broadcast_arcs(loop_state[closing], 0, 0, 0.0, loop_junction[closing]),
            _broadcast_arcs(
                backoff_source, 0, 0, grammar.backoff_cost[hub_node[backoff_source]], backoff_target
            ),
        ]
    )
    finals = np.append(grammar.final_cost[hub_node], np.full(len(loops), np.inf))
    table = np.rec.fromarrays(frames[1:], dtype=ARC)
    write_const(path, frames.source, table, finals, int(np.searchsorted(hubs, start[0])))
