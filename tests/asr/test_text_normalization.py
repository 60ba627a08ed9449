import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callrouter.asr.text_normalization import list_digit_words, normalize_text

SPOKEN_FORMS = {
    "I lost my card!": "i lost my card",
    "It\u2019s 'gone', isn't it?": "it's gone isn't it",
    "top-up and/or e-mail": "top up and or e mail",
    "the 3rd, 21st or 112th": "the third twenty first or one hundred twelfth",
    "$20": "twenty dollars",
    "$20 dollars": "twenty dollars",
    "$1 or £1.50 or 0.99€": "one dollar or one pound fifty pence or ninety nine cents",
    "$4821": "four thousand eight hundred twenty one dollars",
    "$2.5 million, $5k": "two point five million dollars five thousand dollars",
    "$2.5m": "two point five million dollars",
    "£3bn or 4k€": "three billion pounds or four thousand euros",
    "-$40, $-5, \u221240": "minus forty dollars minus five dollars minus forty",
    "$10-$20 - $5 t-shirts": "ten dollars twenty dollars five dollars t shirts",
    "401k, 403(b)": "four oh one k four oh three b",
    "Jo.Lee@example.org.": "jo dot lee at example dot org",
    "1,250,000": "one million two hundred fifty thousand",
    "12.5%": "twelve point five percent",
    "3.05": "three point zero five",
    "5:30 p.m., 7:05am, 9:00, 9:00 PM": "five thirty pm seven oh five am nine o'clock nine pm",
    "in 2019": "in twenty nineteen",
    "5000 points, 2-3 days": "five thousand points two three days",
    "PIN 4821.": "pin four eight two one",
    "007": "zero zero seven",
    "12-34-56": "one two three four five six",
    "4000 2019": "four zero zero zero two zero one nine",
    "(555) 010-0199": "five five five zero one zero zero one nine nine",
    "GB29NWBK": "gb twenty nine nwbk",
    "\u0664\u0668\u0662\u0661": "four eight two one",
    "OK, Mr. Lee of the U.K. & co": "okay mister lee of the uk and co",
    "Cafe\u0301 Привет नमस्ते 你好 한국어 🙂": "café привет नमस्ते 你好 한국어",
    "": "",
}


@pytest.mark.parametrize(("written", "spoken"), SPOKEN_FORMS.items())
def test_normalize_text_returns_spoken_form(written, spoken):
    assert normalize_text(written) == spoken.split()


def test_normalize_text_spells_numbers_in_language():
    assert normalize_text("Größe 21, PIN 4821", "de-AT") == (
        ["größe", "einundzwanzig", "pin", "vier", "acht", "zwei", "eins"]
    )
    assert normalize_text("kadi 2", "sw") == ["kadi", "two"]


@pytest.mark.parametrize(
    ("language", "written", "spoken"),
    [
        (
            "es",
            "1.250,75 € en 2019",
            "mil doscientos cincuenta coma setenta y cinco euros en dos mil diecinueve",
        ),
        ("fr", "1 200,00 € le 1er, 5 %", "mille deux cents euros le premier cinq pour cent"),
        (
            "de",
            "1985: 4821 Euro",
            "neunzehnhundertfünfundachtzig viertausendachthunderteinundzwanzig euro",
        ),
        ("de", "4000 2019", "viertausend zwei null eins neun"),
    ],
)
def test_normalize_text_reads_continental_amounts_and_years(language, written, spoken):
    assert normalize_text(written, language) == spoken.split()


@settings(max_examples=400)
@given(
    st.text() | st.text("0123456789 .,:-/$€%'stndapmk()²½\u0301İ"),
    st.sampled_from(["en", "en", "de", "fr", "es", "ru", "ja", "ar", "tr"]),
)
def test_normalize_text_is_idempotent_and_removes_digits(text, language):
    words = normalize_text(text, language)
    assert normalize_text(" ".join(words), language) == words
    assert not any(character.isdigit() for word in words for character in word)
    assert all(word[0].isalpha() for word in words)


@pytest.mark.parametrize("unit", ["9", "1,", "1.", "1 ", "$1", "a.", "1,000", "\u0301\u0316"])
def test_normalize_text_handles_long_repetitive_input(unit):
    assert 0 < len(normalize_text("a" + unit * 10_000)) <= 50_001


def test_list_digit_words_follows_language():
    assert list_digit_words("de")[:3] == ["null", "eins", "zwei"]
    assert "oh" in list_digit_words("en") and "oh" not in list_digit_words("de")
