"""Routes that export, import and restore a router archive."""

from typing import Annotated

from fastapi import Query, Request, Response

from callrouter.service.actions import archive
from callrouter.service.actions.restore import restore_archive
from callrouter.service.api.routers import ForgetExpired, RouterResponse, build_router_response
from callrouter.service.domain.changes import ChangePreview
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.web.routing import (
    IfMatchHeader,
    RouterDependency,
    ServiceDependency,
    create_authenticated_routes,
)

routes = create_authenticated_routes("operator", "History")

_BINARY_BODY_SCHEMA = {
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
}


@routes.get("/archive", response_class=Response, responses={200: _BINARY_BODY_SCHEMA})
async def export_router(replica: RouterDependency) -> Response:
    """Export the whole router as one archive file."""
    data = await archive.export_router(replica)
    disposition = {"Content-Disposition": f'attachment; filename="{replica.name}.callrouter"'}
    return Response(data, headers=disposition, media_type="application/octet-stream")


@routes.put("/archive", status_code=201, openapi_extra={"requestBody": _BINARY_BODY_SCHEMA})
async def import_router(
    request: Request,
    response: Response,
    service: ServiceDependency,
    router: str,
    replace: Annotated[bool, Query(description="Restore it over the router that exists.")] = False,
    preview: Annotated[bool, Query(description="Only list what `replace` would change.")] = False,
    offset: Annotated[int, Query(ge=0, description="Index of the first change to list.")] = 0,
    forget_expired: ForgetExpired = False,
    if_match: IfMatchHeader = None,
) -> RouterResponse | ChangePreview:
    """Create a router from an archive, or restore one. A restore lists its changes."""
    if not replace:
        if preview:
            raise InvalidInput("`preview` goes with `replace`.")
        data = await request.body()
        return build_router_response(
            service.routers,
            await archive.import_router(service.routers, router, data, forget_expired),
        )
    response.status_code = 200
    replica = await service.routers.get_instance(router)
    return await restore_archive(
        replica, await request.body(), preview, forget_expired, offset, if_match
    )
