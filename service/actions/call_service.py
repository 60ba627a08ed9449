"""Admits live calls, routes them through a router's pipeline, and stores the results."""

import logging
from dataclasses import dataclass, field

from callrouter.asr import audio
from callrouter.service import metrics
from callrouter.service.actions.admission import AdmissionController
from callrouter.service.domain.callers import hash_caller_id
from callrouter.service.domain.responses import RoutingResponse, to_datetime
from callrouter.service.pipeline.pipeline import CallerInput
from callrouter.service.pipeline.routing_policy import FIRST_TURN, TurnContext, build_turn_context
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.connection import best_effort
from callrouter.service.store.store import Store
from callrouter.service.store.transaction import Transaction

log = logging.getLogger(__name__)

MAX_PREVIOUS_ATTEMPTS = 4


@dataclass(frozen=True)
class CallOrigin:
    """Call metadata from the IVR platform. The field names are those of the stored record."""

    reference: str | None = None
    caller: str | None = None
    """The result of `CallService.hash_caller`."""
    test: bool = False
    session_id: str | None = None
    entry_router: str | None = None
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CallService:
    store: Store
    admission: AdmissionController
    caller_key: bytes

    def hash_caller(self, replica: RouterInstance, caller: str | None) -> str | None:
        """Return the keyed hash of caller id `caller`, scoped to the router `replica`."""
        return hash_caller_id(self.caller_key, replica.name, caller)

    async def route_utterance(
        self,
        replica: RouterInstance,
        speech: CallerInput,
        explain: bool = False,
        turn: TurnContext = FIRST_TURN,
    ) -> RoutingResult:
        """Return the routing result for `speech`, without storing it.

        Raise `Overloaded` if the process is at capacity.
        """
        with self.admission.admit_call("text" if isinstance(speech, str) else "audio"):
            return await replica.pipeline.route_utterance(speech, explain, turn)

    async def load_turn_context(
        self, replica: RouterInstance, reference: str | None
    ) -> TurnContext:
        """Return the context of earlier attempts with the platform's call id `reference`.

        If Redis is unavailable, return that of a first attempt.
        """
        if reference and self.store.is_online:
            async with best_effort():
                ids = await replica.store.find_calls_by_reference(reference)
                calls = await replica.store.get_records(ids[-MAX_PREVIOUS_ATTEMPTS:])
                return build_turn_context(calls)
        return FIRST_TURN

    async def record_call(
        self, replica: RouterInstance, result: RoutingResult, origin: CallOrigin
    ) -> RoutingResponse:
        """Store `result` with `origin`, update the metrics, and return the API response.

        If Redis times out or is unavailable, the response has `recorded=False`.
        """
        call = result.response
        transaction = await _build_record_transaction(replica, result, origin)
        call.recorded, call.attributes = False, origin.attributes
        with metrics.STAGE_SECONDS.labels("record").time():
            async with best_effort():
                call.recorded = self.store.is_online and await replica.store.commit(transaction)
        metrics.CALLS.increment(replica.name, call.action)
        metrics.UNRECORDED_CALLS.inc(not call.recorded)
        fields = call.model_dump(include={"call_id", "action", "recorded"})
        fields |= {"router": replica.name, "ms": round(result.elapsed_seconds * 1000, 1)}
        log.info("call", extra={"fields": fields})
        return call


async def _build_record_transaction(
    replica: RouterInstance, result: RoutingResult, origin: CallOrigin
) -> Transaction:
    record = result.record.copy_with(
        **vars(origin),
        allocated_id_count=replica.config.allocated_id_count,
        shadow=replica.config.settings.shadow,
    )
    transaction = Transaction(replica.meta.uid)
    transaction.add_record(record)
    if not origin.test:
        bucket = min(
            b for b in (*metrics.LATENCY_BUCKETS, float("inf")) if b >= result.elapsed_seconds
        )
        for counter_name in (record.action, f"seconds:{bucket}"):
            transaction.increment_daily_counter(f"{to_datetime(record.time).date()}:{counter_name}")
        if replica.config.settings.keep_audio_days and result.samples is not None and record.words:
            wav = await replica.pipeline.models.run_in_executor(audio.to_wav, result.samples)
            transaction.save_audio(record, wav)
    return transaction
