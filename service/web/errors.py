"""Conversion of exceptions to the uniform JSON error response."""

import logging
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from callrouter.service import metrics
from callrouter.service.domain.errors import InvalidInput, ServiceError, Unavailable
from callrouter.service.store.connection import REDIS_ERRORS, REDIS_OUT_OF_MEMORY_ERROR

log = logging.getLogger(__name__)


class ErrorDetail(BaseModel):
    code: str = Field(examples=["not_found"])
    message: str = Field(examples=["There is no destination 'billing'."])


class ErrorResponse(BaseModel):
    error: ErrorDetail


def build_error_response(error: Exception) -> JSONResponse:
    """Return the JSON response for `error`, and count it in the metrics."""
    headers = {}
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
        code = HTTPStatus(status).phrase.lower().replace(" ", "_")
        headers = dict(error.headers or {})
    else:
        service_error = to_service_error(error)
        status, code, message = service_error.status, service_error.code, str(service_error)
    if status == 503:
        headers["Retry-After"] = "1"
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    metrics.ERRORS.labels(code).inc()
    return JSONResponse({"error": {"code": code, "message": message}}, status, headers)


def to_service_error(error: Exception) -> ServiceError:
    """Return the `ServiceError` for `error`. Unexpected exceptions get a generic message."""
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, RequestValidationError | ValidationError):
        messages = [f"{'.'.join(map(str, p['loc'])) or 'body'}: {p['msg']}" for p in error.errors()]
        return InvalidInput("; ".join(messages[:5]))
    if isinstance(error, ClientDisconnect):
        return InvalidInput("The connection closed before the body ended.")
    if isinstance(error, REDIS_OUT_OF_MEMORY_ERROR):
        return Unavailable("Redis is out of memory, so nothing was changed.")
    if isinstance(error, REDIS_ERRORS):
        log.warning("Redis failed a request: %s", type(error).__name__)
        return Unavailable("Redis cannot be reached or cannot write. Send the request again.")
    return ServiceError("The service failed. Its log has the cause.")


def register_error_handlers(app: FastAPI) -> None:
    async def handle_error(request: Request, error: Exception) -> JSONResponse:
        return build_error_response(error)

    expected = (
        ServiceError,
        HTTPException,
        RequestValidationError,
        ValidationError,
        ClientDisconnect,
    )
    for error_type in (*expected, *REDIS_ERRORS, Exception):
        app.add_exception_handler(error_type, handle_error)
