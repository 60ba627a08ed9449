"""Routes that create, list, rotate and revoke API keys."""

from datetime import datetime
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, ConfigDict

from callrouter.service.actions.keyring import Grant, StoredKey
from callrouter.service.domain.data_directory import Role
from callrouter.service.domain.names import RouterName, SingleLineText
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.web.routing import ServiceDependency, create_authenticated_routes

routes = create_authenticated_routes("operator", "Keys", prefix="/v1/keys", readable=False)


class ApiKeyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    role: Role
    router: RouterName | None = None
    """The only router that the key may access."""
    label: SingleLineText = ""


class ApiKeyResponse(ApiResponse):
    id: str
    role: Role
    router: str | None
    label: str
    created: datetime
    expires: datetime | None


class NewApiKeyResponse(ApiKeyResponse):
    key: str
    """The secret. It is returned only in this response."""


class ApiKeyListResponse(ApiResponse):
    keys: list[ApiKeyResponse]


def _build_new_key_response(stored: StoredKey, secret: str) -> NewApiKeyResponse:
    return NewApiKeyResponse(**stored.model_dump(), key=secret)


@routes.get("")
async def list_keys(service: ServiceDependency) -> ApiKeyListResponse:
    return ApiKeyListResponse(
        keys=[ApiKeyResponse(**key.model_dump()) for key in await service.keyring.refresh_keys()]
    )


@routes.post("", status_code=201)
async def create_key(service: ServiceDependency, requested: ApiKeyRequest) -> NewApiKeyResponse:
    grant = Grant(role=requested.role, router=requested.router)
    return _build_new_key_response(*await service.keyring.create_key(grant, requested.label))


@routes.post("/{id}/rotate", status_code=201)
async def rotate_key(
    service: ServiceDependency, id: str, grace_seconds: Annotated[int, Query(ge=0, le=10**7)] = 3600
) -> NewApiKeyResponse:
    """Create a key with the same permissions. The old one stays valid for `grace_seconds`."""
    return _build_new_key_response(*await service.keyring.rotate_key(id, grace_seconds))


@routes.delete("/{id}", status_code=204)
async def revoke_key(service: ServiceDependency, id: str) -> None:
    await service.keyring.revoke_key(id)
