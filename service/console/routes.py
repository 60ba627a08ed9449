"""Serves the console's static files. They need no key: all data comes from the HTTP API."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from callrouter.service.demo import SAMPLE_CALLS_DIRECTORY
from callrouter.service.domain.errors import NotFound

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_SAMPLES = sorted(SAMPLE_CALLS_DIRECTORY.glob("*.wav"))
_FILES = {
    path.relative_to(_STATIC_DIRECTORY).as_posix(): path for path in _STATIC_DIRECTORY.rglob("*.*")
}
_FILES |= {path.name: path for path in _SAMPLES}

# Explicit, because the system's MIME table may give scripts a type that browsers reject.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".wav": "audio/wav",
}
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "media-src blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # Trusted Types: the browser rejects any assignment of a string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_CONTENT_SECURITY_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

routes = APIRouter()


@routes.get("/", include_in_schema=False)
async def get_console_index() -> FileResponse:
    return await get_console_file("index.html")


@routes.get("/console/samples.json", include_in_schema=False)
async def list_console_samples() -> list[str]:
    return [path.name for path in _SAMPLES]


@routes.get("/console/{name:path}", include_in_schema=False)
async def get_console_file(name: str) -> FileResponse:
    path = _FILES.get(name)
    if path is None or path.suffix not in _MEDIA_TYPES:
        raise NotFound("The console has no such file.")
    return FileResponse(path, headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix])
