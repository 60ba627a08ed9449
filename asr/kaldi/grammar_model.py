"""Compiles a `WordGrammar` into a Vosk model directory."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from callrouter.asr.kaldi.compiled_model import BackgroundModel
from callrouter.asr.kaldi.graph import Arcs, WordGraph, write_word_graph
from callrouter.asr.kaldi.lexicon import read_phone_positions
from callrouter.asr.kaldi.model_directories import (
    WORD_DECODER_OPTIONS,
    WORD_WEIGHTS,
    link_acoustic_model,
    write_labels,
)
from callrouter.asr.kaldi.ngrams import BOUNDARY
from callrouter.asr.word_grammar import ANY_WORD, EPSILON, TaggedGrammar, WordGrammar

COMMON_WORD_COUNT, TAGGED_COMMON_WORD_COUNT = 1000, 5000
MAX_G2P_VARIANTS = 2
DECODER_OPTIONS = WORD_DECODER_OPTIONS | {"beam": 18, "max-active": 1200, "lattice-beam": 0.1}
"""The beam is wide because final costs apply only at the end. The lattice is only the best path,
because Vosk returns a consensus of its paths, which need not be in the grammar."""
TAG_DECODER_OPTIONS = DECODER_OPTIONS | {"max-active": 3000, "lattice-beam": 5}
"""With a lattice beam of 8, one ordinary request in 90 did not finish decoding."""
_UNREACHABLE_COST = 1e4


def write_grammar_model(directory: Path, background: BackgroundModel, grammar: WordGrammar) -> None:
    """Write to `directory` a Vosk model that accepts `grammar`, except unpronounceable words."""
    pronouncer, words = background.pronouncer, list(background.vocabulary.words)
    token_by_word, entries = dict(pronouncer.tokens), []
    for [word] in grammar:
        if word not in token_by_word and (variants := pronouncer.get_variants(word)):
            token_by_word[word] = len(words)
            to_positional_phones = pronouncer.phones.to_positional_phones
            entries += [(len(words), to_positional_phones(v)) for v in variants[:MAX_G2P_VARIANTS]]
            words.append(word)
    source, token, cost, target, tag = map(
        np.array, zip(*_expand_arcs(grammar, background, token_by_word), strict=True)
    )
    is_tagged = isinstance(grammar, TaggedGrammar)
    outputs = tag if is_tagged else [words[each] for each in token]
    labels, label_indices = np.unique(["", *outputs], return_inverse=True)  # label 0 is no output
    # A node without an epsilon arc backs off to node 0, a dead end. The states start at node 1.
    node_count = max(source.max(), target.max(), *grammar.final_costs) + 2
    final_cost = np.full(node_count, np.inf)
    for state, state_cost in grammar.final_costs.items():
        final_cost[state + 1] = state_cost
    backoff_node = np.zeros(node_count, np.int64)
    backoff_cost = np.full(node_count, _UNREACHABLE_COST)
    for arc in grammar.arcs:
        if arc.word == EPSILON:
            backoff_node[arc.source + 1], backoff_cost[arc.source + 1] = arc.target + 1, arc.cost
    graph = WordGraph(
        Arcs(source + 1, token, label_indices[1:], cost, target + 1),
        backoff_node,
        backoff_cost,
        final_cost,
        start=1,
    )
    acoustic_model = background.acoustic_model
    positions = read_phone_positions(acoustic_model.model)
    write_labels(directory, [words[BOUNDARY], *labels[1:]], positions)
    if is_tagged:  # with this file Vosk aligns each label with a word, which fails for tags
        (directory / "graph/phones/word_boundary.int").unlink()
    path = directory / "graph/HCLG.fst"
    lexicon = background.vocabulary.lexicon.with_entries(entries)
    write_word_graph(path, graph, lexicon, acoustic_model.transitions, WORD_WEIGHTS)
    link_acoustic_model(
        directory, acoustic_model, TAG_DECODER_OPTIONS if is_tagged else DECODER_OPTIONS
    )


def _expand_arcs(
    grammar: WordGrammar, background: BackgroundModel, token_by_word: Mapping[str, int]
) -> Iterator[tuple[int, int, float, int, str]]:
    """Yield the source, token, cost, target and tag of each arc. `ANY_WORD` becomes unigrams."""
    excluded, word_count = {BOUNDARY}, TAGGED_COMMON_WORD_COUNT
    if not isinstance(grammar, TaggedGrammar):
        excluded.update(token_by_word.get(word, BOUNDARY) for [word] in grammar)
        word_count = COMMON_WORD_COUNT
    tokens, probabilities = background.language_model.levels[0]
    common = [i for i in np.argsort(-probabilities)[:word_count] if tokens[i] not in excluded]
    for source, word, cost, target, tag in grammar.arcs:
        if word == ANY_WORD:
            for index in common:
                yield source, tokens[index], cost - np.log(probabilities[index]), target, tag
        elif word in token_by_word:
            yield source, token_by_word[word], cost, target, tag
