"""Routes that preview and correct the transcripts of examples."""

from typing import Annotated

from fastapi import Query, Request

from callrouter.service.actions import transcripts
from callrouter.service.api.destinations import ExampleResponse, build_example_response
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.pipeline.pipeline import Recording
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

routes = create_authenticated_routes("operator", "Destinations")


class TranscriptResponse(ApiResponse):
    transcript: str
    """With "#" for each masked value. Empty if there is no speech."""


@routes.post("/transcripts", openapi_extra=build_utterance_body_schema(TextRequest))
async def preview_example(
    request: Request,
    service: ServiceDependency,
    replica: RouterDependency,
    filename: Annotated[str | None, Query(description="Names the raw audio format.")] = None,
) -> TranscriptResponse:
    """Return the transcript that an example would be stored with. Nothing is stored."""
    body, pipeline = await read_utterance_body(request, filename), replica.pipeline
    if isinstance(body, Recording):
        with service.call_service.admission.admit_call("audio"):
            words = list((await pipeline.transcribe_example(body)).words)
    else:
        text = TextRequest.model_validate(body).text
        words = await pipeline.models.run_in_executor(
            pipeline.models.preprocessor.redact_example_text, text
        )
    return TranscriptResponse(transcript=" ".join(words))


@routes.put("/examples/{example_id}/transcript")
async def correct_example(
    replica: RouterDependency, example_id: str, transcript: TextRequest
) -> ExampleResponse:
    """Replace an example's transcript, and retrain on it."""
    record = await transcripts.correct_example(replica, example_id, transcript.text)
    return build_example_response(record, replica.config)
