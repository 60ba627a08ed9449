"""Routes for a router's directory. An IVR key has no access to them."""

import asyncio
from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from callrouter.service.actions.directory import replace_directory
from callrouter.service.domain.changes import ChangePreview
from callrouter.service.domain.directory import DirectoryEntries, unpack_directory
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.previews import format_etag
from callrouter.service.importers.directory import read_directory
from callrouter.service.importers.storage import wrap_bytes
from callrouter.service.web.forms import is_multipart
from callrouter.service.web.routing import (
    IfMatchHeader,
    RouterDependency,
    create_authenticated_routes,
)

routes = create_authenticated_routes("operator", "Directory")

_BODY_SCHEMA = {
    "application/json": {"schema": {"$ref": "#/components/schemas/DirectoryDocument"}},
    "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
}


class DirectoryDocument(BaseModel):
    model_config = ConfigDict(extra="forbid")

    entries: DirectoryEntries


@routes.get("/directory", response_model=DirectoryDocument)
async def get_directory(replica: RouterDependency) -> Response:
    """Return all entries in order of name, with an `ETag`."""
    packed = (await replica.store.get_config()).directory
    body = await asyncio.to_thread(
        lambda: to_json({"entries": [each._asdict() for each in unpack_directory(packed).people]})
    )
    return Response(body, headers={"ETag": format_etag(packed)}, media_type="application/json")


@routes.put(
    "/directory", openapi_extra={"requestBody": {"required": True, "content": _BODY_SCHEMA}}
)
async def put_directory(
    request: Request,
    replica: RouterDependency,
    filename: Annotated[
        str | None, Query(max_length=500, description="The body is this CSV or Excel file.")
    ] = None,
    encoding: Annotated[str, Query(max_length=50, description="A CSV file's charset.")] = "utf-8",
    preview: Annotated[bool, Query(description="Only list the changes.")] = False,
    if_match: IfMatchHeader = None,
) -> ChangePreview:
    """Replace the directory with the `entries` in the JSON, or with the rows of a spreadsheet."""
    if is_multipart(request):
        raise InvalidInput("Send the file itself as the body, as curl's --data-binary does.")
    body = await request.body()  # a full directory exceeds the limit on other JSON bodies
    if filename:
        file = wrap_bytes(filename, body)
        entries, notes = await asyncio.to_thread(read_directory, file, encoding)
        return await replace_directory(replica, entries, preview, if_match, notes)
    document = await asyncio.to_thread(DirectoryDocument.model_validate_json, body)
    return await replace_directory(replica, document.entries, preview, if_match)
