"""API key authentication. Keys are configured at startup, or stored in Redis as digests."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Iterable

from pydantic import BaseModel

from callrouter.service.domain.data_directory import Role, generate_secret
from callrouter.service.domain.errors import Forbidden, NotFound, Unauthorized
from callrouter.service.store.store import Store

_ROLE_DESCRIPTIONS = {
    "ivr": "The IVR key places calls and choices.",
    "reader": "This key is read-only.",
}


class Grant(BaseModel):
    role: Role
    router: str | None = None
    """The only router that the key may access. None for all routers."""

    @property
    def name(self) -> str:
        """The author name that history entries show for this key."""
        return f"{self.role} key"

    def require_access(self, role: Role, router: str | None) -> None:
        """Raise `Forbidden` unless this grant has `role` on `router`.

        Only the operator role includes the other roles.
        """
        if self.role not in (role, "operator"):
            raise Forbidden(f"This needs the operator key. {_ROLE_DESCRIPTIONS[self.role]}")
        if self.router not in (None, router):
            raise Forbidden(f"This key is limited to router {self.router!r}.")


class StoredKey(Grant):
    id: str
    digest: str
    label: str = ""
    created: float
    expires: float | None = None

    @property
    def name(self) -> str:
        return self.label or f"{self.role} key {self.id}"


def _compute_digest(secret: str) -> str:
    """Return the SHA-256 of `secret`. Keys are long and random, so a fast hash suffices."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Keyring:
    def __init__(self, store: Store, ivr: Iterable[str], operator: Iterable[str]) -> None:
        self._store = store
        # The last match wins, so a key configured for both roles gets the less privileged one.
        self._configured_keys = [(_compute_digest(key), Grant(role="operator")) for key in operator]
        self._configured_keys += [(_compute_digest(key), Grant(role="ivr")) for key in ivr]
        self._stored_keys: list[StoredKey] = []

    def authenticate_key(self, secret: str | None) -> Grant:
        """Return the grant of key `secret`. Raise `Unauthorized` if it is missing or unknown."""
        if not secret:
            raise Unauthorized("Send a key as 'Authorization: Bearer KEY'.")
        digest = _compute_digest(secret)
        known = self._configured_keys + [(key.digest, key) for key in self._get_unexpired_keys()]
        matches = [grant for other, grant in known if hmac.compare_digest(digest, other)]
        if not matches:
            raise Unauthorized("This key is not known. It may have been revoked.")
        return matches[-1]

    async def refresh_keys(self) -> list[StoredKey]:
        """Reload the stored keys from Redis, and return the unexpired ones."""
        stored = await self._store.list_api_keys()
        self._stored_keys = sorted(
            map(StoredKey.model_validate_json, stored), key=lambda k: k.created
        )
        return self._get_unexpired_keys()

    async def create_key(self, grant: Grant, label: str) -> tuple[StoredKey, str]:
        """Store a new key with `grant` and `label`. Return it and its plaintext secret."""
        secret = generate_secret()
        key = StoredKey(
            id=secrets.token_hex(6),
            digest=_compute_digest(secret),
            role=grant.role,
            router=grant.router,
            label=label,
            created=time.time(),
        )
        await self._save_key(key)
        return key, secret

    async def rotate_key(self, id: str, grace_seconds: float) -> tuple[StoredKey, str]:
        """Return a new key with the permissions of key `id`, and its secret.

        The old key stays valid for `grace_seconds`, so that no call fails during the rotation.
        """
        old = next((key for key in await self.refresh_keys() if key.id == id), None)
        if old is None:
            raise NotFound(f"There is no key {id!r}.")
        new = await self.create_key(old, old.label)
        expires = min(time.time() + grace_seconds, old.expires or float("inf"))
        await self._save_key(old.model_copy(update={"expires": expires}))
        return new

    async def revoke_key(self, id: str) -> None:
        """Delete key `id`. Raise `NotFound` if it does not exist."""
        if not await self._store.delete_api_keys(id):
            raise NotFound(f"There is no key {id!r}.")
        await self.refresh_keys()

    async def revoke_router_keys(self, router: str) -> None:
        """Delete the keys scoped to `router`, so that none can access a later one of that name."""
        if ids := [key.id for key in await self.refresh_keys() if key.router == router]:
            await self._store.delete_api_keys(*ids)
            await self.refresh_keys()

    async def _save_key(self, key: StoredKey) -> None:
        await self._store.save_api_key(key.id, key.model_dump_json())
        await self.refresh_keys()

    def _get_unexpired_keys(self) -> list[StoredKey]:
        now = time.time()
        return [key for key in self._stored_keys if key.expires is None or key.expires > now]
