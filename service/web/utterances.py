"""Reads an utterance from a request: audio as the body, audio in a form, or JSON."""

from typing import Any

from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import UploadFile

from callrouter.service.domain.errors import InvalidInput
from callrouter.service.pipeline.pipeline import Recording
from callrouter.service.web.forms import is_multipart, read_form
from callrouter.service.web.routing import parse_json, read_urlencoded_form


class TextRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str = Field(examples=["I lost my card"])


class AnnotatedTextRequest(BaseModel):
    """An example with its concepts marked, for word confidence."""

    model_config = ConfigDict(extra="forbid")

    tree: str = Field(examples=["[PAY send [AMOUNT $20] to my landlord]"])


def build_utterance_body_schema(
    *json_models: type[BaseModel], example: object = None
) -> dict[str, Any]:
    """Return the OpenAPI request body for audio or any of `json_models`."""
    audio = {"type": "string", "format": "binary"}
    content: dict[str, Any] = {
        "audio/wav": {"schema": audio},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"audio": audio}}},
    }
    if json_models:
        schema = {"anyOf": [model.model_json_schema() for model in json_models]}
        json_content = {"schema": schema, "example": example or {"text": "I lost my card"}}
        content = {"application/json": json_content} | content
    return {"requestBody": {"required": True, "content": content}}


async def read_utterance_body(request: Request, filename: str | None = None) -> Recording | Any:
    """Return the recording in `request`, or its parsed text or JSON fields.

    `filename` is a hint for the audio format.
    """
    if is_multipart(request):
        return await _read_multipart_utterance(request)
    if text := (await read_urlencoded_form(request)).get("text"):
        return {"text": text}
    data = await request.body()
    content_type = request.headers.get("content-type", "")
    if not data:
        raise InvalidInput(
            'The body is empty. Send audio, or JSON such as {"text": "I lost my card"}.'
        )
    is_audio = filename or content_type.lower().startswith("audio/")
    if "json" in content_type.lower() or (not is_audio and data[:64].lstrip().startswith(b"{")):
        return parse_json(data)
    return Recording(data, content_type or None, filename)


async def _read_multipart_utterance(request: Request) -> Recording | dict[str, str]:
    form = await read_form(request)
    files = [part for _, part in form.multi_items() if isinstance(part, UploadFile) and part.size]
    if len(files) > 1:
        raise InvalidInput(f"The form holds {len(files)} files. Send one recording.")
    if files:
        return Recording(await files[0].read(), files[0].content_type, files[0].filename)
    if isinstance(text := form.get("text"), str):
        return {"text": text}
    raise InvalidInput("The form holds neither a recording nor a `text` field.")
