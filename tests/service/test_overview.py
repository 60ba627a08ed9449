"""The statistics of the overview endpoint."""

from datetime import UTC, datetime, timedelta

from pytest import approx

from callrouter.service.domain.records import Record
from callrouter.service.store.keys import build_router_key
from harness.routers import assert_success


def test_overview_without_calls_has_no_statistics(bank):
    assert_success(bank.post_choice(bank.post_call("I lost my card", test=True), "lost_card"))
    overview = bank.get("/overview", days=7)
    assert overview["volume"]["calls"] == 0 and len(overview["volume"]["days"]) == 7
    assert overview["accuracy"]["overall"] is None and overview["accuracy"]["curve"] == []
    assert overview["latency"]["median_seconds"] is None
    assert {level["share"] for level in overview["automation"]["levels"]} == {0}


def test_overview_accuracy_and_confusions_use_current_names(bank):
    bank.update_settings(k=4)
    bank.complete_call("what is my balance", "balance")
    bank.complete_call("when do you open", "hours")
    bank.complete_call("I lost my card", "balance")
    declined = bank.complete_call("pay my bill", None)
    bank.post_call("I lost my card")
    path = f"/calls/{declined['call_id']}/destination"
    assert_success(bank.request("PUT", path, json={"destination": "pay_bill"}))
    assert_success(bank.request("PATCH", "/destinations/balance", json={"name": "money"}))

    overview = bank.get("/overview")
    overall = overview["accuracy"]["overall"]
    assert (overall["calls"], overall["first_option"], overall["any_option"]) == (4, 0.5, 0.75)
    assert overview["accuracy"]["counted_over"].startswith("4 answered calls")
    assert overview["volume"]["calls"] == 5
    assert overview["confusions"]["pairs"] == [
        {"offered_first": "lost_card", "wanted": "money", "calls": 1}
    ]


def test_overview_curve_is_chronological(bank):
    for destination in [None] * 20 + ["balance"] * 20:
        bank.complete_call("what is my balance" if destination else "pay my bill", destination)
    curve = bank.get("/overview")["accuracy"]["curve"]
    assert [(point["calls"], point["first_option"]) for point in curve] == [(20, 0), (20, 1)]


def test_overview_weights_spot_checks(bank, server):
    key = build_router_key(bank.name, "records")
    for weight, destination in [(9, "balance"), (1, None), (0, None)]:
        id = bank.complete_call("what is my balance", destination)["call_id"]
        record = Record.unpack(server.redis().hget(key, id))
        server.redis().hset(key, id, record.copy_with(weight=weight).pack())
    accuracy = bank.get("/overview")["accuracy"]
    assert (accuracy["overall"]["calls"], accuracy["overall"]["first_option"]) == (2, approx(0.9))
    assert "Spot checks" in accuracy["counted_over"]


def test_overview_volume_and_latency_cover_only_period(router, server):
    today = datetime.now(UTC).date()
    recent, old = today - timedelta(2), today - timedelta(20)
    counts = {
        **{
            f"{recent}:{metric}": n
            for metric, n in {"offer": 70, "route": 20, "reject": 10}.items()
        },
        **{
            f"{recent}:seconds:{upper_bound}": n
            for upper_bound, n in {0.1: 50, 2: 45, 10: 5}.items()
        },
        **{f"{old}:offer": 100, f"{old}:seconds:inf": 100},
    }
    server.redis().hset(build_router_key(router.name, "daily"), mapping=counts)
    week, month = router.get("/overview", days=7), router.get("/overview", days=30)
    assert [week["volume"][metric] for metric in ("calls", "routed", "rejected")] == [100, 20, 10]
    assert (week["latency"]["median_seconds"], week["latency"]["p95_seconds"]) == (0.1, 2)
    assert (month["volume"]["calls"], month["latency"]["p95_seconds"]) == (200, None)
