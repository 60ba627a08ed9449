"""Authentication and authorization with API keys."""

import re

import pytest
from fastapi.routing import iter_route_contexts
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from callrouter.service.runtime.app import create_app
from harness.routers import assert_success
from harness.servers import IVR_KEY, OPERATOR_KEY

IVR_KEY_OPERATIONS = {
    "POST /v1/routers/{router}/calls",
    "POST /v1/routers/{router}/calls/{call_id}/choice",
    "PUT /v1/routers/{router}/calls/{call_id}/destination",
    "GET /v1/routers/{router}/references/{reference}",
    "POST /v1/routers/{router}/references/{reference}/destination",
    "PUT /v1/routers/{router}/references/{reference}/destination",
    "POST /v1/routers/{router}/dialogue",
    "POST /v1/routers/{router}/dialogue/hang-up",
    "GET /v1/routers/{router}/voicexml",
    "POST /v1/routers/{router}/voicexml",
    "POST /v1/routers/{router}/asterisk",
    "POST /v1/routers/{router}/asterisk/audiosocket",
    "GET /v1/routers/{router}/asterisk/prompt",
    "GET /v1/routers/{router}/asterisk/whisper",
    "WEBSOCKET /v1/routers/{router}/genesys",
    "WEBSOCKET /v1/routers/{router}/stream",
    "GET /v1/service",
}
TWILIO_SIGNED_OPERATIONS = {
    "POST /v1/routers/{router}/twilio",
    "WEBSOCKET /v1/routers/{router}/twilio/stream/{state}",
}


@pytest.fixture
def make_key(server):
    return lambda **fields: assert_success(server.operator.post("/v1/keys", json=fields))


def list_operations():
    """Return (method, path) pairs from the application, since OpenAPI omits WebSocket routes."""
    return [
        (method, route.path)
        for route in iter_route_contexts(create_app(None).routes)
        if route.path.startswith("/v1/")
        for method in route.methods or ["WEBSOCKET"]
    ]


def get_status_code(client, method, path):
    if method != "WEBSOCKET":
        return client.request(method, path).status_code
    url = str(client.base_url.copy_with(scheme="ws", path=path))
    key = {name: value for name, value in client.headers.items() if name == "authorization"}
    try:
        with connect(url, additional_headers=key, proxy=None):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


def test_auth_is_enforced_on_every_route_and_stream(server, bank, make_key):
    other_router_key = make_key(role="operator", router="elsewhere")["key"]
    clients = {key: server.client(key) for key in (None, "wrong", IVR_KEY, other_router_key)}
    visited = set()
    for method, template in list_operations():
        path = re.sub(r"\{\w+\}", "x", template.replace("{router}", bank.name))
        status = {key: get_status_code(client, method, path) for key, client in clients.items()}
        visited.add(operation := f"{method} {template}")
        if operation in TWILIO_SIGNED_OPERATIONS:
            assert set(status.values()) == {401}, operation
            continue
        assert status[None] == status["wrong"] == 401, operation
        assert (status[IVR_KEY] == 403) != (operation in IVR_KEY_OPERATIONS), operation
        if template not in ("/v1/service", "/v1/routers"):
            assert status[other_router_key] == 403, operation
    assert visited > IVR_KEY_OPERATIONS | TWILIO_SIGNED_OPERATIONS


def test_scoped_key_lists_only_its_router(server, bank, router, make_router, make_key):
    make_router()
    client = server.client(make_key(role="operator", router=bank.name)["key"])
    assert [one["name"] for one in assert_success(client.get("/v1/routers"))["routers"]] == [
        bank.name
    ]


def test_key_rotation_and_revocation(server, make_key):
    def is_accepted(key):
        return server.client(key["key"]).get("/v1/service").status_code == 200

    first = make_key(role="ivr", label="line 1")
    second = assert_success(server.operator.post(f"/v1/keys/{first['id']}/rotate"))
    assert is_accepted(first) and is_accepted(second) and second["label"] == "line 1"
    third = assert_success(server.operator.post(f"/v1/keys/{second['id']}/rotate?grace_seconds=0"))
    assert not is_accepted(second)
    assert_success(server.operator.delete(f"/v1/keys/{third['id']}"))
    assert not is_accepted(third)
    assert first["key"] not in repr(server.redis().hgetall("callrouter:keys"))
    assert first["key"] not in server.operator.get("/v1/keys").text


@pytest.mark.parametrize(("key", "status"), [(IVR_KEY, 200), (OPERATOR_KEY, 403), ("é", 401)])
def test_only_ivr_key_is_accepted_outside_header(server, bank, key, status):
    path, text = f"{bank.path}/calls", {"text": "hello"}
    post = server.client().post
    assert post(path, json=text, params={"key": key}).status_code == status
    assert post(path, json=text, auth=("ivr", key)).status_code == status
    assert post(path, data={"key": key, **text}).status_code == status
    assert post(path, files={"key": (None, key), "text": (None, "hello")}).status_code == status


def test_router_deletion_revokes_scoped_keys(server, router):
    fields = {"role": "operator", "router": router.name}
    client = server.client(assert_success(server.operator.post("/v1/keys", json=fields))["key"])
    assert_success(client.get(router.path))
    assert_success(router.request("DELETE"))
    assert client.get(router.update_settings().path).status_code == 401
