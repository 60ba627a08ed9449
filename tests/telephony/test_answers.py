from callrouter.service.dialogue import events
from callrouter.service.dialogue.answer_grammar import build_answer_grammar
from tests.policy_helpers import build_config, simulate_call


def build_grammar(*names, language="en"):
    config = build_config({"language": language}, **{name: {} for name in names})
    return build_answer_grammar(simulate_call(config, events.RoutingRequest("offer", names))[-1])


def test_answer_grammar_omits_ambiguous_phrases():
    answers = build_grammar("lost_card", "agent")
    assert (answers["lost card"], answers["two"], answers["none of these"]) == ("1", "2", "9")
    assert not {"agent", "yes"} & answers.keys()


def test_answer_grammar_supports_german():
    answers = build_grammar("Karte", language="de")
    assert [answers[text] for text in ("ja", "zwei", "mitarbeiter")] == ["1", "2", "0"]
