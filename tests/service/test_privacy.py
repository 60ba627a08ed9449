"""Sensitive data stays out of Redis, logs and retained audio."""

import numpy as np

from callrouter.service.store import keys
from harness import stores
from harness.routers import assert_success
from harness.speech import synthesize_speech
from tests.dialogues import FALLBACK, DialogueClient


def test_typed_number_appears_only_in_response(server, bank):
    bank.add_example("lost_card", "card 7777 7777 7777 7777 is lost")
    call = bank.complete_call("my card is lost and the pin is 7878", "lost_card")
    other = bank.complete_call("my card is lost and the pin is 3535", "lost_card")
    assert call["transcript"].endswith("seven eight seven eight")
    bank.wait_until_idle()
    stored_data = stores.dump_router_state(server.redis(), bank.name) + server.log
    assert "w:pin" in stored_data
    assert "seven" not in stored_data and "7777 7777" not in stored_data

    # The number does not affect the embedding either.
    vectors = {
        trial.id: trial.utterance.vector for trial in stores.read_trials(server.redis(), bank.name)
    }
    assert np.array_equal(vectors[call["call_id"]], vectors[other["call_id"]])


def test_spoken_number_is_redacted_in_words_and_phones(server, bank):
    bank.update_settings(keep_audio_days=1).wait_until_idle()
    call = bank.complete_call(
        synthesize_speech("i lost my card, seven seven six seven seven six", "rms"), None
    )
    assert "seven" in call["transcript"] and "V" in call["phones"]
    record = stores.read_trials(server.redis(), bank.name)[-1]
    assert record.words[-1] == "#"
    assert record.phones and "V" not in record.phones
    assert "seven" not in stores.dump_router_state(server.redis(), bank.name)
    assert bank.request("GET", f"/calls/{call['call_id']}/audio").status_code == 404


def test_audio_retention_is_opt_in_and_review_only(bank):
    def has_audio(call):
        return bank.request("GET", f"/calls/{call['call_id']}/audio").status_code == 200

    wav = synthesize_speech("i have lost my card", "rms")
    assert not has_audio(bank.complete_call(wav, None))
    bank.update_settings(keep_audio_days=1)
    assert not has_audio(bank.complete_call(wav, "lost_card"))
    call = bank.complete_call(wav, None)
    assert has_audio(call)
    assert_success(bank.request("DELETE", f"/calls/{call['call_id']}"))
    assert not has_audio(call)


def test_log_contains_call_id_but_no_text_or_key(server, bank):
    key = server.ivr.headers["authorization"].split()[1]
    path = f"{bank.path}/calls?key={key}"
    call = assert_success(server.client().post(path, json={"text": "my aardvark is lost"}))
    assert call["call_id"] in server.log
    assert "aardvark" not in server.log and key not in server.log


def test_redacting_correction_deletes_audio_and_keeps_mask(bank):
    call = bank.update_settings(keep_audio_days=1).complete_call(
        synthesize_speech("i have lost my card", "rms"), None
    )
    path = f"/calls/{call['call_id']}"
    assert bank.request("GET", f"{path}/audio").is_success
    for text in ("my card 4821 9930 is gone", "my card # is gone"):
        corrected = assert_success(bank.request("PUT", f"{path}/transcript", json={"text": text}))
        assert corrected["transcript"] == "my card # is gone"
        assert bank.request("GET", f"{path}/audio").status_code == 404


def test_number_allowlist_is_per_router(bank, make_router):
    def get_stored_transcript(router, text):
        return router.get(f"/calls/{router.post_call(text)['call_id']}")["transcript"]

    example = bank.add_example("income", "I need my 1099")
    bank.add_example("mortgage", "I need my 1098")
    bank.update_settings(terms={"PLAN": ["529 plan"]})
    for text, name in [("send my 1099", "income"), ("send my ten ninety eight", "mortgage")]:
        assert bank.post_call(text)["options"][0]["destination"] == name
    assert "#" not in get_stored_transcript(bank, "about my 529 plan")
    assert get_stored_transcript(bank, "my pin is 1099") == "my pin is #"
    assert get_stored_transcript(make_router(), "send my 1099") == "send my #"
    assert_success(bank.request("DELETE", f"/examples/{example['example_id']}"))
    assert get_stored_transcript(bank, "send my 1099") == "send my #"


def test_caller_id_is_hashed_and_withheld_numbers_are_ignored(server, bank):
    for caller in ("+15550123", "+15550123", "+15550124", "Anonymous", "+266696687"):
        assert_success(
            bank.post_choice(bank.post_call("my card is gone", caller=caller), "lost_card")
        )
    first, repeated, other, *withheld = (
        t.caller for t in stores.read_trials(server.redis(), bank.name)[-5:]
    )
    assert first == repeated != other and withheld == [None, None]
    assert "5550123" not in stores.dump_router_state(server.redis(), bank.name) + server.log


def test_cue_applies_to_next_call_with_same_reference(bank):
    def get_stored_transcript(text, reference):
        call = bank.post_call(text, reference=reference)
        return bank.get(f"/calls/{call['call_id']}")["transcript"]

    get_stored_transcript("my mother's maiden name is", "first")
    assert get_stored_transcript("gazebo", "second") == "gazebo"
    assert get_stored_transcript("gazebo", "first") == "#"
    assert get_stored_transcript("gazebo", "first") == "gazebo"


def test_dialogue_stores_neither_name_nor_secret_of_later_turn(server, bank):
    bank.update_settings(fallback=FALLBACK)
    dialogue = DialogueClient(bank).send_utterance("This is Aisha Okoro, my maiden name is")
    dialogue.send_utterance("hold on").send_utterance("Kowalczyk")
    briefing = dialogue.press_digit("0").step["briefing"]
    assert briefing["caller_name"] == "aisha okoro" and "kowalczyk" not in briefing["transcript"]
    redis = server.redis()
    values = [redis.get(key) for key in redis.scan_iter(f"{keys.SESSION_STATE_PREFIX}*")]
    stored_data = stores.dump_router_state(redis, bank.name) + server.log + str(values)
    assert values and "maiden" in stored_data
    assert "okoro" not in stored_data and "kowalczyk" not in stored_data
