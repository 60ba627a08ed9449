"""The route for a router's statistics."""

from typing import Annotated

from fastapi import Depends, Query

from callrouter.service.actions.overview import OverviewResponse, compute_overview
from callrouter.service.api.sessions import get_flushed_store
from callrouter.service.web.routing import RouterDependency, create_authenticated_routes

routes = create_authenticated_routes("operator", "Routers")


@routes.get("/overview", dependencies=[Depends(get_flushed_store)])
async def get_overview(
    replica: RouterDependency,
    days: Annotated[int, Query(ge=1, le=366, description="UTC days, today included.")] = 30,
) -> OverviewResponse:
    """Return sessions, accuracy, volume, latency and confusions, each with what it covers."""
    return await compute_overview(replica, days)
