"""Form parsing that accepts an audio part without a filename, as some platforms send it."""

from fastapi import Request
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser

from callrouter.service.domain import limits


class _AudioMultiPartParser(MultiPartParser):
    """Treats audio parts as files. Starlette decodes every part without a filename as text."""

    def on_headers_finished(self) -> None:
        part = self._current_part
        _, options = parse_options_header(part.content_disposition)
        media_type = dict(part.item_headers).get(b"content-type", b"").lower()
        is_audio = options.get(b"name") == b"audio" or media_type.startswith(b"audio/")
        if is_audio and part.content_disposition and b"filename" not in options:
            part.content_disposition += b'; filename=""'
        super().on_headers_finished()


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def read_form(request: Request) -> FormData:
    """Parse the form in `request`, which caches the result and closes its files."""
    parser_limits = {"max_files": 10, "max_fields": 100, "max_part_size": limits.MAX_JSON_BYTES}
    if is_multipart(request) and request._form is None:
        try:
            request._form = await _AudioMultiPartParser(
                request.headers, request.stream(), **parser_limits
            ).parse()
        except MultiPartException as error:
            raise HTTPException(400, error.message) from None
    return await request.form(**parser_limits)
