"""Verifies Genesys Cloud's HTTP message signatures (RFC 9421, HMAC-SHA256)."""

import hmac
import time
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

import http_sf

from callrouter.service.domain.errors import Unauthorized

REQUIRED_COMPONENTS = {
    "@request-target",
    "@authority",
    "audiohook-organization-id",
    "audiohook-session-id",
    "audiohook-correlation-id",
    "x-api-key",
}
MAX_CLOCK_SKEW_SECONDS = 30


def verify_signature(headers: Mapping[str, str], url: str, secrets: Iterable[bytes]) -> None:
    """Raise `Unauthorized` unless `headers` carry a recent signature of `url` by one of
    `secrets`.
    """
    try:
        parts = urlsplit(url)
        target = parts._replace(scheme="", netloc="").geturl()
        host = parts.netloc.lower().removesuffix(":443")
        values = {**headers, "@request-target": target, "@authority": host}
        label, (components, parameters) = next(
            iter(_parse_dictionary(headers["signature-input"]).items())
        )
        signature = _parse_dictionary(headers["signature"])[label][0]
        names = [name for name, _ in components]
        lines = [f'"{name}": {values[name]}' for name in names]
        lines.append(f'"@signature-params": {http_sf.ser([(components, parameters)])}')
        signature_base = "\n".join(lines).encode()
        is_valid = any(
            hmac.compare_digest(hmac.digest(secret, signature_base, "sha256"), signature)
            for secret in secrets
        )
        age_seconds = time.time() - parameters["created"]
    except (KeyError, StopIteration, TypeError, ValueError):
        raise Unauthorized(
            "Genesys's signature is required. Give the integration --genesys-secret as its client "
            "secret."
        ) from None
    if not is_valid or not REQUIRED_COMPONENTS.issubset(names):
        raise Unauthorized(
            "Genesys's signature does not match. Check --genesys-secret, and behind a proxy that "
            "changes the host or path, --public-url."
        )
    if abs(age_seconds) > MAX_CLOCK_SKEW_SECONDS:
        raise Unauthorized("Genesys's signature is out of date. Check this machine's clock.")


def _parse_dictionary(field: str) -> Any:
    return http_sf.parse(field.encode(), tltype="dictionary")
