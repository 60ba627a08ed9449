"""Admission control for all live streams of this process, and their shared VAD thread."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from callrouter.service import metrics
from callrouter.service.domain import limits
from callrouter.service.domain.errors import Overloaded, Unavailable

MAX_VAD_LAG_SECONDS = 0.5
DRAIN_TIMEOUT_SECONDS = 120  # a duplex stream carries a whole dialogue

T = TypeVar("T")


class StreamLimiter:
    def __init__(self) -> None:
        self.open_count = 0
        self.draining = asyncio.Event()
        self._drain_deadline = math.inf
        self._vad_lag_seconds = 0.0
        self._vad_executor = ThreadPoolExecutor(1, "voice-detector")

    @contextlib.contextmanager
    def acquire_slot(self, allow_draining: bool = False) -> Iterator[None]:
        """Reserve a stream slot for the duration of the context.

        Raise `Unavailable` while draining, unless `allow_draining`. Raise `Overloaded` at the
        stream limit or when the VAD lags, which protects the open streams.
        """
        if self.draining.is_set() and not allow_draining:
            raise Unavailable("This replica is stopping. Try again.")
        if self.open_count >= limits.MAX_STREAMS or (
            self.open_count and self._vad_lag_seconds > MAX_VAD_LAG_SECONDS
        ):
            raise Overloaded("The service has more live streams than it can take.")
        self.open_count += 1
        try:
            with metrics.OPEN_STREAMS.track_inprogress():
                yield
        finally:
            self.open_count -= 1

    async def run_vad(self, function: Callable[[], T]) -> T:
        """Return the result of `function`, run on the VAD thread, and record its queueing delay."""
        submitted_at = time.monotonic()

        def run_and_record_lag() -> T:
            self._vad_lag_seconds += 0.05 * (
                time.monotonic() - submitted_at - self._vad_lag_seconds
            )
            return function()

        return await asyncio.get_running_loop().run_in_executor(
            self._vad_executor, run_and_record_lag
        )

    def begin_draining(self, timeout_seconds: float = DRAIN_TIMEOUT_SECONDS) -> None:
        """Reject new streams, and give the open ones at most `timeout_seconds` to end."""
        self.draining.set()
        self._drain_deadline = min(self._drain_deadline, time.monotonic() + timeout_seconds)

    async def drain_streams(self, connections: Sized = ()) -> None:
        """Begin draining, and wait until no stream is open and `connections` is empty."""
        self.begin_draining()
        while (self.open_count or len(connections)) and time.monotonic() < self._drain_deadline:
            await asyncio.sleep(0.05)
