"""The API's published description, and its handling of unknown parameters."""

from collections import Counter

import httpx2
import pytest
from aiopenapi3 import OpenAPI

from callrouter.service.domain.destination import DestinationAttributes
from harness.routers import assert_success
from harness.servers import IVR_KEY


@pytest.fixture(scope="module")
def description(server):
    return assert_success(server.operator.get("/openapi.json"))


def test_operation_ids_are_short_and_unique(description):
    operations = [each for path in description["paths"].values() for each in path.values()]
    counts = Counter(operation["operationId"] for operation in operations)
    assert [id for id, count in counts.items() if count > 1 or len(id) > 32 or "v1" in id] == []


def test_config_schema_is_public_and_has_every_destination_field(server):
    schema = assert_success(server.client().get("/config.schema.json"))
    assert (
        schema["$defs"]["DestinationEntry"]["properties"].keys()
        > DestinationAttributes.model_fields.keys()
    )


def create_session(**options) -> httpx2.Client:  # aiopenapi3 reads this annotation
    return httpx2.Client(**options, trust_env=False)


def test_generated_client_holds_call(server, bank, description):
    bank.update_settings(fallback="100")
    assert_success(bank.request("PATCH", "/destinations/lost_card", json={"target": "200"}))
    client = OpenAPI(
        f"{server.url}/openapi.json",
        description | {"servers": [{"url": "/"}]},
        session_factory=create_session,
        use_operation_tags=False,
    )
    client.authenticate(key=IVR_KEY)
    router = {"router": bank.name}
    step = client._.process_turn(parameters=router, data={})
    for text in ("I lost my card", "yes"):
        step = client._.process_turn(parameters=router, data={"state": step.state, "text": text})
    assert (step.step, step.destination, step.target) == ("transfer", "lost_card", "200")


def test_unknown_query_parameter_gets_422_except_from_platforms(bank):
    response = bank.request("GET", "/calls?destnation=snow")
    assert response.status_code == 422 and "'destnation'" in response.text
    bank.update_settings(fallback="100")
    assert bank.request("GET", "/voicexml?session.sessionid=7").status_code == 200


def test_ivr_key_reports_destination_by_target(server, bank):
    for name, target in ("balance", "+1 202 555 0143"), ("hours", "7"), ("pay_bill", "7"):
        assert_success(bank.request("PATCH", f"/destinations/{name}", json={"target": target}))
    call = bank.post_call("my card is gone", reference="abc")
    path = f"{bank.path}/calls/{call['call_id']}/destination"
    assert server.ivr.put(path, json={"target": "7"}).status_code == 409
    assert server.ivr.put(path, json={"target": "0143"}).status_code == 422
    response = server.ivr.post(
        f"{bank.path}/references/abc/destination", json={"target": "2025550143"}
    )
    assert assert_success(response)["destination"] == "balance"
