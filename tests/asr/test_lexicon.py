from dataclasses import replace

import numpy as np

from callrouter.asr.kaldi import lexicon
from callrouter.asr.kaldi.fst import ARC, STATE, read_lookahead


def test_read_lexicon_skips_leading_silence_and_disambiguation_arcs(vosk_model, monkeypatch):
    """The English graph gets the start that `make_lexicon_fst_silprob.py` gives a lexicon."""
    expected, transitions = lexicon.read_lexicon(vosk_model)
    graph = read_lookahead(vosk_model / "graph/HCLr.fst")
    start, first_arc = len(graph.states), len(graph.arcs)
    silence = transitions.entry[lexicon.NO_PHONE, lexicon.SILENCE]
    disambiguation = int((vosk_model / "graph/disambig_tid.int").read_text().split()[1])
    states = np.array([(np.inf, first_arc, 2, 0, 2), (np.inf, first_arc + 2, 0, 0, 0)], STATE)
    arcs = np.array([(silence, 0, 0, start + 1), (disambiguation, 0, 0, graph.start)], ARC)
    graph = replace(
        graph, states=np.append(graph.states, states), arcs=np.append(graph.arcs, arcs), start=start
    )
    monkeypatch.setattr(lexicon, "read_lookahead", lambda path: graph)
    actual, _ = lexicon.read_lexicon(vosk_model)
    assert len(actual.word) > 150_000
    assert np.array_equal(actual.word, expected.word)
    assert np.array_equal(actual.phones, expected.phones)
