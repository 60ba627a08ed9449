"""Routes for destinations and their training examples."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import Body, Header, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from callrouter.service.actions import editing, merging, transcripts, undo
from callrouter.service.actions.examples import ExpectedDestinationState, add_single_example
from callrouter.service.api.calls import CallListResponse
from callrouter.service.api.routers import get_explicit_fields
from callrouter.service.domain.changes import ChangePreview
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination, DestinationAttributes
from callrouter.service.domain.names import Name
from callrouter.service.domain.opening_times import OpeningTimes, describe_schedule
from callrouter.service.domain.records import Record
from callrouter.service.domain.responses import ApiResponse, StoredCallResponse, to_datetime
from callrouter.service.pipeline.examples import Example, prepare_examples
from callrouter.service.pipeline.pipeline import Recording
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.web.routing import (
    DestinationName,
    IfMatchHeader,
    RouterDependency,
    create_authenticated_routes,
)
from callrouter.service.web.utterances import (
    AnnotatedTextRequest,
    TextRequest,
    build_utterance_body_schema,
    read_utterance_body,
)

routes = create_authenticated_routes("operator", "Destinations")

DESTINATION_PATH = "/destinations/{name}"


class DestinationDetailsRequest(DestinationAttributes):
    """Omitted fields are unchanged."""

    model_config = ConfigDict(extra="forbid")


class DestinationPatchRequest(DestinationDetailsRequest):
    name: Name = Field(default="", examples=["lost_card"])
    """A new name."""


class MergeRequest(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    into: Name
    preview: bool = False
    """List the changes without applying them."""
    offset: int = Field(default=0, ge=0)
    """Index of the first change to list."""


class DestinationResponse(Destination):
    examples: int
    open: bool
    """Whether it takes calls now."""
    schedule: OpeningTimes | None
    """Its own or inherited hours as they were understood. Null if it is always open."""


class MergeResponse(DestinationResponse):
    warnings: list[str]


class DestinationListResponse(ApiResponse):
    destinations: list[DestinationResponse]


class ExampleResponse(ApiResponse):
    example_id: str
    destination: str | None
    time: datetime
    transcript: str
    """With "#" for each masked number."""
    spoken: bool
    tree: str | None


class ExampleListResponse(ApiResponse):
    examples: list[ExampleResponse]
    total: int


class ContingencyCounts(ApiResponse):
    feature: str
    true_positive: int = 0
    false_positive: int = 0
    false_negative: int = 0


class AccumulatorsResponse(ApiResponse):
    features: list[ContingencyCounts]


async def _build_destination_responses(
    replica: RouterInstance, config: Config, ids: list[str]
) -> list[DestinationResponse]:
    source_ids_by_id = {id: config.get_merged_ids(id) for id in ids}
    counts = await replica.store.count_examples(
        [old for source_ids in source_ids_by_id.values() for old in source_ids]
    )
    return [
        DestinationResponse(
            **dict(config.destinations[id]),
            examples=sum(map(counts.__getitem__, source_ids)),
            open=config.is_open(id, datetime.now(UTC)),
            schedule=describe_schedule(config.get_schedule(id), datetime.now(UTC)),
        )
        for id, source_ids in source_ids_by_id.items()
    ]


async def _find_destination(replica: RouterInstance, name: str) -> tuple[Config, str]:
    config = await replica.store.get_config()
    return config, config.get_destination_id(name)


def build_example_response(record: Record, config: Config) -> ExampleResponse:
    return ExampleResponse(
        example_id=record.id,
        destination=config.get_destination_name(record.chosen),
        time=to_datetime(record.time),
        transcript=" ".join(record.words),
        spoken=record.is_recognized or record.corrected,
        tree=record.tree,
    )


@routes.get("/destinations")
async def list_destinations(replica: RouterDependency) -> DestinationListResponse:
    config = await replica.store.get_config()
    return DestinationListResponse(
        destinations=await _build_destination_responses(replica, config, list(config.destinations))
    )


@routes.get(DESTINATION_PATH)
async def get_destination(replica: RouterDependency, name: DestinationName) -> DestinationResponse:
    config, id = await _find_destination(replica, name)
    return (await _build_destination_responses(replica, config, [id]))[0]


@routes.put(DESTINATION_PATH)
async def put_destination(
    replica: RouterDependency,
    name: DestinationName,
    details: Annotated[DestinationDetailsRequest | None, Body()] = None,
) -> DestinationResponse:
    """Create a destination, or edit it."""
    await editing.edit_destination(
        replica, name, get_explicit_fields(details or DestinationDetailsRequest()), create=True
    )
    return await get_destination(replica, name)


@routes.patch(DESTINATION_PATH)
async def edit_destination(
    replica: RouterDependency, name: DestinationName, edit: DestinationPatchRequest
) -> DestinationResponse:
    """Edit, pause or rename a destination."""
    await editing.edit_destination(replica, name, get_explicit_fields(edit))
    return await get_destination(replica, edit.name or name)


@routes.delete(DESTINATION_PATH, status_code=204)
async def delete_destination(replica: RouterDependency, name: DestinationName) -> None:
    """Delete a destination, its examples and its part of the model."""
    await editing.delete_destination(replica, name)


@routes.post(f"{DESTINATION_PATH}/merge")
async def merge_destination(
    replica: RouterDependency,
    name: DestinationName,
    merge: MergeRequest,
    if_match: IfMatchHeader = None,
) -> MergeResponse | ChangePreview:
    """Move a destination's examples and calls to another destination, and remove it."""
    if merge.preview:
        return await merging.preview_merge(replica, name, merge.into, merge.offset)
    warnings = await merging.merge_destination(replica, name, merge.into, if_match)
    return MergeResponse(**dict(await get_destination(replica, merge.into)), warnings=warnings)


@routes.get(f"{DESTINATION_PATH}/calls")
async def list_calls_of_destination(
    replica: RouterDependency,
    name: DestinationName,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> CallListResponse:
    """List the stored calls that trained this destination, newest first."""
    config, id = await _find_destination(replica, name)
    ids = await replica.store.find_calls_by_destination(config.get_merged_ids(id))
    calls = await replica.store.get_records(ids[offset : offset + limit])
    return CallListResponse(
        calls=[StoredCallResponse.from_record(call, config) for call in calls], total=len(ids)
    )


@routes.post(
    f"{DESTINATION_PATH}/examples",
    status_code=201,
    openapi_extra=build_utterance_body_schema(TextRequest, AnnotatedTextRequest),
)
async def add_example(
    request: Request,
    replica: RouterDependency,
    name: DestinationName,
    filename: Annotated[str | None, Query(description="Names the raw audio format.")] = None,
    idempotency_key: Annotated[str | None, Header(description="A repeat adds nothing.")] = None,
    transcript: Annotated[
        str | None, Query(description="With audio: replaces the recognized transcript.")
    ] = None,
    expected: Annotated[
        ExpectedDestinationState | None,
        Query(alias="destination", description="Its required state."),
    ] = None,
    details: Annotated[
        str, Query(description="JSON: fields of the destination, set in the same step.")
    ] = "{}",
) -> ExampleResponse:
    """Add one training example. The destination is created if it does not exist."""
    destination = Destination(name=name).model_copy(
        update=get_explicit_fields(DestinationDetailsRequest.model_validate_json(details))
    )
    body = await read_utterance_body(request, filename)
    if isinstance(body, Recording):
        example = Example(destination, body)
    elif isinstance(body, dict) and "tree" in body:
        example = Example(destination, tree=AnnotatedTextRequest.model_validate(body).tree)
    else:
        example = Example(destination, TextRequest.model_validate(body).text)
    [prepared] = await prepare_examples(replica.pipeline, [example])
    if transcript is not None and isinstance(body, Recording):
        prepared = await transcripts.replace_transcript(replica.pipeline, prepared, transcript)
    return build_example_response(
        await add_single_example(replica, prepared, idempotency_key, expected), replica.config
    )


@routes.get(f"{DESTINATION_PATH}/examples")
async def list_examples(
    replica: RouterDependency,
    name: DestinationName,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> ExampleListResponse:
    """List a destination's examples, newest first."""
    config, id = await _find_destination(replica, name)
    ids = await replica.store.list_example_ids(config.get_merged_ids(id))
    sequence_numbers = await replica.store.get_scores("trials", ids)
    ordered = sorted(
        zip((-sequence_number for sequence_number in sequence_numbers), ids, strict=True)
    )
    records = await replica.store.get_records([id for _, id in ordered[offset : offset + limit]])
    return ExampleListResponse(
        examples=[build_example_response(record, config) for record in records], total=len(ids)
    )


@routes.delete("/examples/{example_id}", status_code=204)
async def erase_example(
    replica: RouterDependency,
    example_id: str,
    final: Annotated[bool, Query(description="False leaves it in the history.")] = True,
) -> None:
    """Erase an example, and remove its effect on the model."""
    if final:
        await undo.erase_record(replica, "example", example_id)
    else:
        await undo.remove_example(replica, example_id)


@routes.get(f"{DESTINATION_PATH}/accumulators")
async def get_accumulators(
    replica: RouterDependency,
    name: DestinationName,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> AccumulatorsResponse:
    """Return the paper's contingency counts over stored trials, for the most common features."""
    config, id = await _find_destination(replica, name)
    counts = await replica.store.get_accumulators(config.get_merged_ids(id))
    most_common = sorted(counts, key=lambda feature: (-counts[feature].total(), feature))[:limit]
    return AccumulatorsResponse(
        features=[ContingencyCounts(feature=f, **counts[f]) for f in most_common]
    )
