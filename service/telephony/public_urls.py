"""Reconstructs the public URL that a platform signed, before any proxy rewrote it."""

from starlette.requests import HTTPConnection


def get_public_urls(connection: HTTPConnection, public_url: str | None) -> list[str]:
    """Return the candidate URLs of `connection` without the query, based on `public_url` if set.

    Forwarded headers need not be trusted, because the signature must still match.
    """
    headers = connection.headers
    host = headers.get("x-forwarded-host", headers.get("host", "")).partition(",")[0].strip()
    origins = [public_url.rstrip("/")] if public_url else [f"https://{host}", f"http://{host}"]
    return [origin + connection.scope["raw_path"].decode("latin-1") for origin in origins]


def append_request_query(url: str, connection: HTTPConnection) -> str:
    """Return `url` with the raw query string of `connection`."""
    query = connection.scope["query_string"].decode("latin-1")
    return f"{url}?{query}" if query else url
