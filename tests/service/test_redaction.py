"""Redaction of sensitive data (PII)."""

from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callrouter.asr.text_normalization import normalize_text
from callrouter.learner.encoder import DEFAULT_ENCODER
from callrouter.service.pipeline.encoders import load_encoder
from callrouter.service.redaction import Allowlist, RedactionContext, find_allowlisted_numbers
from callrouter.service.redaction.names import NameClassifier
from callrouter.service.redaction.phones import find_digit_phones
from callrouter.service.redaction.redactor import Redactor
from callrouter.service.redaction.spans import find_sensitive_indices
from callrouter.service.redaction.token_sequence import TokenSequence, group_consecutive


@cache
def get_redactor(language="en"):
    return Redactor(language, NameClassifier(load_encoder(DEFAULT_ENCODER), language))


def redact_text(text, language="en", numbers=(), router_text=""):
    allowlist = Allowlist.from_sentences([normalize_text(router_text, language)], numbers)
    return " ".join(get_redactor(language).redact_text(text, RedactionContext(allowlist)).words)


def find_sensitive_spans(words, language="en", confidences=(), digit_phone_indices=(), numbers=()):
    sequence, allowlist = TokenSequence(words, language, confidences), Allowlist(frozenset(numbers))
    return group_consecutive(find_sensitive_indices(sequence, allowlist, digit_phone_indices))


@pytest.mark.parametrize(
    "number",
    [
        "4821",
        "1984",
        "5000",
        "007",
        "123",
        "4111 1111 1111 1111",
        "4111-1111-1111-1111",
        "12-34-56",
        "４８２１",  # noqa: RUF001
        "٤٨٢١",
        "four eight two one",
        "forty eight twenty one",
        "for eight to one",
        "double four oh nine",
        "four eight uh two one",
        "four thousand eight hundred and twenty one",
    ],
)
def test_redaction_covers_every_number_format(number):
    assert redact_text(f"it is {number} thanks") == "it is # thanks"


@pytest.mark.parametrize(
    "text",
    [
        "i have two cards",
        "send twenty dollars",
        "send two hundred fifty dollars",
        "it takes two to three days",
        "i waited for twenty minutes",
        "i am twenty one",
        "i need to change my pin for the new one",
    ],
)
def test_redaction_keeps_ordinary_numbers(text):
    assert redact_text(text) == text


def test_redaction_covers_two_digits_after_trigger():
    assert redact_text("the card ending in 42 is lost") == "the card ending in # is lost"


def test_redaction_covers_low_confidence_words_near_digits():
    words = ["my", "number", "for", "a", "you", "one", "fine", "thanks"]
    assert find_sensitive_spans(words, "en", [1, 1, 0.9, 0.3, 0.2, 0.9, 0.4, 1]) == [range(2, 7)]


@pytest.mark.parametrize(
    ("phones", "actual"),
    [
        ("M AY F IH K S T UW AH F AY V AH G EH N", [range(2, 12)]),
        ("T UW L EY T F AO R M IY", []),
        ("W AH N AH V M AY K AA R D Z T UW S EH V AH N", []),
    ],
)
def test_phone_matcher_finds_three_digit_sequences(phones, actual):
    assert find_digit_phones(phones.split()) == actual


def test_redaction_covers_number_before_amount():
    assert redact_text("account 4821 20 dollars") == "account # dollars"


@pytest.mark.parametrize(
    "language",
    [
        "de",
        "es",
        "fr",
        "it",
        "nl",
        "pt",
        "ru",
        "ar",
        "ja",
        "ko",
        "tr",
        "zh",
        "hi",
        "sw",
        "pl",
        "vi",
    ],
)
@pytest.mark.parametrize("number", ["4821", "1984", "5000", "123", "4111 1111 1111 1111"])
def test_redaction_covers_numbers_in_other_languages(language, number):
    assert redact_text(f"xyz {number} xyz", language) == "xyz # xyz"


@given(st.text("0123456789", min_size=3, max_size=19), st.sampled_from(["", " ", "-"]))
def test_redaction_covers_any_digit_string(digits, separator):
    grouped = separator.join(digits[start : start + 4] for start in range(0, len(digits), 4))
    assert redact_text(f"use {grouped} please") == "use # please"


REDACTED_CASES = {
    "en": {
        "it is forty five and then thirty two and then seventy one": "it is #",
        "my pin is four um uh eight um uh two um uh one": "my pin is #",
        "use treble five nine please": "use # please",
        "it was 45 let me find my glasses 32 where was i 71 thanks": "it was # thanks",
        "use cuatro ocho dos uno please": "use # please",
        "use quatre huit deux un or so": "use # or so",
        "use vier acht zwei eins please": "use # please",
        "My password is Zebrafish7! Can you reset it?": "my password is # can you reset it",
        "my password is not4you and it fails": "my password is # and it fails",
        "I tried P@ssw0rd but the password fails": "i tried # but the password fails",
        "my password's Tulip19 okay": "my password's # okay",
        "it rejects my password, tulip": "it rejects my password #",
        "born on the 22nd of May": "born on the #",
        "password: tulip": "password #",
        "it refuses Salsa!Verde": "it refuses #",
        "send it to billing at oak street dot com": "send it to #",
        "my password is correct horse": "my password is #",
        "my password for the app is purple monkey but it fails": (
            "my password for the app is # but it fails"
        ),
        "change my password to marmalade please": "change my password to # please",
        "marmalade is my password": "# is my password",
        "the password is z e b r a and then seven thanks": "the password is # thanks",
        "that is tango uniform lima india papa okay": "that is # okay",
        "I was born on the 3rd of March": "i was born on the #",
        "Jo Lee, March 3rd 1985, a refill": "jo lee # a refill",
        "date of birth 3/4/85": "date of birth #",
        "write to Jo.Lee7@example.org today": "write to # today",
        "send it to jo dot lee at example dot co dot uk today": "send it to # today",
        "mail to jo lee that example dot org thanks": "mail to # thanks",
        "mail to jolee at gmail thanks": "mail to # thanks",
        "my pin is #, and it fails": "my pin is # and it fails",
    },
    "es": {
        "mi pin es cuatro eh ocho y luego dos y luego uno": "mi pin es #",
        "mi contrasena es girasol y no funciona": "mi contrasena es # y no funciona",
        "nací el 3 de marzo de 1985": "nací el #",
        "escriba a ana punto ruiz arroba ejemplo punto es": "escriba a #",
    },
    "fr": {
        "mon code est quarante-huit euh et puis vingt et un": "mon code est #",
        "mon mot de passe c'est tournesol mais il est refusé": (
            "mon mot de passe c'est # mais il est refusé"
        ),
        "je suis née le 1er mars 1985": "je suis née le #",
        "écrivez à anne point roy arobase exemple point fr": "écrivez à #",
    },
    "de": {
        "meine PIN ist vier äh acht und dann zwo und dann eins": "meine pin ist #",
        "mein Passwort lautet Sonnenblume und geht nicht": "mein passwort lautet # und geht nicht",
        "ich bin am dritten März neunzehnhundertfünfundachtzig geboren": "ich bin am # geboren",
        "schreiben Sie an anna punkt roth at beispiel punkt de": "schreiben sie an #",
    },
}
UNREDACTED_CASES = {
    "en": [
        "I forgot my password",
        "my password is not working",
        "my password is giving me trouble",
        "I need my password to log in",
        "my pin is blocked",
        "what is my pin",
        "my email address is wrong",
        "move my appointment on March 3rd 2027 at 10:30 to April 21st",
        "cancel my appointment on 03/04/2027",
        "come between 10:30 and 11:45",
        "my birthday is next week",
        "I bought it at example dot com",
        "I paid $2.5m, then $1,250.75 and 2 payments of $40",
        "I tried once or twice",
    ],
    "es": [
        "olvidé mi contraseña",
        "mi clave es incorrecta",
        "mi cita del 3 de marzo de 2027 a las 10:30",
        "un cargo de 250 € en una tarjeta",
    ],
    "fr": [
        "mon mot de passe est bloqué",
        "mon rendez-vous du 21 mars 2027 à 10h30",
        "j'ai un souci avec un paiement de 250 € sur un compte",
    ],
    "de": [
        "meine PIN ist gesperrt",
        "ich habe mein Passwort vergessen",
        "mein Termin am 3. März 2027 um 10:30 Uhr",
    ],
}


@pytest.mark.parametrize(
    ("language", "text"),
    [(language, text) for language in REDACTED_CASES for text in REDACTED_CASES[language]],
)
def test_redaction_covers_each_pii_type_and_is_idempotent(language, text):
    stored = REDACTED_CASES[language][text]
    assert redact_text(text, language) == stored
    assert redact_text(stored, language) == stored


@pytest.mark.parametrize(
    ("language", "text"),
    [(language, text) for language in UNREDACTED_CASES for text in UNREDACTED_CASES[language]],
)
def test_redaction_keeps_non_sensitive_text(language, text):
    assert redact_text(text, language).split() == normalize_text(text, language)


@pytest.mark.parametrize(
    ("language", "text", "stored"),
    [
        ("en", "tulip garden is my password", "# is my password"),
        ("en", "password: tulip and it fails", "password # and it fails"),
        ("en", "password=tulip", "password #"),
        ("en", "login fails, password, tulip", "login fails password #"),
        ("en", "password tulip 7", "password #"),
        ("en", "password t u l", "password #"),
        ("en", 'my password is "wrinkled" now', "my password is # now"),
        ("en", "password: forgot it", "password forgot it"),
        ("en", "how secure is my kiosk password", "how secure is my kiosk password"),
        ("fr", "mot de passe : tulipe", "mot de passe #"),
        ("de", "Tulpe ist mein Passwort", "# ist mein passwort"),
    ],
)
def test_example_loses_only_the_value_of_a_credential(language, text, stored):
    assert " ".join(get_redactor(language).redact_example(text)) == stored


@pytest.mark.parametrize(
    "spoken_number",
    ["1099", "ten ninety nine", "one zero nine nine", "one thousand and ninety nine"],
)
def test_allowlisted_number_is_kept_except_after_trigger(spoken_number):
    allowlist = find_allowlisted_numbers(normalize_text("I need my 1099 and 401k forms"))
    assert allowlist == {"1099", "401"}
    assert "#" not in redact_text(
        f"send my {spoken_number} and my 401k", numbers=allowlist, router_text="401k"
    )
    assert redact_text("send my 1098", numbers=allowlist) == "send my #"
    assert redact_text(f"my pin is {spoken_number}", numbers=allowlist) == "my pin is #"
    assert redact_text(f"use {spoken_number} and then 4821", numbers=allowlist) == "use #"


@pytest.mark.parametrize("text", ["my pin is 4821", "card ending in 4821", "use 48213377"])
def test_allowlist_excludes_sensitive_numbers(text):
    assert find_allowlisted_numbers(normalize_text(text)) == set()


def test_phone_match_keeps_allowlisted_number():
    words = normalize_text("my 1099 form")
    assert find_sensitive_spans(words, digit_phone_indices=range(1, 5), numbers={"1099"}) == []
    assert find_sensitive_spans(
        ["my", "wine", "hero"], digit_phone_indices=[1, 2], numbers={"1099"}
    ) == [range(1, 3)]


@pytest.mark.parametrize(
    "phones", ["F AY V AH M AH AH M EY T AE N D DH EH N N AY N", "K W AA T R OW OW CH OW D OW S"]
)
def test_phone_matcher_handles_fillers_and_spanish(phones):
    assert find_digit_phones(phones.split()) == [range(len(phones.split()))]


@given(st.data(), st.sampled_from(list(REDACTED_CASES)))
def test_sensitive_spans_are_ordered_and_in_bounds(data, language):
    vocabulary = normalize_text(
        " ".join([*REDACTED_CASES[language], *UNREDACTED_CASES[language]]), language
    )
    words = data.draw(st.lists(st.sampled_from(sorted({*vocabulary, "#"})), max_size=12))
    indices = [index for span in find_sensitive_spans(words, language) for index in span]
    assert indices == sorted(set(indices) & set(range(len(words))))
