"""Routes that place calls, report feedback on them, and query stored calls."""

from collections.abc import AsyncIterator, Iterable
from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from callrouter.service.actions import choices, undo
from callrouter.service.actions.call_service import CallOrigin
from callrouter.service.actions.destination_reports import DestinationReport, apply_report
from callrouter.service.actions.search import CallFilter, search_call_ids
from callrouter.service.domain.attributes import Attributes, read_attributes
from callrouter.service.domain.errors import NotFound
from callrouter.service.domain.names import Name, SingleLineText
from callrouter.service.domain.responses import ApiResponse, RoutingResponse, StoredCallResponse
from callrouter.service.pipeline.pipeline import Recording
from callrouter.service.web.csv_export import CSV_RESPONSES, build_csv_response
from callrouter.service.web.forms import is_multipart, read_form
from callrouter.service.web.routing import (
    RouterDependency,
    ServiceDependency,
    create_authenticated_routes,
)
from callrouter.service.web.utterances import (
    TextRequest,
    build_utterance_body_schema,
    read_utterance_body,
)

call_routes = create_authenticated_routes("ivr", "Calls", needs_redis=False)
feedback_routes = create_authenticated_routes("ivr", "Calls")
routes = create_authenticated_routes("operator", "Calls")

CALL_PATH = "/calls/{call_id}"


class CallRequest(TextRequest):
    attributes: Attributes | None = Field(
        default=None,
        description="Strings for the agent. With audio, use `attribute_NAME` parameters.",
    )


class ChoiceRequest(BaseModel):
    destination: str | None = Field(
        description='One of the options, or null for "none of these".', examples=["lost_card"]
    )
    asked: int | None = Field(
        default=None,
        ge=1,
        description="How many options were read out; all by default. Null refuses only those.",
        examples=[1],
    )


class CallListQuery(CallFilter):
    offset: int = Field(default=0, ge=0, le=10**9)
    limit: int = Field(default=100, ge=1, le=1000)


class CallListResponse(ApiResponse):
    calls: list[StoredCallResponse]
    total: int


@call_routes.post("/calls", openapi_extra=build_utterance_body_schema(CallRequest))
async def place_call(
    request: Request,
    service: ServiceDependency,
    replica: RouterDependency,
    reference: Annotated[Name | None, Query(description="The platform's own call id.")] = None,
    caller: Annotated[
        SingleLineText | None, Query(description="Any stable id of the caller.")
    ] = None,
    filename: Annotated[str | None, Query(description="Names the raw audio format.")] = None,
    test: Annotated[bool, Query(description="Exclude from statistics and review.")] = False,
    explain: Annotated[bool, Query(description="List the words behind each option.")] = False,
) -> RoutingResponse:
    """Recognize a caller's request, and return the most likely destinations."""
    body = await read_utterance_body(request, filename)
    fields = (
        CallRequest(text="") if isinstance(body, Recording) else CallRequest.model_validate(body)
    )
    speech = body if isinstance(body, Recording) else fields.text
    form = await read_form(request) if is_multipart(request) else {}
    attributes = read_attributes({**request.query_params, **form}, fields.attributes)
    call_service = service.call_service
    origin = CallOrigin(
        reference, call_service.hash_caller(replica, caller), test, attributes=attributes
    )
    result = await call_service.route_utterance(
        replica, speech, explain, await call_service.load_turn_context(replica, reference)
    )
    return await call_service.record_call(replica, result, origin)


@feedback_routes.post(f"{CALL_PATH}/choice")
async def report_choice(
    replica: RouterDependency, call_id: str, choice: ChoiceRequest
) -> StoredCallResponse:
    """Report the caller's choice. Repeating the same choice has no effect."""
    record = await choices.record_choice(replica, call_id, choice.destination, choice.asked)
    return StoredCallResponse.from_record(record, replica.config)


@feedback_routes.put(f"{CALL_PATH}/destination")
async def report_destination(
    replica: RouterDependency, call_id: str, report: DestinationReport
) -> StoredCallResponse:
    """Report where an agent sent the call in the end. This replaces the caller's choice."""
    record = await apply_report(replica, call_id, report)
    return StoredCallResponse.from_record(record, replica.config)


@routes.get("/calls")
async def list_calls(
    replica: RouterDependency, filters: Annotated[CallListQuery, Query()]
) -> CallListResponse:
    """List stored calls, newest first."""
    config = await replica.store.get_config()
    ids = await search_call_ids(replica, config, filters)
    records = await replica.store.get_records(ids[filters.offset : filters.offset + filters.limit])
    calls = [StoredCallResponse.from_record(record, config) for record in records]
    return CallListResponse(calls=calls, total=len(ids))


@routes.get("/calls.csv", response_class=Response, responses=CSV_RESPONSES)
async def export_calls(
    replica: RouterDependency, filters: Annotated[CallFilter, Query()]
) -> Response:
    """Export stored calls as CSV, oldest first, safe to open in a spreadsheet."""
    store = replica.store
    config = await store.get_config()
    ids = (await search_call_ids(replica, config, filters))[::-1]

    async def generate_rows() -> AsyncIterator[Iterable[object]]:
        async for records in store.iter_record_pages(ids):
            for record in records:
                call = StoredCallResponse.from_record(record, config)
                options = [option.destination for option in call.options]
                attributes = [f"{name}={value}" for name, value in call.attributes.items()]
                lists = {"options": options, "attributes": attributes}
                yield (call.model_dump(mode="json") | lists).values()

    columns = StoredCallResponse.model_fields
    return build_csv_response(f"{replica.name}-calls.csv", columns, generate_rows())


@routes.get(CALL_PATH)
async def get_call(replica: RouterDependency, call_id: str) -> StoredCallResponse:
    record = await choices.find_call(replica.store, call_id)
    return StoredCallResponse.from_record(record, await replica.store.get_config())


@routes.delete(CALL_PATH, status_code=204)
async def erase_call(replica: RouterDependency, call_id: str) -> None:
    """Erase a call permanently, and remove its effect on the model."""
    await undo.erase_record(replica, "call", call_id)


@routes.put(f"{CALL_PATH}/transcript")
async def correct_transcript(
    replica: RouterDependency, call_id: str, transcript: TextRequest
) -> StoredCallResponse:
    """Correct a call's transcript. The vocabulary and word confidence are trained on it."""
    record = await choices.correct_transcript(replica, call_id, transcript.text)
    return StoredCallResponse.from_record(record, replica.config)


@routes.get(
    f"{CALL_PATH}/audio", response_class=Response, responses={200: {"content": {"audio/wav": {}}}}
)
async def get_audio(replica: RouterDependency, call_id: str) -> Response:
    """Download a call's audio. It exists only if the router keeps audio and nothing was masked."""
    if wav := await replica.store.get_audio(call_id):
        return Response(wav, media_type="audio/wav")
    raise NotFound(f"No audio is kept for call {call_id!r}.")
