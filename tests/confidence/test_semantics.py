import itertools
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callrouter.asr.recognition import Word
from callrouter.confidence import storage
from callrouter.confidence.combiner import load_pretrained_combiner
from callrouter.confidence.semantics import SemanticModel, TrainingSentence
from callrouter.confidence.sources import get_source
from callrouter.confidence.trees import parse_tree

SOURCES = ("vosk", "vosk-adaptive", "whisper")
CITIES = ("boston", "new york", "rome", "san diego", "paris", "oslo")


def build_words(text, **posteriors):
    words, time_seconds = [], 0.2
    for word in text.split():
        words.append(
            Word(
                word,
                time_seconds,
                time_seconds := time_seconds + 0.07 * len(word),
                posteriors.get(word, 1),
            )
        )
    return words


def build_plain_sentence(text, destination, **options):
    return TrainingSentence(tuple(text.split()), destination, **options)


def build_bracketed_sentence(text):
    tree = parse_tree(text, str.split)
    return TrainingSentence(tree.words, tree.label, tree=tree)


def extract_concepts(semantics, text):
    found = semantics.score(build_words(text), "typed").concepts
    return [(c.label, " ".join(text.split()[c.first : c.end])) for c in found]


@pytest.fixture(scope="module")
def bank_model():
    prefixes = "i want to", "please", "how do i", "can you", "i need to", "help me"
    requests = {"freeze my card": "card", "pay ten dollars": "pay", "close my account": "close"}
    suffixes = "", "today", "right now", "please"
    sentences = [
        build_plain_sentence(f"{prefix} {request} {suffix}", requests[request])
        for prefix, request, suffix in itertools.product(prefixes, requests, suffixes)
    ]
    return SemanticModel.train(
        [*sentences, build_plain_sentence("pay # now", "pay", is_recognized=True)],
        {"PAYEE": [["acme"]]},
    )


@pytest.fixture(scope="module")
def flight_model():
    sentences = [build_bracketed_sentence("[THANK thank you very much]")] * 5
    for one, other in itertools.permutations(CITIES, 2):
        origin, goal = f"from [ORIGIN [CITY {one}]]", f"to [GOAL [CITY {other}]]"
        sentences += [
            build_bracketed_sentence(f"[BOOK fly {origin} {goal}]"),
            build_bracketed_sentence(f"[BOOK go {goal} {origin}]"),
        ]
    return SemanticModel.train(sentences, {})


def test_parser_learns_roots_roles_and_unseen_members(flight_model):
    tree, _ = flight_model.extract_features(build_words("fly from lima to new york"), "vosk")
    assert str(tree) == "[BOOK fly from [ORIGIN [CITY lima]] to [GOAL [CITY new york]]]"


def test_tag_and_arc_probabilities_drop_at_unexpected_word(flight_model):
    _, correct = flight_model.extract_features(build_words("fly from rome to san diego"), "vosk")
    _, incorrect = flight_model.extract_features(build_words("fly from rome much san oslo"), "vosk")
    for name in "cTag", "cTagArc", "pTag", "pTagArc":
        assert 0 < incorrect[name].prod() < correct[name].prod() <= 1


def test_built_in_concepts_and_terms_need_no_example(bank_model):
    expected = [("PAYEE", "acme"), ("AMOUNT", "five euros"), ("DATE", "monday")]
    text = "pay acme five euros on monday"
    assert extract_concepts(bank_model, text) == expected
    assert extract_concepts(SemanticModel.train([], {"PAYEE": [["acme"]]}), text) == expected


def test_train_propagates_annotation_to_plain_sentences():
    sentences = [
        build_plain_sentence(f"{verb} my gold card", "card")
        for verb in ("lost", "stop", "find", "use")
    ]
    sentences.append(build_bracketed_sentence("[card renew my [PRODUCT gold card]]"))
    assert extract_concepts(SemanticModel.train(sentences, {}), "stop my gold card") == [
        ("PRODUCT", "gold card")
    ]


def test_score_lowers_misrecognized_word_despite_high_posterior(bank_model):
    correct, incorrect = (
        bank_model.score(build_words(f"please freeze my {w} today"), "vosk")
        for w in ("card", "cart")
    )
    assert incorrect.confidences[3] == min(incorrect.confidences) < correct.confidences[3] - 0.2


@pytest.mark.parametrize("source", SOURCES)
def test_score_lowers_only_concept_with_low_posterior(bank_model, source):
    scored = bank_model.score(build_words("please pay nine dollars today", nine=0.3), source)
    amount, date = scored.concepts
    assert amount.confidence <= scored.confidences[2] < date.confidence - 0.1


def test_score_is_one_for_typed_words_and_empty_for_silence(bank_model):
    scored = bank_model.score(build_words("pay ten dollars"), "typed")
    assert (scored.confidences, scored.concepts[0].confidence) == ((1, 1, 1), 1)
    assert bank_model.score([], "vosk").confidences == ()


@given(
    st.lists(
        st.builds(
            Word,
            st.sampled_from(["#", "ten", "rome", "from", "[", "]", "日本", "x" * 300]),
            *[st.floats(0, 60)] * 2,
            st.floats(0, 1),
        ),
        max_size=40,
    ),
    st.sampled_from(SOURCES),
)
def test_score_returns_probabilities_for_arbitrary_words(bank_model, flight_model, words, source):
    for semantics in bank_model, flight_model, SemanticModel.train([], {}):
        scored = semantics.score(words, source)
        assert len(scored.confidences) == len(words)
        assert all(0 <= confidence <= 1 for confidence in scored.confidences)
        assert all(0 <= c.first < c.end <= len(words) for c in scored.concepts)


def test_serialization_preserves_scores(bank_model, flight_model):
    words = build_words("pay acme ten dollars from rome", ten=0.6)
    for semantics in bank_model, flight_model, SemanticModel.train([], {}):
        stored = SemanticModel.from_bytes(semantics.to_bytes())
        assert stored.score(words, "vosk") == semantics.score(words, "vosk")


def test_from_bytes_rejects_invalid_data(bank_model):
    data = bank_model.to_bytes()
    for other, reason in [
        (b"", "train it again"),
        (bytes([storage.VERSION + 1]) + data[1:], "train it again"),
        (data[:-9], "damaged"),
        (storage.serialize_model(load_pretrained_combiner()), "found Combiner"),
    ]:
        with pytest.raises(storage.FormatError, match=reason):
            SemanticModel.from_bytes(other)


def test_pretrained_combiner_matches_current_features(bank_model):
    assert load_pretrained_combiner().feature_names == tuple(
        bank_model.extract_features(build_words("hello"), "vosk")[1]
    )


def test_scoring_imports_no_training_library(bank_model):
    script = """
import sys
from callrouter.asr.recognition import Word
from callrouter.confidence.sources import get_source
from callrouter.confidence.semantics import SemanticModel
SemanticModel.from_bytes(sys.stdin.buffer.read()).score([Word("card", 0, 1, 1)], "vosk")
assert not {"sklearn", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], input=bank_model.to_bytes(), check=True)


def test_score_keeps_posteriors_of_uncalibrated_recognizer(bank_model):
    words, source = build_words("freeze my card"), get_source("sphinx", adaptive=True)
    posteriors = tuple(word.posterior for word in words)
    assert bank_model.score(words, source).confidences == posteriors
    assert bank_model.score(words, "vosk").confidences != posteriors
