"""Route groups that authenticate a request before parsing it, and their dependencies."""

import base64
import binascii
import re
from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import parse_qsl, unquote

from fastapi import APIRouter, Depends, Header, Path, Request, Response
from fastapi.routing import APIRoute
from pydantic import BeforeValidator
from pydantic_core import from_json
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection

from callrouter.service.actions.keyring import Grant
from callrouter.service.domain import limits
from callrouter.service.domain.data_directory import Role
from callrouter.service.domain.errors import Forbidden, InvalidInput, TooLarge, Unavailable
from callrouter.service.domain.history import CURRENT_AUTHOR, Author
from callrouter.service.domain.names import Name
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.web.context import Service
from callrouter.service.web.errors import ErrorResponse
from callrouter.service.web.forms import is_multipart, read_form
from callrouter.service.web.query import list_query_names, validate_query_names

ROUTER_PATH = "/v1/routers/{router}"


async def get_service(connection: HTTPConnection) -> Service:
    service: Service = connection.app.state.service
    return service


async def get_router_instance(
    connection: HTTPConnection, router: Annotated[str, Path(examples=["bank"])]
) -> RouterInstance:
    return await (await get_service(connection)).routers.get_instance(router)


ServiceDependency = Annotated[Service, Depends(get_service)]
RouterDependency = Annotated[RouterInstance, Depends(get_router_instance)]
IfMatchHeader = Annotated[str | None, Header(description="A stale `etag` gets 412.")]
DestinationName = Annotated[Name, BeforeValidator(unquote), Path(examples=["lost_card"])]


async def authenticate_request(connection: HTTPConnection, field_key: str | None = None) -> Grant:
    """Return the grant for the API key in `connection`, or for `field_key`.

    Platforms that cannot set headers may send the IVR key as a Basic password, or as `key` in the
    query or a form. Intermediaries may log those, so other roles require a Bearer token.
    """
    keyring = (await get_service(connection)).keyring
    scheme, _, credentials = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return keyring.authenticate_key(credentials.strip())
    secret = connection.query_params.get("key") or field_key
    if scheme.lower() == "basic":
        try:
            user, _, password = base64.b64decode(credentials).decode().partition(":")
            secret = password or user
        except (binascii.Error, ValueError):
            secret = None
    if not secret and isinstance(connection, Request):
        form = await (read_form if is_multipart(connection) else read_urlencoded_form)(connection)
        secret = str(form.get("key") or "")
    grant = keyring.authenticate_key(secret)
    if grant.role != "ivr":
        raise Forbidden(
            "An operator's or a read-only key is accepted only as 'Authorization: Bearer KEY'."
        )
    return grant


async def authorize_request(
    connection: HTTPConnection, role: Role, field_key: str | None = None
) -> Grant:
    """Return the grant for `connection`, or raise if it lacks `role` on the requested router."""
    grant = await authenticate_request(connection, field_key)
    grant.require_access(role, connection.path_params.get("router"))
    return grant


async def read_urlencoded_form(request: Request) -> dict[str, str]:
    """Return the URL-encoded form fields of `request`.

    The result is empty for audio or JSON that curl labels as a form by default.
    """
    if "x-www-form-urlencoded" not in request.headers.get("content-type", ""):
        return {}
    body = await request.body()
    is_form = len(body) <= limits.MAX_JSON_BYTES and re.fullmatch(rb"\w+=[ -~]*", body)
    return dict(parse_qsl(body.decode())) if is_form else {}


def parse_json(data: bytes) -> Any:
    if len(data) > limits.MAX_JSON_BYTES:
        raise TooLarge(f"The JSON is larger than {limits.MAX_JSON_BYTES // 2**20} MiB.")
    try:
        return from_json(data, allow_inf_nan=False)
    except ValueError as error:
        raise InvalidInput(f"The body is not valid JSON: {error}.") from None


def create_authenticated_routes(
    role: Role | None,
    tag: str,
    prefix: str = ROUTER_PATH,
    needs_redis: bool = True,
    readable: bool = True,
) -> APIRouter:
    """Return an `APIRouter` whose routes require a key with `role`, or any key if it is None.

    If `readable`, a read-only key may GET operator routes. If `needs_redis`, requests fail while
    Redis is unavailable.
    """

    class KeyedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle_request = super().get_route_handler()
            query_names = list_query_names(self)

            async def handle_authenticated_request(request: Request) -> Response:
                try:
                    is_read = readable and role == "operator" and request.method == "GET"
                    required_role = "reader" if is_read else role
                    grant = await (
                        authorize_request(request, required_role)
                        if required_role
                        else authenticate_request(request)
                    )
                    request.state.grant = grant
                    validate_query_names(request, query_names)
                    author = Author(grant.name, grant.role == "operator", grant.router)
                    CURRENT_AUTHOR.set(author)
                    if needs_redis and not (await get_service(request)).store.is_online:
                        raise Unavailable("Redis cannot be reached, so nothing was changed.")
                    if self.body_field and (body := await request.body()):
                        parse_json(body)
                        _set_json_content_type(request)
                    response = await handle_request(request)
                    if author.last_entry_id:
                        response.headers["History-Entry"] = author.last_entry_id
                    return response
                finally:
                    await request.close()

            return handle_authenticated_request

    error = {"model": ErrorResponse, "description": "An error that names its cause"}
    return APIRouter(
        prefix=prefix, tags=[tag], route_class=KeyedRoute, responses={"4XX": error, "5XX": error}
    )


def _set_json_content_type(request: Request) -> None:
    """Override the content type of `request`: `curl -d` and Asterisk label JSON as a form."""
    headers = MutableHeaders(scope=request.scope)
    headers["content-type"] = "application/json"
    request._headers = headers
