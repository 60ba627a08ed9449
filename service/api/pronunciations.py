"""The route that adds a pronunciation from a recording."""

from typing import Annotated

from fastapi import Query, Request

from callrouter.service.actions.pronunciations import add_recorded_pronunciation
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.pronunciations import LexiconPhrase
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.pipeline.pipeline import Recording
from callrouter.service.web.routing import RouterDependency, create_authenticated_routes
from callrouter.service.web.utterances import build_utterance_body_schema, read_utterance_body

routes = create_authenticated_routes("operator", "Routers")


class PronunciationResponse(ApiResponse):
    word: str
    heard: str
    """The recording's phones."""
    pronunciations: list[str]
    """All of the word's entries in the router's `pronunciations`."""


@routes.post("/pronunciations", status_code=201, openapi_extra=build_utterance_body_schema())
async def add_pronunciation(
    request: Request,
    replica: RouterDependency,
    word: Annotated[LexiconPhrase, Query(description="Its written form.", examples=["Ozempic"])],
    filename: Annotated[str | None, Query(description="Names the raw audio format.")] = None,
) -> PronunciationResponse:
    """Add a pronunciation from a recording of the word alone. The audio is not kept."""
    if not isinstance(body := await read_utterance_body(request, filename), Recording):
        raise InvalidInput("Send a recording of the word. A respelling goes in `pronunciations`.")
    pronunciation, variants = await add_recorded_pronunciation(replica, word, body)
    return PronunciationResponse(word=word, heard=pronunciation, pronunciations=variants)
