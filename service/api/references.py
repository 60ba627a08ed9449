"""Routes that list what refers to a router or a destination, and approve links."""

from fastapi import Request

from callrouter.service.actions import references
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.web.routing import (
    DestinationName,
    RouterDependency,
    ServiceDependency,
    create_authenticated_routes,
)

routes = create_authenticated_routes("operator", "Routers")


class ReferrerListResponse(ApiResponse):
    referrers: list[references.Referrer]


@routes.get("/referrers")
async def list_router_referrers(
    request: Request, service: ServiceDependency, replica: RouterDependency
) -> ReferrerListResponse:
    """List the links from other routers, which deleting this router would break."""
    is_key_limited = request.state.grant.router is not None
    referrers = await references.list_router_referrers(
        service.routers, replica.name, is_key_limited
    )
    return ReferrerListResponse(referrers=referrers)


@routes.get("/destinations/{name}/referrers")
async def list_destination_referrers(
    replica: RouterDependency, name: DestinationName
) -> ReferrerListResponse:
    """List the settings, destinations and checks that deleting this destination would affect."""
    return ReferrerListResponse(
        referrers=await references.list_destination_referrers(replica, name)
    )


@routes.put("/links/{next_router}", status_code=204)
async def approve_link(request: Request, replica: RouterDependency, next_router: str) -> None:
    """Approve a stored link to another router. The key needs authority over both."""
    request.state.grant.require_access("operator", next_router)
    await references.approve_link(replica, next_router)
