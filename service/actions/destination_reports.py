"""A report of where a call really went, by destination name or by the target that was dialled."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from callrouter.service.actions.choices import correct_destination, find_call
from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import Conflict, InvalidInput
from callrouter.service.domain.names import Name
from callrouter.service.domain.records import Record
from callrouter.service.domain.targets import Target, is_same_target
from callrouter.service.replica.instance import RouterInstance


class DestinationReport(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    destination: Name | None = Field(default=None, examples=["lost_card"])
    target: Target | None = Field(default=None, examples=[None])
    """In place of `destination`: the number or queue that took the call."""

    @model_validator(mode="after")
    def _validate_one_field(self) -> Self:
        if bool(self.destination) == bool(self.target):
            raise ValueError("give `destination` or `target`")
        return self


async def apply_report(replica: RouterInstance, call_id: str, report: DestinationReport) -> Record:
    """Set the true destination of call `call_id` from `report`, and return its record."""
    name = report.destination or _find_destination_by_target(
        await replica.store.get_config(),
        await find_call(replica.store, call_id),
        report.target or "",
    )
    [record] = await correct_destination(replica, [call_id], name)
    return record


def _find_destination_by_target(config: Config, call: Record, target: str) -> str:
    """Return the name of the destination that transfers to `target`.

    A shared target identifies none, unless it confirms the destination that `call` already has.
    """
    names = [
        each.name
        for each in config.destinations.values()
        if each.outcome == "transfer" and each.target and is_same_target(each.target, target)
    ]
    if not names:
        raise InvalidInput(f"No destination has the target {target!r}.")
    if (chosen_name := config.get_destination_name(call.chosen)) in names:
        return chosen_name
    if len(names) > 1:
        raise Conflict(f"{len(names)} destinations have the target {target!r}. Give `destination`.")
    return names[0]
