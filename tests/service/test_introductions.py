"""The caller's introduction: removed from the stored words, and never at the request's expense."""

from functools import cache

import pytest

from callrouter.asr.recognition import Phone, Word
from callrouter.asr.text_normalization import normalize_text
from callrouter.service.pipeline.encoders import get_default_encoder_name, load_encoder
from callrouter.service.redaction import Allowlist, RedactionContext
from callrouter.service.redaction.hypothesis import RedactionInput
from callrouter.service.redaction.names import NameClassifier
from callrouter.service.redaction.redactor import Redactor

CONTEXT = RedactionContext(Allowlist.from_sentences([["pay", "my", "bill", "lost", "card"]]))


@cache
def get_redactor(language="en"):
    encoder = load_encoder(get_default_encoder_name(language))
    return Redactor(language, NameClassifier(encoder, language))


def build_hypothesis(text, phone_text=""):
    """Return `text` with one word per second, and `phone_text` with one "|" between words."""
    words = [Word(word, index, index + 1, 1.0) for index, word in enumerate(text.split())]
    phones = [
        Phone(symbol, index + 0.2 + 0.1 * offset, index + 0.3 + 0.1 * offset)
        for index, symbols in enumerate(phone_text.split("|"))
        for offset, symbol in enumerate(symbols.split())
    ]
    return RedactionInput("en", words, phones, [0.9] * len(words))


@pytest.mark.parametrize(
    ("language", "text", "name", "stored"),
    [
        ("en", "Hi, my name is Aisha Raman, I lost my card", "aisha raman", "i lost my card"),
        ("en", "my name is Bill Baker and I need a loan", "bill baker", "and i need a loan"),
        ("en", "I lost my card, my name is Zoltan Nagy", "zoltan nagy", "i lost my card"),
        ("en", "this is Tom Baker, lost card", "tom baker", "lost card"),
        ("en", "Kate Moore speaking, I lost my card", "kate moore", "i lost my card"),
        ("en", "my name is Ann Lee chest pain I need help", "ann lee", "chest pain i need help"),
        ("en", "this is Kate, can I talk to Bob Green", "kate", "can i talk to bob green"),
        ("en", "this is Kate, I forgot my password", "kate", "i forgot my password"),
        ("en", "hi, Kate Moore, I lost my card", "kate moore", "i lost my card"),
        ("en", "hi Bob, um, my name is Kate, I lost my card", "kate", "i lost my card"),
        ("en", "yes, this is Kate", "kate", "yes"),
        ("es", "Hola, me llamo Teresa Ruiz y quiero una cita", "teresa ruiz", "y quiero una cita"),
        ("es", "Soy Pedro Navarro, perdí mi tarjeta", "pedro navarro", "perdí mi tarjeta"),
        ("fr", "Je m'appelle Élodie Petit, j'ai un souci", "élodie petit", "j'ai un souci"),
        ("fr", "Bonjour, c'est Jean Garnier, je déménage", "jean garnier", "je déménage"),
        ("de", "Mein Name ist Anna Koch, ich ziehe um", "anna koch", "ich ziehe um"),
        ("de", "Fischer am Apparat, ich ziehe um", "fischer", "ich ziehe um"),
    ],
)
def test_introduction_is_separated_from_request(language, text, name, stored):
    result = get_redactor(language).redact_text(text, CONTEXT)
    assert (result.introduction.name, " ".join(result.words)) == (name, stored)
    assert not result.introduction.is_whole_utterance


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "this is urgent"),
        ("en", "this is disgusting"),
        ("en", "I'm calling about my card"),
        ("en", "I'm choking"),
        ("en", "it's Verizon, they charged me"),
        ("en", "my name is wrong on my card"),
        ("en", "my name has changed"),
        ("en", "I need to change my name"),
        ("en", "can I speak to Kate Moore"),
        ("en", "Kate Moore please"),
        ("en", "hi Kate, I lost my card"),
        ("en", "this is about Kate Moore"),
        ("es", "soy pensionista"),
        ("fr", "c'est scandaleux"),
        ("de", "ich bin verletzt"),
    ],
)
def test_request_is_not_taken_for_introduction(language, text):
    result = get_redactor(language).redact_text(text, CONTEXT)
    assert result.introduction is None
    assert list(result.words) == normalize_text(text, language)


def test_introduction_alone_leaves_one_mask():
    result = get_redactor().redact_text("Hello, my name is Aisha Raman")
    assert result.words == ("#",) and result.introduction.is_whole_utterance


@pytest.mark.parametrize(
    ("text", "follows_cue"), [("it's Kowalski, my maiden name", False), ("this is Kowalski", True)]
)
def test_secret_near_cue_is_not_passed_on_as_name(text, follows_cue):
    result = get_redactor().redact_text(text, RedactionContext(follows_cue=follows_cue))
    assert result.introduction is None and "kowalski" not in result.words


def test_misrecognized_opener_is_found_by_phones():
    phones = "M AY N EY | M IH Z | K EY T | AY | L AO S T | IH T"
    result = get_redactor().redact_speech(build_hypothesis("many miss kate i lost it", phones))
    assert result.words == ("i", "lost", "it")
    assert " ".join(result.phones) == "AY L AO S T IH T"


def test_introduction_in_alternative_hypothesis_is_removed():
    selected = build_hypothesis("mine aim his gate i lost it")
    result = get_redactor().redact_speech(selected, [build_hypothesis("my name is kate i lost it")])
    assert (result.introduction.name, result.words) == ("kate", ("i", "lost", "it"))
