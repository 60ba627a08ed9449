"""Sends a webhook for each transfer, signed according to Standard Webhooks."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from functools import partial

import httpx2
import standardwebhooks

from callrouter.service import metrics
from callrouter.service.domain.options import ServeOptions, parse_signing_keys

log = logging.getLogger(__name__)

# The delay before each attempt. A screen pop is useless after a minute.
RETRY_DELAYS_SECONDS = (0, 1, 4, 15, 40)
RESPONSE_TIMEOUT_SECONDS = 5
DRAIN_TIMEOUT_SECONDS = 3
MAX_PENDING_DELIVERIES = 1_000

PayloadFactory = Callable[[], Awaitable[Mapping[str, object]]]
"""Builds an event's payload in the background, so that the call does not wait for it."""


class WebhookSender:
    def __init__(self, options: ServeOptions) -> None:
        self._url = options.webhook_url
        self._signers = list(
            map(standardwebhooks.Webhook, parse_signing_keys(options.webhook_secret))
        )
        self._client = httpx2.AsyncClient(timeout=None) if self._url else None
        self._deliveries: set[asyncio.Task[None]] = set()

    def enqueue_event(self, id: str, type: str, router: str, build_payload: PayloadFactory) -> None:
        """Schedule delivery of event `id` of `type` for `router`, and return immediately.

        Receivers deduplicate by `id`, so a repeated event must reuse it.
        """
        if not self._url:
            return
        if len(self._deliveries) >= MAX_PENDING_DELIVERIES:
            _record_delivery_failure(id, "too many pending deliveries")
            return
        url = self._url.replace("{router}", router)
        delivery = asyncio.create_task(self._deliver_event(url, id, type, build_payload))
        self._deliveries.add(delivery)
        delivery.add_done_callback(self._deliveries.discard)
        delivery.add_done_callback(partial(_record_aborted_delivery, id))

    async def close(self) -> None:
        """Wait up to `DRAIN_TIMEOUT_SECONDS` for pending deliveries, and close the HTTP client."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*self._deliveries), DRAIN_TIMEOUT_SECONDS)
        if self._client:
            await self._client.aclose()

    async def _deliver_event(
        self, url: str, id: str, type: str, build_payload: PayloadFactory
    ) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        body = json.dumps({"type": type, "timestamp": now, "data": await build_payload()})
        for delay_seconds in RETRY_DELAYS_SECONDS:
            await asyncio.sleep(delay_seconds)
            try:
                status = await asyncio.wait_for(
                    self._post_event(url, id, body), RESPONSE_TIMEOUT_SECONDS
                )
            except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
                cause = error.__class__.__name__  # the message may contain a secret URL
                continue
            if httpx2.codes.is_success(status):
                metrics.WEBHOOKS.labels("delivered").inc()
                return
            cause = f"status {status}"
        _record_delivery_failure(id, cause)

    async def _post_event(self, url: str, id: str, body: str) -> int:
        assert self._client
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(signer.sign(id, now, body) for signer in self._signers),
        }
        # Stream the response, so that its body of unbounded size is never read.
        async with self._client.stream("POST", url, content=body, headers=headers) as response:
            return response.status_code


def _record_aborted_delivery(id: str, delivery: asyncio.Task[None]) -> None:
    if delivery.cancelled():
        _record_delivery_failure(id, "the service stopped")
    elif error := delivery.exception():
        _record_delivery_failure(id, type(error).__name__)


def _record_delivery_failure(id: str, cause: str) -> None:
    metrics.WEBHOOKS.labels("lost").inc()
    log.warning("A webhook was not delivered.", extra={"fields": {"id": id, "cause": cause}})
