"""Links between routers, and the check of references."""

import json
import random
from datetime import UTC, datetime

import pytest

from callrouter.service.store.keys import build_router_key
from harness.routers import assert_success


def get_links(router):
    return {
        (each["name"], each["next_router"], each["outcome"])
        for each in router.get("/destinations")["destinations"]
        if each["next_router"]
    }


def link_routers(source, target, name="menu"):
    link = {"outcome": "router", "next_router": target}
    assert_success(source.request("PUT", f"/destinations/{name}", json=link))


@pytest.fixture
def make_limited_client(server):
    def create_client(router_name):
        request = {"role": "operator", "router": router_name}
        return server.client(assert_success(server.operator.post("/v1/keys", json=request))["key"])

    return create_client


def build_linking_requests(router, other):
    """Return one request for each way to link `router`'s destination `menu` to router `other`."""
    link = {"outcome": "router", "next_router": other}
    link_routers(router, other)
    archive, document = (router.request("GET", path).content for path in ("/archive", "/config"))
    since = datetime.now(UTC).isoformat()
    unlinked = router.request(
        "PATCH", "/destinations/menu", json={"outcome": "transfer", "next_router": None}
    )
    table = f"text,destination,outcome,next router\nother menu,menu,router,{other}\n"
    example = {"params": {"details": json.dumps(link)}, "json": {"text": "the other menu"}}
    return [
        ("PUT", "/destinations/menu", {"json": link}),
        ("PATCH", "/destinations/menu", {"json": link}),
        ("POST", "/destinations/menu/examples", example),
        ("POST", "/imports?filename=a.csv", {"content": table}),
        ("PUT", "/config", {"content": document}),
        ("PUT", "/archive?replace=true", {"content": archive}),
        ("POST", f"/history/{unlinked.headers['History-Entry']}/undo", {"json": {}}),
        ("POST", "/undo", {"json": {"since": since, "scope": "edits"}}),
    ]


def test_limited_key_never_adds_link(make_router, make_limited_client):
    router, other = make_router(), make_router()
    client, rng = make_limited_client(router.name), random.Random(0)
    for index in range(len(build_linking_requests(router, other.name))):
        requests = build_linking_requests(router, other.name)
        for method, path, arguments in rng.sample(requests, len(requests)):
            response = client.request(method, router.path + path, **arguments)
            assert response.status_code == 403 and "both routers" in response.text, path
            assert get_links(router) == set()
        method, path, arguments = requests[index]
        assert_success(router.request(method, path, **arguments))
        assert get_links(router) == {("menu", other.name, "router")}, path


def test_limited_key_cannot_activate_link_or_import_one(server, make_router, make_limited_client):
    router, other = make_router(), make_router()
    link_routers(router, other.name)
    archive, client = router.request("GET", "/archive").content, make_limited_client(router.name)
    path = f"{router.path}/destinations/menu"
    assert_success(client.patch(path, json={"prompt": "the menu"}))
    assert_success(client.patch(path, json={"outcome": "return"}))
    assert client.patch(path, json={"outcome": "router"}).status_code == 403
    response = make_limited_client("copy").put("/v1/routers/copy/archive", content=archive)
    assert response.status_code == 403 and "both routers" in response.text
    assert server.operator.get("/v1/routers/copy").status_code == 404


def test_stored_link_is_flagged_until_approved(server, make_router, make_limited_client):
    router, other = make_router(), make_router()
    link_routers(router, other.name)
    assert router.get()["warnings"] == []
    assert server.redis().hdel(build_router_key(router.name, "meta"), f"link:{other.name}")
    assert router.get()["unapproved_links"] == [other.name]
    assert "Approve it" in router.get()["warnings"][0]["message"]
    path = f"{router.path}/links/{other.name}"
    assert make_limited_client(router.name).put(path).status_code == 403
    assert_success(server.operator.put(path))
    assert router.get()["warnings"] == []


def test_referrers_predict_effects_of_deletion(bank, make_router, make_limited_client):
    other = make_router()
    link_routers(bank, other.name)
    bank.update_settings(after_hours="balance")
    assert_success(bank.request("PATCH", "/destinations/hours", json={"alternative": "balance"}))
    assert_success(bank.request("POST", "/checks", json={"text": "cash", "destination": "balance"}))
    referrers = bank.get("/destinations/balance/referrers")["referrers"]
    assert [(each["destination"], each["field"]) for each in referrers] == [
        (None, "after_hours"),
        ("hours", "alternative"),
        (None, "checks"),
    ]
    assert [each["router"] for each in other.get("/referrers")["referrers"]] == [bank.name]
    anonymous = make_limited_client(other.name).get(f"{other.path}/referrers")
    assert len(anonymous.json()["referrers"]) == 1 and bank.name not in anonymous.text
    assert_success(other.request("DELETE"))
    assert f"no router '{other.name}'" in bank.get()["warnings"][0]["message"]
