"""Admission control (load shedding): rejects calls above capacity to bound latency."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from callrouter.service import metrics
from callrouter.service.domain import limits
from callrouter.service.domain.errors import Overloaded


class AdmissionController:
    """Limits the number of concurrent audio calls and text calls in one process."""

    def __init__(self, worker_count: int) -> None:
        self._free_slots = {
            "audio": worker_count * limits.MAX_QUEUED_CALLS_PER_WORKER,
            "text": limits.MAX_CONCURRENT_TEXT_CALLS,
        }

    @contextmanager
    def admit_call(self, input_type: Literal["audio", "text"]) -> Iterator[None]:
        """Hold one slot for `input_type` during the block. Raise `Overloaded` if none is free."""
        if not self._free_slots[input_type]:
            raise Overloaded("The service has more calls than it can take. Try again shortly.")
        self._free_slots[input_type] -= 1
        try:
            with metrics.CALLS_IN_PROGRESS.labels(input_type).track_inprogress():
                yield
        finally:
            self._free_slots[input_type] += 1
