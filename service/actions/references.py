"""Checks references across routers: warnings, the effects of a deletion, and link approval."""

from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import NotFound
from callrouter.service.domain.references import Reference, iter_references
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.domain.validation import ValidationIssue, find_validation_issues
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.replica.registry import RouterRegistry
from callrouter.service.store.router import Snapshot
from callrouter.service.store.transaction import Transaction


class Referrer(ApiResponse):
    router: str | None
    """The router that has the reference. Null if the key has no access to it."""
    destination: str | None
    """Null for a setting or a check."""
    field: str
    consequence: str
    """What a deletion would cause."""


def find_router_warnings(routers: RouterRegistry, replica: RouterInstance) -> list[ValidationIssue]:
    """Return the issues in the config of `replica`, and its broken or unapproved links."""
    unapproved_links = list_unapproved_links(replica)
    return find_config_warnings(routers, replica.config) + [
        ValidationIssue(
            link.destination,
            link.field,
            f"The link to router {link.value!r} is older than the rule that a link needs a key "
            "for both routers. Approve it or remove it.",
        )
        for link in unapproved_links
        if link.value in routers
    ]


def find_config_warnings(routers: RouterRegistry, config: Config) -> list[ValidationIssue]:
    """Return the issues in `config`, including links to names that are not in `routers`."""
    return find_validation_issues(config) + [
        ValidationIssue(
            link.destination, link.field, f"There is no router {link.value!r}. {link.consequence}"
        )
        for link in iter_references(config)
        if link.is_link and link.value not in routers
    ]


def list_unapproved_links(replica: RouterInstance) -> list[Reference]:
    """Return the links of `replica` that no key for all routers is known to have made."""
    approved_names = replica.meta.approved_links | {replica.name}
    links = (each for each in iter_references(replica.config) if each.is_link)
    return [link for link in links if link.value not in approved_names]


async def approve_link(replica: RouterInstance, next_router: str) -> None:
    """Mark the links from `replica` to `next_router` as approved, or raise `NotFound`."""

    async def plan(snapshot: Snapshot) -> tuple[Transaction, None]:
        if all(each.next_router != next_router for each in snapshot.config.destinations.values()):
            raise NotFound(f"There is no link to router {next_router!r}.")
        transaction = snapshot.begin_transaction()
        transaction.approve_links({next_router})
        return transaction, None

    await replica.store.run_transaction(plan)
    await replica.sync_journal()


async def list_destination_referrers(replica: RouterInstance, name: str) -> list[Referrer]:
    """Return the references to destination `name` of `replica`, or raise `NotFound`."""
    config = await replica.store.get_config()
    config.get_destination_id(name)
    return [
        _build_referrer(replica.name, each)
        for each in iter_references(config)
        if not each.is_link and each.value == name
    ]


async def list_router_referrers(
    routers: RouterRegistry, name: str, is_key_limited: bool
) -> list[Referrer]:
    """Return the links to router `name` from other routers, anonymous if `is_key_limited`."""
    anonymous = Referrer(
        router=None,
        destination=None,
        field="next_router",
        consequence="Callers from another router go to its fallback.",
    )
    return [
        anonymous if is_key_limited else _build_referrer(replica.name, each)
        for replica in await routers.load_all()
        if replica.name != name
        for each in iter_references(await replica.store.get_config())
        if each.is_link and each.value == name
    ]


def _build_referrer(router: str, reference: Reference) -> Referrer:
    return Referrer(
        router=router,
        destination=reference.destination,
        field=reference.field,
        consequence=reference.consequence,
    )
