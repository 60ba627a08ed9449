"""Routes that create, read, update and delete routers."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Body, Query, Request
from pydantic import BaseModel, ConfigDict, model_validator

from callrouter.service.actions import editing
from callrouter.service.actions.references import find_router_warnings, list_unapproved_links
from callrouter.service.domain.dialogue_settings import drop_echoed_locale
from callrouter.service.domain.opening_times import OpeningTimes, describe_schedule
from callrouter.service.domain.responses import ApiResponse, to_datetime
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.domain.validation import ValidationIssue
from callrouter.service.pipeline.capability_warnings import get_capability_warnings
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.replica.registry import RouterRegistry
from callrouter.service.web.routing import (
    RouterDependency,
    ServiceDependency,
    create_authenticated_routes,
)

routes = create_authenticated_routes("operator", "Routers")
collection_routes = create_authenticated_routes(None, "Routers", prefix="/v1/routers")

ForgetExpired = Annotated[
    bool,
    Query(description="Allows an algorithm or encoder that cannot use what expired calls taught."),
]


class DeclineAlertResponse(ApiResponse):
    destination: str
    share: float
    """The fraction of its recent callers who declined it."""


class RouterStatus(ApiResponse):
    name: str
    trials: int
    """The number of examples and choices recorded."""
    pending: bool
    """True while a background rebuild is due or running."""
    destinations: int
    undo_reaches: datetime | None
    """Calls or entries up to this time have expired and cannot be undone. Null if none has."""
    recognizer: str | None
    """The first-pass speech recognizer. Null while none is ready."""
    missing: list[str]
    """Capabilities that the service lacks for the router's language."""
    unpronounceable: list[str]
    """The operator's words that the recognizer has no pronunciation for."""
    turned_away: list[DeclineAlertResponse]
    """Destinations that callers have lately declined far more often than they used to."""
    open: bool
    """Whether the line is within its hours now."""
    schedule: OpeningTimes | None
    """`hours` and `holidays` as they were understood. Null if the line is always open."""
    unapproved_links: list[str]
    """Linked routers for which no key with authority over both is known to have made the link."""
    failing_checks: int
    """As of their latest run, which follows each change."""
    warnings: list[ValidationIssue]
    """What would go wrong on a live line, such as a target that cannot be dialled."""


class RouterResponse(RouterSettings, RouterStatus):
    model_config = ConfigDict(json_schema_extra=None)


class SettingsRequest(RouterSettings):
    """Omitted settings are unchanged."""

    @model_validator(mode="before")
    @classmethod
    def _drop_status_fields(cls, fields: Any) -> Any:
        return _extract_settings(fields) if isinstance(fields, dict) else fields


def _extract_settings(fields: dict[str, Any]) -> dict[str, Any]:
    """Return `fields` without status fields, so that a GET response is a valid request body."""
    if isinstance(dialogue := fields.get("dialogue"), dict):
        fields = fields | {"dialogue": drop_echoed_locale(dialogue)}
    return {key: value for key, value in fields.items() if key not in RouterStatus.model_fields}


class RouterListResponse(ApiResponse):
    routers: list[RouterResponse]


def get_explicit_fields(model: BaseModel) -> dict[str, object]:
    """Return the fields that were explicitly set on `model`, by name."""
    return {name: getattr(model, name) for name in model.model_fields_set}


def build_router_response(routers: RouterRegistry, replica: RouterInstance) -> RouterResponse:
    """Return the settings and status of `replica` as an API response."""
    meta, settings = replica.meta, replica.config.settings
    undo_cutoff = max(meta.compacted_until or 0, meta.history_trimmed_at or 0)
    localized_dialogue = settings.dialogue.localize_prompts(settings.language)
    return RouterResponse(
        **dict(settings.model_copy(update={"dialogue": localized_dialogue})),
        name=replica.name,
        trials=meta.trial_count,
        pending=replica.has_pending_work,
        destinations=len(replica.config.destinations),
        undo_reaches=to_datetime(undo_cutoff) if undo_cutoff else None,
        recognizer=replica.model_registry.get_recognizer_name(replica.config.settings.language),
        missing=get_capability_warnings(replica.config.settings, replica.model_registry),
        unpronounceable=replica.pipeline.unpronounceable_words,
        open=replica.config.is_router_open(datetime.now(UTC)),
        failing_checks=len(replica.monitor.failing_checks),
        warnings=find_router_warnings(routers, replica),
        schedule=describe_schedule(replica.config.get_schedule(), datetime.now(UTC)),
        unapproved_links=sorted({link.value for link in list_unapproved_links(replica)}),
        turned_away=[
            DeclineAlertResponse(destination=n, share=s)
            for n, s in replica.monitor.decline_alerts.items()
        ],
    )


@collection_routes.get("")
async def list_routers(request: Request, service: ServiceDependency) -> RouterListResponse:
    grant = request.state.grant
    grant.require_access("reader", grant.router)
    replicas = await service.routers.load_all()
    return RouterListResponse(
        routers=[
            build_router_response(service.routers, r)
            for r in replicas
            if grant.router in (None, r.name)
        ]
    )


@routes.put("")
async def put_router(
    service: ServiceDependency,
    router: str,
    settings: Annotated[SettingsRequest | None, Body()] = None,
    forget_expired: ForgetExpired = False,
) -> RouterResponse:
    """Create a router, or change some of its settings."""
    fields = get_explicit_fields(settings) if settings else {}
    return build_router_response(
        service.routers, await editing.put_router(service.routers, router, fields, forget_expired)
    )


@routes.patch("")
async def patch_router(
    service: ServiceDependency,
    replica: RouterDependency,
    patch: Annotated[dict[str, Any], Body(examples=[{"dialogue": {"greeting": "Hello."}}])],
    forget_expired: ForgetExpired = False,
) -> RouterResponse:
    """Update only the given fields, including nested ones. A null restores the default."""
    await editing.patch_router(replica, _extract_settings(patch), forget_expired)
    return build_router_response(service.routers, replica)


@routes.get("")
async def get_router(service: ServiceDependency, replica: RouterDependency) -> RouterResponse:
    await replica.sync_journal()
    return build_router_response(service.routers, replica)


@routes.delete("", status_code=204)
async def delete_router(
    service: ServiceDependency,
    replica: RouterDependency,
    keep_keys: Annotated[bool, Query(description="Keep its keys for a later router.")] = False,
) -> None:
    """Delete a router and all that it holds, and revoke the keys that are limited to it."""
    if not keep_keys:
        await service.keyring.revoke_router_keys(replica.name)
    await editing.delete_router(service.routers, replica)
