"""FastAPI application factory."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline

from callrouter.service.api import (
    archives,
    calls,
    configuration,
    destinations,
    directory,
    evaluation,
    history,
    imports,
    keys,
    metrics,
    overview,
    pronunciations,
    references,
    review,
    routers,
    sessions,
    status,
    transcripts,
)
from callrouter.service.console.routes import routes as console
from callrouter.service.telephony.routes import routes as telephony_routes
from callrouter.service.web.context import Service
from callrouter.service.web.errors import register_error_handlers
from callrouter.service.web.middleware import BodyLimitMiddleware, EscapedSlashMiddleware


def create_app(service: Service) -> FastAPI:
    # Swagger UI is self-hosted: a third-party script could read the operator key.
    app: FastAPI = FastAPIOffline(
        title="callrouter",
        version=version("callrouter"),
        summary="Recognizes a caller's request, offers destinations, and learns from the choice.",
        redoc_url=None,
        static_url="/docs-assets",
        redirect_slashes=False,
        generate_unique_id_function=_build_operation_id,
    )
    app.state.service = service
    for routes in (
        calls.call_routes,
        calls.feedback_routes,
        calls.routes,
        routers.collection_routes,
        routers.routes,
        destinations.routes,
        configuration.routes,
        configuration.public_routes,
        directory.routes,
        references.routes,
        history.routes,
        archives.routes,
        transcripts.routes,
        imports.routes,
        review.routes,
        sessions.routes,
        overview.routes,
        pronunciations.routes,
        keys.routes,
        evaluation.routes,
        metrics.routes,
        status.routes,
        status.public_routes,
        telephony_routes,
        console,
    ):
        app.include_router(routes)
    register_error_handlers(app)
    app.add_middleware(BodyLimitMiddleware)
    app.add_middleware(EscapedSlashMiddleware)
    _add_security_scheme(app)
    return app


def _build_operation_id(route: APIRoute) -> str:
    """Return the handler's name, which becomes the method name in a generated client."""
    return route.name


def _add_security_scheme(app: FastAPI) -> None:
    build_schema = app.openapi

    def build_secured_schema() -> dict[str, object]:
        schema = build_schema()
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, operations in schema["paths"].items():
            for operation in operations.values() if path.startswith("/v1/") else ():
                operation["security"] = [{"key": []}]
        return schema

    app.openapi = build_secured_schema  # type: ignore[method-assign]
