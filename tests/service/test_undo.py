"""Erasure, expiry, replay and archives."""

from datetime import UTC, datetime

import msgpack
import pytest

from harness import stores
from harness.routers import RouterClient, assert_success
from harness.servers import wait_until
from harness.speech import synthesize_speech

CALLS = [
    ("my card is gone", "lost_card"),
    ("how much is left", "balance"),
    ("the gas bill is due", "pay_bill"),
    ("tell me a joke", None),
]


def complete_sample_calls(router):
    for text, destination in CALLS:
        router.complete_call(text, destination)
    return router


@pytest.mark.parametrize("algorithm", ["default", "modified_additive"])
def test_call_erasure_restores_rankings(server, make_router, algorithm):
    router = complete_sample_calls(make_router(algorithm=algorithm).add_examples())
    before = router.get_rankings(["zebra card", "money"])
    call = router.complete_call("zebra card", "balance")
    assert router.get_rankings(["zebra card", "money"]) != before
    assert_success(router.request("DELETE", f"/calls/{call['call_id']}"))
    assert router.get_rankings(["zebra card", "money"]) == before
    assert router.get()["trials"] == 16
    assert router.request("DELETE", f"/calls/{call['call_id']}").status_code == 404


def test_example_erasure_removes_text_from_store(server, bank):
    before = bank.get_rankings()
    example = bank.add_example("balance", "count my zebras")
    bank.wait_until_idle()
    assert "zebras" in stores.dump_router_state(server.redis(), bank.name)
    assert_success(bank.request("DELETE", f"/examples/{example['example_id']}"))
    assert bank.get_rankings() == before
    bank.wait_until_idle()
    assert "zebras" not in stores.dump_router_state(server.redis(), bank.name)


def test_period_undo_restores_rankings(bank):
    before = complete_sample_calls(bank).get_rankings()
    period = {"since": datetime.now(UTC).isoformat()}
    bank.add_example("hours", "my card is gone")
    bank.complete_call("money left", "hours")
    counts = {"examples": 1, "calls": 1}
    assert (
        assert_success(bank.request("POST", "/undo", json=period | {"preview": True})).items()
        >= counts.items()
    )
    assert bank.get_rankings() != before
    assert assert_success(bank.request("POST", "/undo", json=period)).items() >= counts.items()
    assert bank.get_rankings() == before


def test_algorithm_switch_replays_trials(make_router):
    router = complete_sample_calls(make_router(k=4).add_examples())
    reference_router = complete_sample_calls(
        make_router(k=4, algorithm="multiplicative").add_examples()
    )
    before = router.get_rankings()
    assert (
        router.update_settings(algorithm="multiplicative").get_rankings()
        == reference_router.get_rankings()
    )
    assert router.update_settings(algorithm="default").get_rankings() == before


def test_redis_accumulators_match_paper(server, make_router):
    router = make_router(algorithm="additive", k=2)
    router.add_example("a", "red apple")
    router.add_example("b", "red boat")
    wrong = router.post_call("red")["options"][0]["destination"]
    router.complete_call("red", None)

    def get_counts(name):
        [red] = [
            row
            for row in router.get(f"/destinations/{name}/accumulators")["features"]
            if row["feature"] == "w:red"
        ]
        return red["true_positive"], red["false_positive"], red["false_negative"]

    assert get_counts("a") == (0, 1 + (wrong == "a"), 1)
    assert get_counts("b") == (0, 0 + (wrong == "b"), 1)
    redis = server.redis()
    expected = stores.compute_accumulators(stores.read_trials(redis, router.name))
    assert stores.read_accumulators(redis, router.name) == expected


def test_unanswered_call_expires(bank):
    call = bank.update_settings(answer_hours=1e-5).post_call("my card is gone")
    wait_until(lambda: bank.request("GET", f"/calls/{call['call_id']}").status_code == 404)
    assert bank.post_choice(call, "lost_card").status_code == 404
    assert bank.get()["trials"] == 12


def test_training_survives_call_expiry(server, bank):
    bank.update_settings(k=4)
    for _ in range(8):
        bank.complete_call("purple zebras", "hours")
    before = bank.get_rankings()
    bank.update_settings(retention_days=1e-6)
    wait_until(lambda: bank.get("/calls")["total"] == 0)
    bank.update_settings(retention_days=30).wait_until_idle()
    assert "zebras" not in stores.dump_router_state(server.redis(), bank.name)
    assert bank.get_rankings() == before
    assert bank.get()["trials"] == 20
    assert bank.request("POST", "/undo", json={"since": "2020-01-01T00:00Z"}).status_code == 409

    # A rebuild now depends on the compacted model alone, including after a merge.
    assert_success(bank.request("POST", "/destinations/hours/merge", json={"into": "balance"}))
    assert bank.post_call("purple zebras")["options"][0]["destination"] == "balance"


def test_oldest_calls_expire_above_retention_count(bank):
    bank.update_settings(retained_calls=10)
    calls = [bank.complete_call(f"my card is gone {'again ' * n}", "lost_card") for n in range(14)]
    wait_until(lambda: bank.get("/calls")["total"] <= 10)
    assert bank.get("/calls")["calls"][0]["call_id"] == calls[-1]["call_id"]
    assert bank.get()["trials"] == 26


def test_imported_router_matches_original(server, bank):
    complete_sample_calls(
        bank.update_settings(k=2, terms={"PRODUCT": ["gold saver"]})
    ).wait_until_idle()
    archive = bank.request("GET", "/archive").content
    copy = RouterClient(server)
    assert_success(copy.request("PUT", "/archive", content=archive))
    assert copy.wait_until_idle().get() == bank.get() | {"name": copy.name}
    assert copy.get_rankings() == bank.get_rankings()
    responses = [router.post_call(synthesize_speech("my card is gone")) for router in (copy, bank)]
    assert responses[0]["words"] == responses[1]["words"]
    for router in (copy, bank):  # they also stay equal after a rebuild
        router.complete_call("closing time", "hours")
        assert_success(router.request("DELETE", "/destinations/pay_bill"))
    assert copy.get_rankings() == bank.get_rankings()
    assert copy.request("PUT", "/archive", content=archive).status_code == 409
    assert_success(copy.request("DELETE"))


def test_invalid_archive_creates_no_router(server, bank):
    line, _, body = bank.request("GET", "/archive").content.partition(b"\n")
    wrong_model = msgpack.packb(msgpack.unpackb(body) | {"model": b"junk"})
    copy = RouterClient(server)
    for data, cause in [
        (b"text,destination", "not a router archive"),
        (b"callrouter archive 9\n" + body, "Upgrade"),
        (line + b"\n" + body[:999], "cut short"),
        (line + b"\n" + wrong_model, "damaged"),
        (line + b"\n" + b"\x91" * 5000, "damaged"),
    ]:
        assert cause in copy.request("PUT", "/archive", content=data).json()["error"]["message"]
    assert copy.request("GET").status_code == 404
