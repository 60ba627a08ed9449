"""Helpers that edit, undo and snapshot a router."""

from datetime import UTC, datetime
from urllib.parse import quote

from callrouter.service.store.keys import build_router_key
from harness import stores
from harness.routers import assert_success
from harness.servers import wait_until

PROBES = ("my card is gone", "money left", "the gas bill")


def get_timestamp():
    return datetime.now(UTC).isoformat()


def apply_change(router, method, path="", json=None, **arguments):
    """Send an edit request. Return its history entry id, or None if nothing changed."""
    response = router.request(method, path, json=json, **arguments)
    assert_success(response)
    return response.headers.get("history-entry")


def import_csv(router, text):
    return apply_change(router, "POST", "/imports", params={"filename": "a.csv"}, content=text)


def restore_archive(router, archive, **parameters):
    return router.request("PUT", "/archive", content=archive, params={"replace": 1, **parameters})


def request_undo(router, entry, **body):
    return router.request("POST", f"/history/{entry}/undo", json=body)


def undo_entry(router, entry, **body):
    return assert_success(request_undo(router, entry, **body))


def undo_period(router, since, **body):
    return assert_success(router.request("POST", "/undo", json={"since": since, **body}))


def get_conflict_message(response):
    """Assert that `response` has status 409, and return its error message."""
    assert response.status_code == 409, response.text
    return response.json()["error"]["message"]


def list_changes(reply):
    """Return the changes in `reply` as (subject, name, field, before, after) tuples."""
    return [
        (c["subject"], c["name"], c["field"], c["before"], c["after"]) for c in reply["changes"]
    ]


def list_destination_names(router):
    return [each["name"] for each in router.get("/destinations")["destinations"]]


def list_examples(router, name):
    return router.get(f"/destinations/{quote(name, safe='')}/examples")["examples"]


def snapshot_router(router):
    """Return the observable state of `router`, after verifying its accumulators in Redis."""
    redis, meta = router.server.redis(), build_router_key(router.name, "meta")
    wait_until(lambda: len(set(redis.hmget(meta, "built", "generation"))) == 1)
    description = router.get()
    trials = stores.read_trials(redis, router.name)
    assert stores.read_accumulators(redis, router.name) == stores.compute_accumulators(trials)
    transient_fields = "pending", "unpronounceable", "checks", "failing_checks"
    calls = router.get("/calls", limit=1000)["calls"]
    return {
        "router": {
            name: value for name, value in description.items() if name not in transient_fields
        },
        "destinations": router.get("/destinations")["destinations"],
        "trials": [trial.model_dump() for trial in trials],
        "calls": [call for call in calls if not call["test"]],
        "review": router.get("/review", limit=0)["total"],
        "answers": router.get_rankings(PROBES),
    }


def expire_calls(router):
    """Expire every call of `router`, including soft-deleted ones."""
    redis, key = router.server.redis(), build_router_key(router.name, "shelved")
    days = router.get()["retention_days"]
    router.update_settings(retention_days=1e-7)
    wait_until(lambda: router.get("/calls")["total"] == 0 and not redis.zcard(key))
    router.update_settings(retention_days=days)


def dump_router_state(router):
    """Wait for background jobs, and return all Redis values of `router` as text."""
    return stores.dump_router_state(router.server.redis(), router.wait_until_idle().name)
