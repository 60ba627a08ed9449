"""Liveness, readiness and service information routes."""

from importlib.metadata import version

from fastapi import APIRouter, Request, Response

from callrouter.service.domain.data_directory import Role
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.web.routing import ServiceDependency, create_authenticated_routes

public_routes = APIRouter(tags=["Status"])
routes = create_authenticated_routes(None, "Status", prefix="/v1", needs_redis=False)


class HealthResponse(ApiResponse):
    status: str = "ok"


class ReadinessResponse(HealthResponse):
    recording: bool
    """False while Redis is unavailable, full or read-only."""


class ServiceInfoResponse(ApiResponse):
    version: str
    recognizer: str
    language: str
    encoder: str
    workers: int
    role: Role
    """The role of the request's key."""
    router: str | None
    """The only router that this key may access."""


@public_routes.get("/healthz")
async def get_health() -> HealthResponse:
    return HealthResponse()


@public_routes.get("/readyz", responses={503: {"model": ReadinessResponse}})
async def get_readiness(service: ServiceDependency, response: Response) -> ReadinessResponse:
    """Succeeds once the recognizers are warmed up and the routers are loaded, until shutdown.

    A replica stays ready without Redis. It still routes, and a load balancer that removed every
    replica would turn the outage into dropped calls.
    """
    recording = service.store.is_writable
    if service.stream_limiter.draining.is_set():
        response.status_code = 503
        return ReadinessResponse(status="draining", recording=recording)
    return ReadinessResponse(status="ok" if recording else "degraded", recording=recording)


@routes.get("/service")
async def get_service_info(request: Request, service: ServiceDependency) -> ServiceInfoResponse:
    fingerprint, grant = service.fingerprint, request.state.grant
    return ServiceInfoResponse(
        version=version("callrouter"),
        recognizer=fingerprint.recognizer,
        language=fingerprint.language,
        encoder=fingerprint.encoder,
        workers=service.options.workers,
        role=grant.role,
        router=grant.router,
    )
