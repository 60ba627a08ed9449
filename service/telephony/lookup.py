"""Call lookup by the platform's call id, for platforms whose streams cannot return a result."""

import asyncio
from collections.abc import Mapping
from typing import Annotated, Literal
from urllib.parse import quote, unquote, urlencode

from fastapi import Path, Query, Response
from fastapi.responses import PlainTextResponse
from pydantic import BeforeValidator

from callrouter.service.actions.destination_reports import DestinationReport, apply_report
from callrouter.service.domain.errors import NotFound
from callrouter.service.domain.names import Name
from callrouter.service.domain.records import Record
from callrouter.service.domain.responses import StoredCallResponse
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.telephony.transfer_headers import MAX_ATTRIBUTES_BYTES, format_pairs
from callrouter.service.web.routing import RouterDependency, create_authenticated_routes

POLL_INTERVAL_SECONDS = 0.1

routes = create_authenticated_routes("ivr", "Calls")

ReferenceParameter = Annotated[Name, BeforeValidator(unquote), Path(examples=["1735689600.42"])]


def build_key_value_response(fields: Mapping[str, object]) -> Response:
    """Return `fields` as `k=v&k=v` for Asterisk's `CURLOPT(hashcompat)`.

    Spaces are encoded as %20, because Asterisk reads "+" literally.
    """
    texts = {name: "" if value is None else value for name, value in fields.items()}
    return PlainTextResponse(urlencode(texts, quote_via=quote))


@routes.get("/references/{reference}", response_model=StoredCallResponse)
async def find_by_reference(
    replica: RouterDependency,
    reference: ReferenceParameter,
    format: Annotated[Literal["json", "kv"], Query(description="kv is Asterisk's form.")] = "json",
    wait: Annotated[float, Query(ge=0, le=30, description="Seconds to wait for one.")] = 0,
) -> StoredCallResponse | Response:
    """Return the latest call whose `reference` is the given platform call id."""
    call = StoredCallResponse.from_record(
        await _find_latest_call(replica, reference, wait), await replica.store.get_config()
    )
    if format == "json":
        return call
    fields = call.model_dump(mode="json", exclude={"options"}) | {"options": len(call.options)}
    fields["attributes"] = format_pairs(call.attributes, MAX_ATTRIBUTES_BYTES)
    for number, option in enumerate(call.options, 1):
        fields |= {f"{name}{number}": value for name, value in option.model_dump().items()}
    return build_key_value_response(fields)


@routes.put("/references/{reference}/destination")
@routes.post("/references/{reference}/destination", name="post_destination_by_reference")
async def report_destination_by_reference(
    replica: RouterDependency, reference: ReferenceParameter, report: DestinationReport
) -> StoredCallResponse:
    """Report the actual destination of the latest call with this `reference`."""
    record = await apply_report(replica, (await _find_latest_call(replica, reference)).id, report)
    return StoredCallResponse.from_record(record, replica.config)


async def _find_latest_call(
    replica: RouterInstance, reference: str, timeout_seconds: float = 0
) -> Record:
    store, clock = replica.store, asyncio.get_running_loop().time
    deadline = clock() + timeout_seconds
    while not (
        records := await store.get_records((await store.find_calls_by_reference(reference))[-1:])
    ):
        if clock() >= deadline:
            raise NotFound(f"No call has the reference {reference!r}.")
        await asyncio.sleep(POLL_INTERVAL_SECONDS)
    return records[0]
