"""Cross-field validation of a router's settings and destinations."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination, DestinationAttributes
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.hours import parse_schedule
from callrouter.service.domain.names import compute_name_key
from callrouter.service.domain.public_holidays import get_widespread_holidays
from callrouter.service.domain.references import iter_references
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.domain.targets import find_target_error, find_truncation_error


@dataclass(frozen=True)
class ValidationIssue:
    destination: str | None
    """None for a setting of the router."""
    field: str
    message: str


def find_validation_issues(config: Config) -> list[ValidationIssue]:
    """Return all errors and warnings in `config`, including errors that are already stored."""
    issues = [issue for _, issue in _find_errors(config)]
    if config.settings.fallback:
        issues += [
            ValidationIssue(
                each.name, "target", "It has no target, so its callers go to the fallback."
            )
            for each in config.destinations.values()
            if each.outcome == "transfer" and not each.target
        ]
    names_by_key: dict[str, str] = {}
    for name in (each.name for each in config.destinations.values()):
        if (first_name := names_by_key.setdefault(compute_name_key(name), name)) != name:
            message = f"It is another spelling of {first_name!r}. Merge them, or rename one."
            issues.append(ValidationIssue(name, "name", message))
    regions = {None: config.settings.holidays} | {
        each.name: each.holidays for each in config.destinations.values()
    }
    return issues + [
        ValidationIssue(name, "holidays", warning)
        for name, region in regions.items()
        if region and (warning := _find_region_warning(region))
    ]


def _find_region_warning(region: str) -> str | None:
    if "-" in region or not (holidays := get_widespread_holidays(region, date.today().year)):
        return None
    return (
        f"{region} names no region, so the line also closes on holidays that most regions keep, "
        f"such as {holidays[min(holidays)]}. Add your region's code after a hyphen."
    )


def validate_config_change(before: Config, after: Config) -> None:
    """Raise `InvalidInput` if `after` has an error that `before` does not.

    An existing error never blocks an unrelated change.
    """
    if errors := list_new_errors(before, after):
        raise InvalidInput(errors[0])


def list_new_errors(before: Config, after: Config) -> list[str]:
    """Return a message for each error that is in `after` but not in `before`."""
    # Validate `before` as live, so that existing invalid targets do not block setting a fallback.
    existing_errors = {
        (id, issue.field, issue.message) for id, issue in _find_errors(before, is_live=True)
    }
    return [
        f"{issue.field}: {issue.message}"
        + (f" (destination {issue.destination!r})" if issue.destination else "")
        for id, issue in _find_errors(after)
        if (id, issue.field, issue.message) not in existing_errors
    ]


def _find_errors(
    config: Config, is_live: bool = False
) -> Iterator[tuple[str | None, ValidationIssue]]:
    """Yield each error in `config` with its destination's id, which a rename leaves unchanged."""
    settings = config.settings
    is_live = is_live or bool(settings.fallback)
    if settings.fallback and (message := find_target_error(settings.fallback)):
        yield None, ValidationIssue(None, "fallback", message)
    for error in _find_schedule_errors(settings, settings):
        yield None, ValidationIssue(None, *error)
    ids: dict[str | None, str] = {each.name: id for id, each in config.destinations.items()}
    for reference in iter_references(config):
        if not reference.is_link and reference.value not in ids:
            message = f"There is no destination {reference.value!r}."
            issue = ValidationIssue(reference.destination, reference.field, message)
            yield ids.get(reference.destination), issue
    key_counts = Counter(destination.key for destination in config.destinations.values())
    for id, destination in config.destinations.items():
        errors = _find_destination_errors(destination, is_live)
        errors.update(_find_schedule_errors(destination, settings))
        if destination.key and key_counts[destination.key] > 1:
            errors["key"] = f"Another destination has key {destination.key}."
        yield from ((id, ValidationIssue(destination.name, *error)) for error in errors.items())


def _find_schedule_errors(
    owner: RouterSettings | DestinationAttributes, settings: RouterSettings
) -> Iterator[tuple[str, str]]:
    if message := find_hours_error(owner.hours):
        yield "hours", message
    if (owner.hours or owner.holidays) and not (owner.time_zone or settings.time_zone):
        yield "time_zone", "Opening hours and holidays need a time zone, such as Europe/London."


def find_hours_error(hours: str | None) -> str | None:
    """Return an error message if the parseable `hours` have two readings, otherwise None."""
    return " ".join(parse_schedule(hours or "").ambiguities) or None


def _find_destination_errors(destination: Destination, is_live: bool) -> dict[str, str]:
    # Without a fallback, the router takes no phone calls, and a target may be any label.
    find_error = find_target_error if is_live else find_truncation_error
    targets = {"target": destination.target, "overflow": destination.overflow}
    errors = {
        field: message
        for field, target in targets.items()
        if target and (message := find_error(target))
    }
    if destination.outcome == "router" and not destination.next_router:
        errors["next_router"] = "Name the router in which the call goes on."
    if destination.is_message_only and not destination.message:
        errors["message"] = "A call that is not transferred needs a message."
    if destination.alternative == destination.name:
        errors["alternative"] = "A destination cannot be its own alternative."
    return errors
