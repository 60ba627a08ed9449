"""Routes that list, export and erase sessions: whole phone calls."""

import contextlib
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from pydantic import Field

from callrouter.service.actions import sessions, undo
from callrouter.service.actions.sessions import SessionDetails, SessionFilter, SessionSummary
from callrouter.service.domain.errors import NotFound
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.store.router import RouterStore
from callrouter.service.store.sessions import delete_sessions
from callrouter.service.web.csv_export import CSV_RESPONSES, build_csv_response
from callrouter.service.web.routing import (
    RouterDependency,
    ServiceDependency,
    create_authenticated_routes,
)

routes = create_authenticated_routes("operator", "Sessions")


async def get_flushed_store(service: ServiceDependency, replica: RouterDependency) -> RouterStore:
    """Return the router's store, once it holds every turn that this replica has answered."""
    await service.store.session_writer.flush_writes()
    return replica.store


FlushedStore = Annotated[RouterStore, Depends(get_flushed_store)]


class SessionListQuery(SessionFilter):
    offset: int = Field(default=0, ge=0, le=10**9)
    limit: int = Field(default=100, ge=1, le=1000)


class SessionListResponse(ApiResponse):
    sessions: list[SessionSummary]
    total: int


@routes.get("/sessions")
async def list_sessions(
    store: FlushedStore, query: Annotated[SessionListQuery, Query()]
) -> SessionListResponse:
    """List the phone calls that dialled this router, newest first."""
    page = slice(query.offset, query.offset + query.limit)
    summaries, total = await sessions.search_sessions(store, query, page)
    return SessionListResponse(sessions=summaries, total=total)


@routes.get("/sessions.csv", response_class=Response, responses=CSV_RESPONSES)
async def export_sessions(
    store: FlushedStore, filters: Annotated[SessionFilter, Query()]
) -> Response:
    """Export sessions as CSV, newest first, safe to open in a spreadsheet."""
    ids = await sessions.list_session_ids(store, filters)
    summaries = sessions.iter_summaries(store, await store.get_config(), ids, filters)
    rows = (summary.model_dump(mode="json").values() async for summary in summaries)
    return build_csv_response(f"{store.name}-sessions.csv", SessionSummary.model_fields, rows)


@routes.get("/sessions/{session_id}")
async def get_session(store: FlushedStore, session_id: str) -> SessionDetails:
    """Return a session with both sides' turns."""
    return await sessions.load_session_details(store, session_id)


@routes.delete("/sessions/{session_id}", status_code=204)
async def erase_session(
    request: Request, service: ServiceDependency, store: FlushedStore, session_id: str
) -> None:
    """Erase a session and its calls permanently. The key must reach their sub-menus too."""
    session = await sessions.find_session(store, session_id)
    calls = [(each.router or store.name, each.call_id) for each in session.calls]
    for router, _ in calls:
        request.state.grant.require_access("operator", router)
    for router, call_id in calls:
        with contextlib.suppress(NotFound):  # it has expired
            await undo.erase_record(await service.routers.get_instance(router), "call", call_id)
    await delete_sessions(store, [session_id])
