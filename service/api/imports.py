"""The route for bulk import of examples from an uploaded file."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Annotated

from fastapi import Query, Request
from fastapi.responses import StreamingResponse

from callrouter.service.actions.imports import ImportResponse, ProgressCallback, import_rows
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.history import CURRENT_AUTHOR
from callrouter.service.importers import ImportOptions, read_upload
from callrouter.service.web.errors import to_service_error
from callrouter.service.web.forms import is_multipart
from callrouter.service.web.routing import (
    IfMatchHeader,
    RouterDependency,
    create_authenticated_routes,
)

log = logging.getLogger(__name__)

routes = create_authenticated_routes("operator", "Destinations")

NDJSON_MEDIA_TYPE = "application/x-ndjson"
PROGRESS_INTERVAL_SECONDS = 0.25

_BINARY_CONTENT_SCHEMA = {
    "application/octet-stream": {"schema": {"type": "string", "format": "binary"}}
}


@routes.post(
    "/imports",
    response_model=ImportResponse,
    responses={200: {"content": {NDJSON_MEDIA_TYPE: {}}}},
    openapi_extra={"requestBody": {"required": True, "content": _BINARY_CONTENT_SCHEMA}},
)
async def import_examples(
    request: Request,
    replica: RouterDependency,
    filename: Annotated[str, Query(max_length=500, description="Its extension names the format.")],
    preview: Annotated[bool, Query(description="Only list what would be added.")] = False,
    encoding: Annotated[str, Query(max_length=50, description="A text file's charset.")] = "utf-8",
    text: Annotated[bool, Query(description="Use a table's text, not its recordings.")] = False,
    leave_out: Annotated[tuple[str, ...], Query(description="Destinations to exclude.")] = (),
    if_match: IfMatchHeader = None,
) -> ImportResponse | StreamingResponse:
    """Import all the examples in a file, or none. Importing it again adds nothing.

    With `Accept: application/x-ndjson` the response is lines of `{"done", "total"}`, and then one
    with `result` and the history's `entry`, or with `error`.
    """
    if is_multipart(request):
        raise InvalidInput("Send the file itself as the body, as curl's --data-binary does.")
    config = await replica.store.get_config()
    options = ImportOptions(
        text_only=text,
        language=replica.pipeline.models.language,
        encoding=encoding,
        destinations=frozenset(d.name for d in config.destinations.values()),
    )
    imported = await asyncio.to_thread(read_upload, filename, await request.body(), options)
    run_import = partial(import_rows, replica, imported, leave_out, preview, if_match=if_match)
    if NDJSON_MEDIA_TYPE in request.headers.get("accept", ""):
        unbuffered = {"X-Accel-Buffering": "no"}
        return StreamingResponse(
            _stream_progress(run_import, len(imported.rows)), 200, unbuffered, NDJSON_MEDIA_TYPE
        )
    return await run_import(lambda done, total: None)


async def _stream_progress(
    run_import: Callable[[ProgressCallback], Awaitable[ImportResponse]], row_count: int
) -> AsyncIterator[str]:
    """Yield NDJSON progress lines, then the result of `run_import` or its error.

    A client disconnect cancels the import.
    """
    state = {"done": 0, "total": row_count}
    task = asyncio.ensure_future(
        run_import(lambda done, total: state.update(done=done, total=total))
    )
    try:
        while not task.done():
            yield json.dumps(state) + "\n"
            await asyncio.wait([task], timeout=PROGRESS_INTERVAL_SECONDS)
        author = CURRENT_AUTHOR.get()  # the headers were sent before the entry existed
        final_message = {
            "result": task.result().model_dump(),
            "entry": author and author.last_entry_id,
        }
    except Exception as error:  # the status has been sent, so the error goes in the body
        service_error = to_service_error(error)
        if service_error.status == 500:
            log.exception("An import failed.")
        final_message = {"error": {"code": service_error.code, "message": str(service_error)}}
    finally:
        task.cancel()
    yield json.dumps(final_message) + "\n"
