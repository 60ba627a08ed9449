"""The JSON dialogue API, for the console and for platforms that have no adapter."""

from typing import Annotated, Any, assert_never

from fastapi import Query, Request
from pydantic import BaseModel, ConfigDict, Field

from callrouter.service.dialogue.steps import (
    CollectStep,
    DialogueStep,
    HangUpStep,
    ListenStep,
    MenuStep,
    OfferStep,
    ReadBackStep,
    ReturnStep,
    StepKind,
    TransferStep,
)
from callrouter.service.dialogue_manager.agent_context import AgentContext
from callrouter.service.dialogue_manager.inputs import build_answer
from callrouter.service.dialogue_manager.manager import DialogueManager
from callrouter.service.domain import limits
from callrouter.service.domain.attributes import Attributes, read_attributes
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.names import Name, SingleLineText
from callrouter.service.domain.responses import ApiResponse, RoutingResponse
from callrouter.service.domain.targets import split_target
from callrouter.service.pipeline.pipeline import Recording
from callrouter.service.web.forms import is_multipart, read_form
from callrouter.service.web.routing import (
    RouterDependency,
    ServiceDependency,
    create_authenticated_routes,
)
from callrouter.service.web.utterances import build_utterance_body_schema, read_utterance_body

routes = create_authenticated_routes("ivr", "Carriers", needs_redis=False)


class TurnRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    state: str | None = None
    """The `state` of the previous step. Sent alone, it means no input or a failed transfer."""
    text: str = Field(default="", max_length=limits.MAX_TEXT_LENGTH)
    key: str = Field(default="", pattern="^[0-9*#]?$")
    digits: str = Field(default="", pattern="^[0-9*#]*$", max_length=limits.MAX_DTMF_KEYS)
    """All keys that the caller pressed, in a step that has `max_digits`."""
    reference: Name | None = None
    """The platform's own call id. This and the fields below are for the first step."""
    caller: SingleLineText | None = None
    attributes: Attributes | None = None
    """Strings to pass on to the agent, such as the dialled number."""
    test: bool = False
    """Exclude the dialogue from statistics, review and training."""
    keys_only: bool = False
    """The platform accepts only DTMF answers to an offer."""


class HangUpRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    state: str
    """The `state` of the last step."""


class StepOption(ApiResponse):
    key: str
    destination: str
    prompt: str


class StepResponse(ApiResponse):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    step: StepKind
    state: str
    say: str
    sentences: list[str]
    keys: list[str] = Field(default=[])
    """The DTMF digits that this step accepts."""
    hears: bool = False
    """Whether to listen for speech."""
    options: list[StepOption] = Field(default=[])
    field: str | None = None
    """In a `collect` step, the name of the number."""
    min_digits: int | None = None
    """In a `collect` step, the bounds on `digits`. Both are 1 when a number is read back.

    A `listen` step has them if an extension can be keyed.
    """
    max_digits: int | None = None
    wait_seconds: int
    end_ms: int
    router: str
    """The router that currently handles the call."""
    language: str
    locale: str
    destination: str | None = None
    target: str | None = None
    is_fallback: bool = False
    """Whether `target` is the router's fallback, and not that of `destination`."""
    scheme: str | None = None
    address: str | None = None
    pause_seconds: int
    ring_seconds: int
    hold_seconds: int
    heard: str
    """The transcript of the last turn, with "#" for each redacted span."""
    call: RoutingResponse | None
    """The call that the last turn created, if it was a request."""
    briefing: AgentContext | None = None
    """The context for the agent, in `transfer` and `return` steps."""


@routes.post(
    "/dialogue", openapi_extra=build_utterance_body_schema(TurnRequest, example={"test": True})
)
async def process_turn(
    request: Request,
    service: ServiceDependency,
    replica: RouterDependency,
    state: Annotated[str | None, Query(description="With audio as the body.")] = None,
    filename: Annotated[str | None, Query(description="Names the form of raw audio.")] = None,
) -> StepResponse:
    """Return the first step of a dialogue or, given `state` and the caller's input, the next."""
    body = await _read_optional_body(request, filename)
    turn = TurnRequest.model_validate({} if isinstance(body, Recording) else body)
    speech = body if isinstance(body, Recording) else turn.text
    if is_multipart(request):
        state = str((await read_form(request)).get("state", "")) or state
    manager = await DialogueManager.from_router(service, replica)
    if token := turn.state or state:
        step = await manager.process_turn(
            await manager.load_state(token), build_answer(speech, turn.digits or turn.key)
        )
    elif speech or turn.digits or turn.key:
        raise InvalidInput("Caller input requires the `state` of the step. Send {} to begin.")
    else:
        attributes = read_attributes(request.query_params, turn.attributes)
        step = manager.start_dialogue(
            turn.reference, turn.caller, attributes, turn.keys_only, turn.test
        )
    return await _build_response(step, manager)


@routes.post("/dialogue/hang-up", status_code=204)
async def report_hang_up(
    service: ServiceDependency, replica: RouterDependency, hang_up: HangUpRequest
) -> None:
    """Report that the caller hung up, which ends the session at once."""
    manager = DialogueManager(service, replica)
    manager.session_log.log_hang_up(await manager.load_state(hang_up.state))


async def _read_optional_body(request: Request, filename: str | None) -> Recording | Any:
    is_empty = not is_multipart(request) and not await request.body()
    return {} if is_empty else await read_utterance_body(request, filename)


async def _build_response(step: DialogueStep, manager: DialogueManager) -> StepResponse:
    response = StepResponse(
        step=step.kind,
        state=step.token,
        say=step.prompt_text,
        sentences=step.sentences,
        wait_seconds=step.no_input_timeout_seconds,
        end_ms=step.end_of_speech_timeout_ms,
        router=step.router,
        language=step.language,
        locale=step.locale,
        pause_seconds=step.pause_seconds,
        ring_seconds=step.settings.ring_seconds,
        hold_seconds=step.queue_timeout_seconds,
        heard=manager.last_transcript,
        call=manager.repository.last_call,
    )
    match step:
        case ListenStep() | OfferStep() | MenuStep():
            response.keys, response.hears = step.valid_digits, step.accepts_speech
            response.options = [
                StepOption(key=key, destination=option.name, prompt=option.spoken_prompt)
                for key, option in zip(step.option_digits, step.options, strict=True)
            ]
            if isinstance(step, ListenStep) and step.extension_keys:
                response.min_digits, response.max_digits = 1, step.max_key_count
        case CollectStep() | ReadBackStep():
            response.keys, response.hears = step.valid_digits, step.accepts_speech
            lengths = step.field.lengths if isinstance(step, CollectStep) else [1]
            response.field = step.field.name
            response.min_digits, response.max_digits = lengths[0], lengths[-1]
        case TransferStep() | ReturnStep():
            response.briefing = await manager.get_agent_context(step)
            response.destination = response.briefing.destination
            response.is_fallback = step.state.is_at_fallback
            if isinstance(step, TransferStep) and step.target:
                response.target = step.target
                response.scheme, response.address = split_target(step.target)
        case HangUpStep():
            response.destination = step.destination.name if step.destination else None
        case _:
            assert_never(step)
    return response
