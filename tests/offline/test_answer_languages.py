"""Answers in every language, and the invariant that a negated option is never acted on."""

import asyncio
from functools import cache
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callrouter.learner.encoder import DEFAULT_ENCODER
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.languages import LANGUAGES
from callrouter.service.offline.router import OfflineRouter
from callrouter.service.pipeline.answers import interpretation
from callrouter.service.pipeline.answers.classifier import ParsedAnswer
from callrouter.service.pipeline.encoders import load_encoder
from callrouter.service.pipeline.examples import PreparedExample
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.preprocessing import Preprocessor
from callrouter.service.pipeline.routing_policy import TurnContext

NAMES = {
    "en": "billing | technical support | a delivery | street lights",
    "es": "facturación | soporte técnico | una entrega | alumbrado",
    "fr": "la facturation | le support technique | une livraison | l'éclairage",
    "de": "Abrechnung | technische Hilfe | eine Lieferung | Beleuchtung",
    "it": "fatture | assistenza | consegne | luci",
}
POSITIONS = {
    "en": ["one | the first one | option one", "two | the second", "number three | the third one"],
    "es": ["el uno | la primera", "dos | el segundo", "la opción tres | la tercera"],
    "fr": ["le un | le premier", "deux | la deuxième", "le numéro trois | le troisième"],
    "de": ["eins | das erste", "zwei | die zweite", "Nummer drei | das dritte"],
}
OPENINGS = {
    "en": " | no, | um | yeah, | sorry, | well no",
    "es": " | no, | pues | sí, | perdón,",
    "fr": " | non, | euh | oui, | pardon,",
    "de": " | nein, | äh | ja, | Entschuldigung,",
}
NEGATIONS = {
    "en": """not {} | I don't want {} | I do not need {} | it isn't {} | never {} | anything but {}
    | I never said {} | neither {} | I'm not interested in {} | I don't want, um, {} | {}, no
    | {} is not what I want | nothing to do with {} | I don't think it's {} | certainly not {}""",
    "es": """no {} | no quiero {} | no es {} | nunca dije {} | ni {} | tampoco {} | {} no
    | no me interesa {} | todo menos {} | no creo que sea {}""",
    "fr": """pas {} | je ne veux pas {} | ce n'est pas {} | jamais {} | ni {} | surtout pas {}
    | {}, non | je n'ai pas demandé {} | tout sauf {} | {} ne m'intéresse pas""",
    "de": """nicht {} | ich will nicht {} | {} nicht | {} will ich nicht | weder {} | bloß nicht {}
    | ich brauche keine {} | {}, nein | alles außer {} | auf keinen Fall {}""",
}


def split_alternatives(text):
    return [each.strip() for each in text.split("|")]


@cache
def build_pipeline(language):
    """Return a router whose last destination is pinned. The English encoder serves all."""
    preprocessor = Preprocessor(load_encoder(DEFAULT_ENCODER), language)
    router = OfflineRouter(ModelBundle(preprocessor, None, 1), RouterSettings(language=language))
    *names, pinned = split_alternatives(NAMES[language])
    destinations = [Destination(name=name) for name in names]
    destinations.append(Destination(name=pinned, phrases=[pinned]))
    router.add_examples(
        [
            PreparedExample(each, preprocessor.build_example_utterance(each.name), None)
            for each in destinations
        ]
    )
    return router.pipeline


def route_answer(language, text, option_count):
    pipeline = build_pipeline(language)
    turn = TurnContext(presented_ids=list(pipeline.config.destinations)[:option_count])
    return asyncio.run(pipeline.route_utterance(text, turn=turn))


def draw_negation(data, language, references):
    opening, negation = (
        data.draw(st.sampled_from(split_alternatives(table[language])))
        for table in (OPENINGS, NEGATIONS)
    )
    return f"{opening} {negation.format(data.draw(st.sampled_from(references)))}"


@pytest.mark.parametrize("language", LANGUAGES)
@given(data=st.data(), option_count=st.integers(1, 3))
def test_negated_option_is_never_selected(language, data, option_count):
    index = data.draw(st.integers(0, option_count - 1))
    references = [split_alternatives(NAMES[language])[index]]
    text = draw_negation(
        data, language, references + split_alternatives(POSITIONS[language][index])
    )
    # The invariant must hold for any weights, so this classifier always selects the option.
    with patch.object(interpretation, "predict_answer", lambda _: ParsedAnswer("option", index)):
        assert route_answer(language, text, option_count).answer.option_index is None


@pytest.mark.parametrize("language", LANGUAGES)
@settings(max_examples=20)
@given(data=st.data())
def test_negated_destination_is_never_transferred_to(language, data):
    name = data.draw(st.sampled_from(split_alternatives(NAMES[language])[1:]))
    result = route_answer(language, draw_negation(data, language, [name]), option_count=1)
    is_transfer = result.is_named or result.response.action == "route"
    assert not (is_transfer and result.response.options[0].destination == name)


def test_negated_destination_is_no_runner_up():
    pipeline = build_pipeline("en")
    result = asyncio.run(pipeline.route_utterance("I don't want technical support, it's billing"))
    assert [option.destination for option in result.response.options][:1] == ["billing"]
    support_id = pipeline.config.get_destination_id("technical support")
    assert support_id not in result.record.offered
    assert route_answer("en", "I don't want technical support", 1).answer.negated_ids == {
        support_id
    }


@pytest.mark.parametrize("option_count", [1, 3])
@pytest.mark.parametrize(
    ("language", "answers"),
    [
        ("en", "what is billing | did you say billing | I already tried billing | are you sure"),
        ("es", "qué es facturación | ya hablé con facturación | está seguro"),
        ("fr", "c'est quoi la facturation | vous avez dit la facturation | vous êtes sûr"),
        ("de", "was heißt Abrechnung | ich war schon bei Abrechnung | sind Sie sicher"),
    ],
)
def test_mention_of_option_or_yes_selects_nothing(language, answers, option_count):
    for text in split_alternatives(answers):
        assert route_answer(language, text, option_count).answer.option_index is None, text


@pytest.mark.parametrize(
    ("language", "answers"),
    [
        ("es", "la segunda | la ultima | ninguna de esas | no le he entendido | espere | agente"),
        ("fr", "le deuxième | le dernier | aucun | répétez | un instant | l'opérateur"),
        ("de", "zwo | das letzte | nichts davon | wie bitte | einen Moment | Mitarbeiter bitte"),
    ],
)
def test_answers_are_classified_in_other_languages(language, answers):
    actual = [route_answer(language, text, 3).answer for text in split_alternatives(answers)]
    meanings = [answer.option_index or answer.answer_type for answer in actual]
    assert meanings == [1, 2, "refusal", "repeat", "wait", "person"]


def test_digits_and_names_are_classified_without_a_lexicon():
    answers = [route_answer("it", text, 3).answer for text in ("due", "consegne", "boh")]
    assert [answer.option_index for answer in answers] == [1, 2, None]
