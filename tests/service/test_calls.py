"""Routing calls and submitting feedback over HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from callrouter.service.demo import SAMPLE_CALLS_DIRECTORY
from harness.routers import RouterClient, assert_success
from harness.speech import synthesize_speech


def get_option_names(call):
    return [option["destination"] for option in call["options"]]


def test_text_call_returns_k_options(bank):
    assert_success(bank.request("PUT", "/destinations/lost_card", json={"target": "tel:+15550100"}))
    call = bank.post_call("Somebody stole my card!")
    assert (call["action"], call["recorded"]) == ("offer", True)
    assert call["transcript"] == "somebody stole my card"
    assert len(call["options"]) == 3
    first = call["options"][0]
    assert first == {
        "destination": "lost_card",
        "probability": first["probability"],
        "prompt": "lost card",
        "target": "tel:+15550100",
    }
    assert len(bank.update_settings(k=1).post_call("somebody stole my card")["options"]) == 1


def test_audio_call_accepts_raw_body_and_multipart(bank):
    wav = synthesize_speech("what is the balance of my account")
    posted = bank.wait_until_idle().post_call(wav)
    assert get_option_names(posted)[0] == "balance"
    assert len(posted["phones"]) > 10
    for word in posted["words"]:
        assert 0 <= word["start"] < word["end"]
        assert 0 < word["posterior"] <= 1 and 0 < word["confidence"] < 1
    uploaded = assert_success(bank.request("POST", "/calls", files={"any name": ("call.wav", wav)}))
    assert uploaded["words"] == posted["words"]


def test_audio_examples_train_router(router):
    router.add_example("hours", synthesize_speech("when does the shop open"))
    router.add_example("refund", synthesize_speech("i want my money back"))
    assert get_option_names(router.post_call("give me a refund"))[0] == "refund"


@pytest.mark.parametrize("silence", [b"\xff" * 16_000, "  ?! "])
def test_no_speech_call_has_no_options_and_rejects_choice(bank, silence):
    call = bank.post_call(silence, filename="call.ulaw")
    assert (call["action"], call["options"], call["words"]) == ("no_speech", [], [])
    assert bank.post_choice(call, None).status_code == 422


def test_empty_router_rejects_call(router):
    call = router.post_call("hello there")
    assert (call["action"], call["options"]) == ("reject", [])


def test_choice_is_idempotent(bank):
    call = bank.post_call("my card is gone")
    with ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(lambda _: bank.post_choice(call, "lost_card"), range(6)))
    assert {reply.status_code for reply in replies} == {200}
    assert bank.get()["trials"] == 13
    assert bank.post_choice(call, get_option_names(call)[1]).status_code == 409
    assert bank.post_choice(call, None).status_code == 409


def test_choice_requires_offered_destination(bank):
    call = bank.update_settings(k=1).post_call("my card is gone")
    path = f"/calls/{call['call_id']}/choice"
    assert bank.request("POST", path, json={}).status_code == 422
    assert bank.post_choice(call, "hours").status_code == 422
    assert bank.post_choice(call, "unheard of").status_code == 422
    assert bank.post_choice({"call_id": "missing"}, None).status_code == 404
    assert bank.get()["trials"] == 12
    assert assert_success(bank.post_choice(call, None))["outcome"] == "none_of_these"


@pytest.mark.parametrize("algorithm", ["default", "modified_multiplicative"])
def test_choices_change_ranking(make_router, algorithm):
    bank = make_router(algorithm=algorithm, k=4).add_examples()
    expected = get_option_names(bank.post_call("purple monkey business"))[-1]
    for _ in range(6):
        bank.complete_call("purple monkey business", expected)
    assert get_option_names(bank.post_call("purple monkey business"))[0] == expected


def test_unanswered_call_does_not_train(bank):
    before = bank.get_rankings()
    bank.post_call("my card is gone")
    assert bank.get_rankings() == before


def test_agent_report_overrides_choice(make_router):
    corrected, reference_router = make_router(k=4).add_examples(), make_router(k=4).add_examples()
    call = corrected.complete_call("about the thing i owe", "balance")
    unanswered_call = reference_router.post_call("about the thing i owe")
    for router, each in (reference_router, unanswered_call), (corrected, call):
        path = f"/calls/{each['call_id']}/destination"
        stored = assert_success(router.request("PUT", path, json={"destination": "pay_bill"}))
    assert (stored["outcome"], stored["destination"]) == ("corrected", "pay_bill")
    assert corrected.get_rankings() == reference_router.get_rankings()
    assert corrected.get()["trials"] == 13
    assert assert_success(corrected.post_choice(call, "balance"))["destination"] == "pay_bill"


def test_corrected_transcript_retrains_model(bank):
    call = bank.complete_call("my cart is gone", "lost_card")
    before = bank.get_rankings()
    path = f"/calls/{call['call_id']}/transcript"
    stored = assert_success(bank.request("PUT", path, json={"text": "My card is gone"}))
    assert stored["transcript"] == "my card is gone"
    assert bank.get_rankings() != before


def test_correction_adapts_language_model_until_call_is_erased(bank):
    path = f"/calls/{bank.post_call('my gold card')['call_id']}"
    assert_success(bank.request("PUT", f"{path}/transcript", json={"text": "my жук card"}))
    assert bank.wait_until_idle().get()["unpronounceable"] == ["жук"]
    assert_success(bank.request("DELETE", path))
    assert bank.wait_until_idle().get()["unpronounceable"] == []


def test_csv_export_escapes_formulas(router):
    router.add_example("=1+1", "i lost my card")
    router.complete_call("i lost my card", "=1+1")
    header, row = router.request("GET", "/calls.csv").text.splitlines()
    assert "transcript" in header
    assert '"\'=1+1"' in row and '"=' not in row


def test_demo_routes_sample_recordings(router):
    demo = SAMPLE_CALLS_DIRECTORY.parent
    bank = json.loads((demo / "bank.json").read_bytes())
    router.add_examples(
        {one["name"]: one["examples"] for one in bank["destinations"]}
    ).wait_until_idle()
    routed = {
        wav.stem: get_option_names(router.post_call(wav.read_bytes()))[0]
        for wav in demo.glob("calls/*.wav")
    }
    assert routed == {
        "lost-card": "replace_card",
        "balance": "balance",
        "password": "online_banking",
        "opening-hours": "branches",
    }


def test_unknown_router_error_includes_name(server):
    reply = RouterClient(server, "nobody").request("POST", "/calls", json={"text": "hello"})
    assert reply.status_code == 404
    assert "'nobody'" in reply.json()["error"]["message"]
