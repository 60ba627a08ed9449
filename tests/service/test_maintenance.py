"""Scheduling of maintenance jobs."""

from callrouter.service.actions import configuration
from callrouter.service.maintenance import savepoints
from callrouter.service.maintenance.journal import train_model
from callrouter.service.store.keys import build_router_key
from callrouter.service.store.store import Store
from harness.routers import BANK_EXAMPLES, assert_success
from harness.servers import wait_until


def test_maintenance_backs_off_when_idle_and_runs_after_edit(bank, monkeypatch):
    polls, requests = [], []
    metas, take_due = Store.get_router_metas, Store.pop_maintenance_requests

    async def spy_on_metadata_reads(store, names):
        polls.extend(name for name in names if name == bank.name)
        return await metas(store, names)

    async def spy_on_due_routers(store):
        requests.append(await take_due(store))
        return requests[-1]

    bank.wait_until_idle()
    monkeypatch.setattr(Store, "get_router_metas", spy_on_metadata_reads)
    monkeypatch.setattr(Store, "pop_maintenance_requests", spy_on_due_routers)
    wait_until(lambda: len(requests) >= 60)
    assert len(polls) < 0.75 * len(requests)  # without backoff the ratio would be 1.5
    requests.clear()
    bank.update_settings(terms={"PRODUCT": ["gold saver"]})
    wait_until(lambda: any(bank.name in names for names in requests))


def test_partial_rebuild_equals_full_replay_and_skips_earlier_trials(server, bank, monkeypatch):
    monkeypatch.setattr(savepoints, "SAVEPOINT_INTERVALS", (4, 16))
    texts = [(f"hello {text}", name) for name, texts in BANK_EXAMPLES.items() for text in texts]
    calls = [bank.complete_call(text, name)["call_id"] for text, name in texts]
    replayed = []

    async def spy_on_training(model, encoder, records, config):
        replayed.extend(record.id for record in records)
        await train_model(model, encoder, records, config)

    def report_destination(call_id):
        replayed.clear()
        path = f"{bank.path}/calls/{call_id}/destination"
        assert_success(server.ivr.put(path, json={"destination": "lost_card"}))
        return bank.wait_until_idle().get_rankings()

    monkeypatch.setattr(savepoints, "train_model", spy_on_training)
    report_destination(calls[3])
    assert calls[0] in replayed
    partial_rankings = report_destination(calls[-1])
    assert calls[-1] in replayed and calls[4] not in replayed

    server.redis().delete(build_router_key(bank.name, "savepoints"))
    example = bank.add_example("hours", "are you open late")
    assert_success(bank.request("DELETE", f"/examples/{example['example_id']}"))
    assert calls[0] in replayed and bank.get_rankings() == partial_rankings

    # No savepoint keeps an erased trial.
    before = bank.get_rankings()
    erased = bank.complete_call("purple zebras card", "lost_card")
    examples = [bank.add_example("hours", f"open on {day}") for day in ("monday", "friday", "x")]
    for example in examples:
        assert_success(bank.request("DELETE", f"/examples/{example['example_id']}"))
    assert_success(bank.request("DELETE", f"/calls/{erased['call_id']}"))
    assert bank.get_rankings() == before


def test_config_preview_replays_from_savepoint_before_removed_example(bank, monkeypatch):
    monkeypatch.setattr(savepoints, "SAVEPOINT_INTERVALS", (1,))
    first, _ = (bank.add_example("hours", text) for text in ("open late", "open early"))
    assert_success(bank.request("DELETE", f"/examples/{first['example_id']}"))  # makes savepoints
    document = bank.request("GET", "/config").text
    bank.add_example("hours", "is my balance low")
    replayed = []

    async def spy_on_training(model, encoder, records, config):
        replayed.extend(records)
        await train_model(model, encoder, records, config)

    monkeypatch.setattr(configuration, "train_model", spy_on_training)
    document += "checks:\n- text: is my balance low\n  destination: balance\n"
    preview = assert_success(bank.request("PUT", "/config?preview=true", content=document))
    assert (preview["failing"], replayed) == (0, [])


def test_test_calls_do_not_displace_real_calls(bank):
    real = bank.update_settings(retained_calls=10).complete_call("I lost my card", "lost_card")
    for _ in range(14):
        bank.post_call("what is my balance", test=True)
    wait_until(lambda: bank.get("/calls")["total"] <= 11)
    assert bank.get("/calls")["calls"][-1]["call_id"] == real["call_id"]
