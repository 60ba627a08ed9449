"""Routes that read and write a router's configuration as YAML, and publish its JSON Schema."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from callrouter.service.actions import editing
from callrouter.service.actions.configuration import (
    ApplyOptions,
    ConfigChangeResponse,
    apply_document,
    export_document,
)
from callrouter.service.api.routers import ForgetExpired
from callrouter.service.domain.config_document import (
    ConfigDocument,
    build_json_schema,
    format_yaml,
)
from callrouter.service.domain.errors import NotFound, ServiceError
from callrouter.service.domain.previews import format_etag
from callrouter.service.importers import ImportOptions
from callrouter.service.importers.storage import read_text, wrap_bytes
from callrouter.service.importers.yaml_reader import parse_yaml_model
from callrouter.service.web.routing import (
    IfMatchHeader,
    RouterDependency,
    ServiceDependency,
    create_authenticated_routes,
)

routes = create_authenticated_routes("operator", "Routers")
public_routes = APIRouter(tags=["Routers"])

YAML_MEDIA_TYPE = "application/yaml"
_YAML_BODY_SCHEMA = {"content": {YAML_MEDIA_TYPE: {"schema": {"type": "object"}}}}


@public_routes.get("/config.schema.json")
async def get_config_schema() -> dict[str, Any]:
    """Return the JSON Schema of a router's YAML. It needs no key, so that an editor can load it."""
    return build_json_schema()


@routes.get("/config", response_class=Response, responses={200: _YAML_BODY_SCHEMA})
async def get_config(replica: RouterDependency) -> Response:
    """Export all that operators wrote as YAML, with an `ETag`."""
    document = await export_document(replica.store)
    text, etag = await asyncio.to_thread(lambda: (format_yaml(document), format_etag(document)))
    return Response(text, headers={"ETag": etag}, media_type=f"{YAML_MEDIA_TYPE}; charset=utf-8")


@routes.put("/config", openapi_extra={"requestBody": _YAML_BODY_SCHEMA})
async def put_config(
    request: Request,
    response: Response,
    service: ServiceDependency,
    router: str,
    preview: Annotated[bool, Query(description="Only list changes and run checks.")] = False,
    offset: Annotated[int, Query(ge=0, description="Index of the first change to list.")] = 0,
    forget_expired: ForgetExpired = False,
    if_match: IfMatchHeader = None,
) -> ConfigChangeResponse:
    """Make the router match the YAML, as one history entry. A missing router is created."""
    text = read_text(wrap_bytes("The YAML", await request.body()), ImportOptions())
    document = await asyncio.to_thread(parse_yaml_model, "The YAML", text, ConfigDocument)
    routers, is_new = service.routers, False
    try:
        replica = await routers.get_instance(router)
    except NotFound:
        if preview or if_match:
            raise
        fields = {"language", "encoder", "algorithm"} & document.settings.model_fields_set
        replica = await editing.put_router(
            routers, router, document.settings.model_dump(include=fields)
        )
        is_new = True
    options = ApplyOptions(preview, if_match, forget_expired, offset)
    try:
        result = await apply_document(routers, replica, document, options)
    except ServiceError:
        if is_new and not replica.config.destinations:
            await editing.delete_router(routers, replica)
        raise
    response.headers["ETag"] = result.etag
    return result
