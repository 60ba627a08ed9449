"""The second recognition pass with Whisper, and transcripts of audio examples."""

import pytest

from callrouter.asr.recognition import Phone, Recognition, Word
from callrouter.asr.whisper import models as whisper_models
from callrouter.learner.encoder import DEFAULT_ENCODER
from callrouter.service.dialogue_manager import manager, number_recognition
from callrouter.service.pipeline.encoders import load_encoder
from callrouter.service.pipeline.preprocessing import Preprocessor
from callrouter.service.runtime import recognizers
from harness import stores
from harness.routers import RouterClient, assert_success
from harness.servers import wait_until
from harness.speech import synthesize_speech
from tests.dialogues import DialogueClient, update_destination
from tests.inprocess import InProcessServer

# These words are not in the bank's adapted language model, so Vosk misrecognizes them.
RARE = "tell me about the aardvark and the hippopotamus"


@pytest.fixture(scope="module")
def two_pass_router(tmp_path_factory, vosk_model):
    directory = tmp_path_factory.mktemp("data")
    with InProcessServer(directory, model=str(vosk_model), second_hearing=True) as server:
        bank = RouterClient(server).update_settings().add_examples()
        wait_until(lambda: not bank.get()["missing"])
        yield bank.wait_until_idle()


def build_recognition(recognizer, text, posterior=1.0):
    words = [Word(word, index, index + 0.9, posterior) for index, word in enumerate(text.split())]
    phones = [Phone(word.text.upper(), word.start + 0.3, word.end - 0.3) for word in words]
    return Recognition(tuple(words), tuple(phones) if recognizer == "vosk" else (), recognizer)


def combine_passes(first, second):
    return Preprocessor(load_encoder(DEFAULT_ENCODER)).process_two_passes(first, second)


def test_second_pass_runs_only_on_low_confidence(two_pass_router):
    assert (
        two_pass_router.post_call(synthesize_speech("what is my balance", "rms"))["second_hearing"]
        is None
    )
    call = two_pass_router.post_call(synthesize_speech(RARE, "rms"))
    assert call["second_hearing"] == "used"
    assert "hippopotamus" in call["transcript"] and call["phones"]


def test_second_pass_under_load_skips_calls_but_not_examples(two_pass_router, monkeypatch):
    monkeypatch.setattr(recognizers.LoadTracker, "has_spare_capacity", False)
    call = two_pass_router.post_call(synthesize_speech(RARE, "rms"))
    assert call["second_hearing"] == "busy" and "hippopotamus" not in call["transcript"]
    metrics = two_pass_router.server.operator.get("/metrics").text
    assert 'callrouter_second_hearings_total{outcome="busy"}' in metrics

    def get_second_pass_metrics():
        lines = two_pass_router.server.operator.get("/metrics").text.splitlines()
        return [line for line in lines if 'count{stage="recognize_again"}' in line]

    before = get_second_pass_metrics()
    assert_success(
        two_pass_router.request("POST", "/transcripts", content=synthesize_speech(RARE, "rms"))
    )
    assert get_second_pass_metrics() != before


def test_second_pass_under_load_decides_spoken_number(two_pass_router, monkeypatch):
    async def transcribe_audio(*_):
        return build_recognition("vosk", "four two seven nine one nine")

    monkeypatch.setattr(recognizers.LoadTracker, "has_spare_capacity", False)
    monkeypatch.setattr(recognizers.PrimaryRecognizerPool, "transcribe_audio", transcribe_audio)
    monkeypatch.setattr(number_recognition, "RECOGNITION_TIMEOUT_SECONDS", 120)
    monkeypatch.setattr(manager, "TURN_TIMEOUT_SECONDS", 120)
    field = {"name": "account", "min_digits": 6, "max_digits": 6}
    update_destination(two_pass_router, "pay_bill", key="1", collect=[field])
    dialogue = DialogueClient(two_pass_router, test=True).press_digit("1")
    step = dialogue.send_utterance(synthesize_speech("four two seven, nine one five", "rms")).step
    assert step["say"].startswith("I have 4 2 7, 9 1 5.")


def test_load_has_spare_capacity_only_without_recent_queueing():
    load = recognizers.LoadTracker(core_count=2)
    with load.track_recognition():
        assert load.has_spare_capacity
        with load.track_recognition():
            assert not load.has_spare_capacity
    assert load.has_spare_capacity
    with load.track_recognition(), load.track_recognition(), load.track_recognition():
        pass
    assert not load.has_spare_capacity


def test_rover_selects_higher_confidence_words():
    incorrect, correct = "i love my card", "i lost my card"
    for first, second in [(0.3, 1.0), (1.0, 0.1)]:
        texts = (incorrect, correct) if first < second else (correct, incorrect)
        analysis = combine_passes(
            build_recognition("vosk", texts[0], first),
            build_recognition("whisper", texts[1], second),
        )
        assert analysis.utterance.words == tuple(correct.split())
        agreed, disputed = analysis.scores.confidences[:2]
        assert agreed > disputed


def test_rover_keeps_first_spelling_of_compound():
    analysis = combine_passes(
        build_recognition("vosk", "a new checkbook", 0.5),
        build_recognition("whisper", "a new check book", 1.0),
    )
    assert analysis.utterance.words == ("a", "new", "checkbook")


@pytest.mark.parametrize("posterior", [0.1, 1.0])
@pytest.mark.parametrize("other", ["use fine knife heaven please", "use please"])
def test_rover_redacts_pii_from_either_pass(other, posterior):
    sensitive_text = "use five nine seven please"
    for texts in [(sensitive_text, other), (other, sensitive_text)]:
        first, second = (
            build_recognition("vosk", texts[0]),
            build_recognition("whisper", texts[1], posterior),
        )
        utterance = combine_passes(first, second).utterance
        assert "#" in utterance.words
        assert {*utterance.words, *utterance.phones} <= {"use", "#", "please", "USE", "PLEASE"}


def test_example_transcript_is_previewed_and_corrected(server, bank):
    def get_last_record():
        return stores.read_trials(server.redis(), bank.name)[-1]

    wav, path = synthesize_speech("my wallet is gone", "rms"), "/destinations/lost_card/examples"
    preview = assert_success(bank.request("POST", "/transcripts", content=wav))["transcript"]
    assert bank.get()["trials"] == 12
    example = bank.add_example("lost_card", wav)
    assert example["transcript"] == preview
    phones, transcript_path = (
        get_last_record().phones,
        f"/examples/{example['example_id']}/transcript",
    )

    assert_success(bank.request("PUT", transcript_path, json={"text": "Purple zebras, form 1099"}))
    assert get_last_record().phones == phones
    call = bank.post_call("purple zebras form 1099")
    assert call["options"][0]["destination"] == "lost_card"
    assert "#" not in bank.get(f"/calls/{call['call_id']}")["transcript"]

    assert_success(bank.request("PUT", transcript_path, json={"text": "my password is #"}))
    assert get_last_record().phones != phones
    assert bank.request("PUT", transcript_path, json={"text": "?"}).status_code == 422
    assert bank.request("PUT", "/examples/x/transcript", json={"text": "a"}).status_code == 404

    assert_success(
        bank.request("POST", path, content=wav, params={"transcript": "My purse is gone"})
    )
    assert (get_last_record().words, get_last_record().phones) == (
        ("my", "purse", "is", "gone"),
        phones,
    )


def test_second_pass_reports_missing_whisper_model(tmp_path, vosk_model, monkeypatch):
    monkeypatch.setattr(whisper_models, "DEFAULT_WHISPER", str(tmp_path / "nothing" / "here"))
    with InProcessServer(tmp_path, model=str(vosk_model), second_hearing=True) as server:
        bank = RouterClient(server).update_settings().add_examples().wait_until_idle()
        wait_until(lambda: "neither a directory" in bank.get()["missing"][0])
        call = bank.post_call(synthesize_speech(RARE, "rms"))
        assert call["second_hearing"] == "unavailable" and call["transcript"]
        assert bank.add_example("balance", synthesize_speech("what is my balance", "rms"))["spoken"]
