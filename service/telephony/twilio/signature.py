"""Verifies Twilio's request signatures (HMAC-SHA1)."""

import base64
import contextlib
import hmac
from urllib.parse import parse_qsl, urlsplit

from fastapi import Request
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import HTTPConnection

from callrouter.service.domain.errors import Unauthorized
from callrouter.service.telephony.public_urls import append_request_query, get_public_urls
from callrouter.service.web.routing import get_service

MAX_FORM_FIELDS = 200

TwilioForm = ImmutableMultiDict[str, str]


def is_signature_valid(token: str, url: str, fields: TwilioForm, signature: str) -> bool:
    """Return whether `signature` matches `url` and `fields` under `token`.

    Twilio signs some URLs with the port and some without, so both are tried.
    """
    parts = urlsplit(url)
    host = parts.netloc.removesuffix(f":{parts.port}")
    port = parts.port or (443 if parts.scheme in ("https", "wss") else 80)
    form = "".join(name + value for name, value in sorted(set(fields.multi_items())))
    for netloc in (host, f"{host}:{port}"):
        message = parts._replace(netloc=netloc).geturl() + form
        expected = base64.b64encode(hmac.digest(token.encode(), message.encode(), "sha1"))
        if hmac.compare_digest(expected, signature.encode()):
            return True
    return False


async def verify_signature(connection: HTTPConnection) -> tuple[str, TwilioForm]:
    """Return the signed URL of `connection` without its query, and the form fields.

    Raise `Unauthorized` if the signature is missing or invalid.
    """
    options = (await get_service(connection)).options
    tokens = (options.twilio_token or "").replace(",", " ").split()
    signature = connection.headers.get("x-twilio-signature")
    if not tokens or not signature:
        raise Unauthorized("Twilio's signature and a service with --twilio-token are required.")
    with contextlib.suppress(ValueError):  # a form or a host that Twilio never sends
        body = await connection.body() if isinstance(connection, Request) else b""
        fields = TwilioForm(
            parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=MAX_FORM_FIELDS)
        )
        for base_url in _get_candidate_urls(connection, options.public_url):
            url = append_request_query(base_url, connection)
            if any(is_signature_valid(token, url, fields, signature) for token in tokens):
                return base_url, fields
    raise Unauthorized(
        "Twilio's signature does not match. Check --twilio-token, and behind a proxy that changes "
        "the host or path, --public-url."
    )


def _get_candidate_urls(connection: HTTPConnection, public_url: str | None) -> list[str]:
    base_urls = get_public_urls(connection, public_url)
    if isinstance(connection, Request):
        return base_urls
    return [
        f"ws{base_url.removeprefix('http')}{suffix}"
        for base_url in base_urls
        for suffix in ("", "/")
    ]
