"""Startup options of the service."""

import base64
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from callrouter.service.domain.errors import InvalidInput

MIN_SECRET_BYTES = 24  # the Standard Webhooks minimum


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class ServeOptions:
    """Options of `callrouter serve`.

    Model options that are None use the stored value, or the default on a new store.
    """

    data: Path
    host: str = "127.0.0.1"
    port: int = 8000
    redis: str | None = field(default=None, repr=False)
    recognizer: str | None = None
    model: str | None = None
    model_site: str | None = None
    language: str | None = None
    encoder: str | None = None
    switch: bool = False
    second_hearing: bool = True
    reranking: bool = True
    workers: int = field(default_factory=count_usable_cores)
    demo: bool = False
    ivr_key: str | None = field(default=None, repr=False)
    operator_key: str | None = field(default=None, repr=False)
    public_url: str | None = None
    twilio_token: str | None = field(default=None, repr=False)
    audiosocket_host: str = "127.0.0.1"
    audiosocket_port: int | None = None
    voice: str | None = None
    genesys_secret: str | None = field(default=None, repr=False)
    webhook_url: str | None = field(default=None, repr=False)
    webhook_secret: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        parse_signing_keys(self.genesys_secret, "--genesys-secret")
        is_signed = bool(parse_signing_keys(self.webhook_secret, "--webhook-secret"))
        if self.webhook_url and not re.fullmatch(r"https?://[^\s/]\S*", self.webhook_url):
            raise InvalidInput(
                "--webhook-url must be an address that begins with https:// or http://."
            )
        if self.webhook_url and not is_signed:
            raise InvalidInput("--webhook-url needs --webhook-secret: `openssl rand -base64 32`.")


def parse_signing_keys(secrets: str | None, option: str = "A secret") -> list[bytes]:
    """Decode `secrets`, a list of base64 keys (several during key rotation).

    `option` names the setting in the error message.
    """
    encoded_keys = (secrets or "").replace(",", " ").split()
    try:
        keys = [
            base64.b64decode(text.removeprefix("whsec_"), validate=True) for text in encoded_keys
        ]
    except ValueError:
        keys = [b""]
    if any(len(key) < MIN_SECRET_BYTES for key in keys):
        raise InvalidInput(
            f"{option} must be at least {MIN_SECRET_BYTES} bytes in base64: `openssl rand "
            "-base64 32`."
        )
    return keys
