"""Routes for the review queue: calls that found no destination, and answers that are held."""

from typing import Annotated, Self

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field, model_validator

from callrouter.service.actions import held_feedback, review
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.names import Name, SingleLineText
from callrouter.service.domain.responses import ApiResponse, StoredCallResponse
from callrouter.service.web.routing import RouterDependency, create_authenticated_routes

routes = create_authenticated_routes("operator", "Review")


class ReviewedCall(StoredCallResponse):
    audio: bool
    """Whether its audio is kept."""
    other_tries: list[StoredCallResponse]
    """The caller's other tries in the same session. Send their ids too, to resolve the item."""


class CallGroup(ApiResponse):
    size: int
    suggestion: str | None
    """The suggested destination. Null if none has enough support."""
    calls: list[ReviewedCall]
    """The most typical first."""


class HeldGroup(ApiResponse):
    destination: str
    """The destination whose examples these callers' answers contradict."""
    size: int
    calls: list[StoredCallResponse]
    """Newest first."""


class ReviewResponse(ApiResponse):
    total: int
    """Calls under review. Those of one session count as one."""
    grouped: int
    """How many of them were grouped, starting with the newest."""
    total_groups: int
    groups: list[CallGroup]
    held: list[HeldGroup]
    """Runs of answers that teach nothing until they are accepted, largest first."""


class CallSelectionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    call_ids: list[str] = Field(min_length=1, max_length=review.MAX_CALLS)
    """Calls that no longer exist, or have already been resolved, are skipped."""


class AssignmentRequest(CallSelectionRequest):
    destination: Name = Field(examples=["lost_card"])
    create: bool = False
    """Create the destination, which must not exist."""
    prompt: SingleLineText = ""
    target: SingleLineText | None = None

    @model_validator(mode="after")
    def _validate_details(self) -> Self:
        if (self.prompt or self.target) and not self.create:
            raise ValueError("a prompt and a target are taken only with `create`")
        return self


class ChangedCallsResponse(ApiResponse):
    call_ids: list[str]
    """The calls that were changed, excluding skipped ones."""


@routes.get("/review")
async def list_groups(
    replica: RouterDependency,
    limit: Annotated[int, Query(ge=0, le=500, description="Groups.")] = 20,
) -> ReviewResponse:
    """List calls under review, grouped by meaning, largest group first. `limit=0` only counts."""
    store = replica.store
    total = await store.count_review_items()
    if not limit:
        return ReviewResponse(total=total, grouped=0, total_groups=0, groups=[], held=[])
    await replica.sync_journal()
    config = replica.config
    groups, total_groups = await review.find_groups(replica, config, limit)
    ids = [call.id for group in groups for call in group.calls]
    audio_timestamps = await store.get_scores("recorded", ids)
    ids_with_audio = {id for id, time in zip(ids, audio_timestamps, strict=True) if time}
    return ReviewResponse(
        total=total,
        grouped=min(total, review.MAX_CALLS),
        total_groups=total_groups,
        groups=[
            CallGroup(
                size=len(group.calls),
                suggestion=config.get_destination_name(group.suggestion),
                calls=[
                    ReviewedCall(
                        **dict(StoredCallResponse.from_record(call, config)),
                        audio=call.id in ids_with_audio,
                        other_tries=[
                            StoredCallResponse.from_record(each, config)
                            for each in group.other_tries[call.id]
                        ],
                    )
                    for call in group.calls
                ],
            )
            for group in groups
        ],
        held=[
            HeldGroup(
                destination=group.destination_name,
                size=len(group.calls),
                calls=[StoredCallResponse.from_record(call, config) for call in group.calls],
            )
            for group in await held_feedback.find_held_groups(replica)
        ],
    )


@routes.post("/review/assign")
async def assign_calls(replica: RouterDependency, given: AssignmentRequest) -> ChangedCallsResponse:
    """Assign calls to an existing or new destination. The router is trained on each."""
    destination = Destination(name=given.destination, prompt=given.prompt, target=given.target)
    return ChangedCallsResponse(
        call_ids=await review.assign_calls(replica, given.call_ids, destination, given.create)
    )


@routes.post("/review/dismiss")
async def dismiss_calls(
    replica: RouterDependency, given: CallSelectionRequest
) -> ChangedCallsResponse:
    """Remove calls from the review queue and delete their audio. Their records are kept."""
    return ChangedCallsResponse(call_ids=await review.dismiss_calls(replica, given.call_ids))


@routes.post("/review/held/accept")
async def accept_held_answers(
    replica: RouterDependency, given: CallSelectionRequest
) -> ChangedCallsResponse:
    """Train the router on held answers, although they contradict its examples."""
    return ChangedCallsResponse(
        call_ids=await held_feedback.resolve_held_calls(replica, given.call_ids, "accepted")
    )


@routes.post("/review/held/discard")
async def discard_held_answers(
    replica: RouterDependency, given: CallSelectionRequest
) -> ChangedCallsResponse:
    """Exclude held answers from training for good. The calls' records are kept."""
    return ChangedCallsResponse(
        call_ids=await held_feedback.resolve_held_calls(replica, given.call_ids, "discarded")
    )


@routes.post("/review/restore")
async def restore_calls(
    replica: RouterDependency, given: CallSelectionRequest
) -> ChangedCallsResponse:
    """Undo an assignment or a dismissal. Deleted audio is not restored; destinations are kept."""
    return ChangedCallsResponse(call_ids=await review.restore_calls(replica, given.call_ids))
