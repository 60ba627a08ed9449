"""References to destinations and routers, and the authority that a link between routers needs."""

from collections.abc import Iterator
from dataclasses import dataclass

from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import Forbidden
from callrouter.service.domain.history import CURRENT_AUTHOR


@dataclass(frozen=True)
class Reference:
    """A field whose value names a destination or, if `field` is `next_router`, a router."""

    destination: str | None
    """The destination that has the field. None for a setting or a check."""
    field: str
    value: str
    consequence: str
    """What happens without the destination or router `value`."""

    @property
    def is_link(self) -> bool:
        return self.field == "next_router"


def iter_references(config: Config) -> Iterator[Reference]:
    """Yield every reference in `config`. Validation, warnings and delete dialogs all use these."""
    if name := config.settings.after_hours:
        yield Reference(None, "after_hours", name, "Callers get the fallback after hours.")
    for each in config.destinations.values():
        if each.alternative:
            consequence = f"{each.name} has no alternative while it is closed or paused."
            yield Reference(each.name, "alternative", each.alternative, consequence)
        if each.outcome == "router" and each.next_router:
            consequence = f"Callers who want {each.name} go to the fallback."
            yield Reference(each.name, "next_router", each.next_router, consequence)
    for test in config.regression_tests.values():
        if name := config.get_destination_name(test.destination):
            yield Reference(None, "checks", name, f"The check {test.text!r} fails.")


def authorize_links(router: str, before: Config, after: Config) -> set[str]:
    """Return the other routers that `router`'s config `after` links to anew since `before`.

    A link lets callers, and so `router`'s keys, train the other router and see its targets. Raise
    `Forbidden` if there is a new one and the current request's key is limited to one router.
    """
    names = {name for _, name, _ in _list_links(after) - _list_links(before)} - {router}
    if names and (author := CURRENT_AUTHOR.get()) and author.router:
        raise Forbidden(
            f"next_router: a link to router {min(names)!r} needs a key for both routers, and this "
            f"key is limited to {author.router!r}."
        )
    return names


def _list_links(config: Config) -> set[tuple[str, str, str]]:
    """Return (destination id, router, state) for each link: "named", and "active" if in use."""
    return {
        (id, each.next_router, state)
        for id, each in config.destinations.items()
        if each.next_router
        for state in (("named", "active") if each.outcome == "router" else ("named",))
    }
