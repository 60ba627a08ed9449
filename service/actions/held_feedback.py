"""Review of the answers that the learner holds back because they contradict the examples."""

from collections.abc import Sequence
from typing import NamedTuple

from callrouter.service.actions import choices
from callrouter.service.domain.records import FeedbackVerdict, Record
from callrouter.service.replica.instance import RouterInstance


class HeldCalls(NamedTuple):
    destination_name: str
    """The destination that the answers contradict."""
    calls: list[Record]
    """Newest first."""


async def find_held_groups(replica: RouterInstance) -> list[HeldCalls]:
    """Return the held calls that are still stored and unresolved, largest group first."""
    groups = []
    for destination_id, call_ids in replica.pipeline.model.get_held_call_ids().items():
        records = await replica.store.get_records(list(dict.fromkeys(reversed(call_ids))))
        # The model may not have been rebuilt since a verdict or a correction.
        calls = [r for r in records if not r.feedback_verdict and r.chosen == r.caller_choice]
        if calls and (name := replica.config.get_destination_name(destination_id)):
            groups.append(HeldCalls(name, calls))
    return sorted(groups, key=lambda group: len(group.calls), reverse=True)


async def resolve_held_calls(
    replica: RouterInstance, call_ids: Sequence[str], verdict: FeedbackVerdict
) -> list[str]:
    """Record `verdict` on those of `call_ids` that are held, retrain, and return their ids."""
    await replica.sync_journal()
    requested_ids = set(call_ids)
    held_ids = [
        call.id
        for group in await find_held_groups(replica)
        for call in reversed(group.calls)
        if call.id in requested_ids
    ]
    await choices.amend_calls(
        replica, held_ids, lambda record, _: record.copy_with(feedback_verdict=verdict), "review"
    )
    await replica.wait_for_rebuild()
    return held_ids
