"""Custom pronunciations and out-of-vocabulary words."""

import pytest

from harness.routers import assert_success
from harness.speech import synthesize_speech


def transcribe_text(router, text):
    return router.wait_until_idle().post_call(synthesize_speech(text, "rms"))["transcript"]


def test_out_of_vocabulary_term_is_recognized(bank):
    bank.update_settings(terms={"DRUG": ["Ozempic"]})
    assert "ozempic" in transcribe_text(bank, "I need oh zempic")
    assert bank.get()["unpronounceable"] == []


def test_respelling_is_recognized_and_replaceable(bank):
    for respelling, spoken_form in ("VAH-ree", "vahree"), ("Moy-ra", "moyra"):
        bank.update_settings(pronunciations={"Mhairi": [respelling]})
        assert "mhairi" in transcribe_text(bank, f"I want to pay {spoken_form}")


def test_spoken_pronunciation_is_stored_and_recognized(bank):
    def post_pronunciation(audio):
        return bank.request("POST", "/pronunciations", params={"word": "Qxzl"}, content=audio)

    result = assert_success(post_pronunciation(synthesize_speech("quizzical", "rms")))
    assert result["pronunciations"] == [result["heard"]] == bank.get()["pronunciations"]["Qxzl"]
    assert assert_success(post_pronunciation(synthesize_speech("quizzical", "rms"))) == result
    assert "qxzl" in transcribe_text(bank, "I want to pay quizzical")
    assert (
        "Say it once"
        in post_pronunciation(synthesize_speech("this is how I would say quizzical to you")).text
    )
    assert "Send a recording" in post_pronunciation(b'{"text": "quizzical"}').text


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"a": ["/OW1 Z/"]}, "OW1 is no phone"),
        ({"a": ["/OW Z"]}, "two slashes"),
        ({"?": ["what"]}, "no word"),
        ({"a": ["ah"] * 9}, "at most 8"),
    ],
)
def test_invalid_pronunciation_is_rejected(bank, given, cause):
    reply = bank.request("PUT", "", json={"pronunciations": given})
    assert reply.status_code in (400, 422) and cause in reply.text


def test_text_examples_get_phone_features(bank):
    bank.add_example("gold", "gold pin 4471")
    counts = assert_success(bank.request("GET", "/destinations/gold/accumulators"))
    assert "p:G OW L D" in str(counts) and "F AO R" not in str(counts)
