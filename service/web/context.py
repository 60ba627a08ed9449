"""The service components that are injected into route handlers."""

from dataclasses import dataclass

from callrouter.service.actions.call_service import CallService
from callrouter.service.actions.keyring import Keyring
from callrouter.service.actions.webhook import WebhookSender
from callrouter.service.domain.data_directory import Role
from callrouter.service.domain.fingerprint import ModelFingerprint
from callrouter.service.domain.options import ServeOptions
from callrouter.service.replica.registry import RouterRegistry
from callrouter.service.store.store import Store
from callrouter.service.streaming.limiter import StreamLimiter


@dataclass(frozen=True)
class Service:
    options: ServeOptions
    fingerprint: ModelFingerprint
    store: Store
    keyring: Keyring
    routers: RouterRegistry
    call_service: CallService
    stream_limiter: StreamLimiter
    webhook: WebhookSender
    keys: dict[Role, list[str]]
    """The API keys from the startup options or the data directory."""
