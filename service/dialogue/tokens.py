"""Authenticated state tokens: the form in which a platform holds a dialogue's state."""

import base64
import hmac

from callrouter.service.dialogue.state import DialogueState
from callrouter.service.domain.errors import InvalidInput

MAC_BYTES = 16


def derive_token_key(service_key: bytes, entry_router: str) -> bytes:
    """Return the key for the tokens of calls to `entry_router`, which no other router accepts.

    Every replica reads `service_key` at startup, so verification does not need Redis.
    """
    return hmac.digest(service_key, f"dialogue state\0{entry_router}".encode(), "sha256")


def encode_token(state: DialogueState, key: bytes) -> str:
    """Return `state` and its MAC as unpadded base64url, safe in a URL, a dialplan or a shell."""
    payload = state.model_dump_json(exclude_defaults=True).encode()
    return base64.urlsafe_b64encode(payload + _compute_mac(payload, key)).decode().rstrip("=")


def decode_token(token: str, key: bytes) -> DialogueState:
    """Return the state in `token`. Raise `InvalidInput` unless it was encoded with `key`."""
    try:
        data = base64.urlsafe_b64decode(token + "==")
        payload, mac = data[:-MAC_BYTES], data[-MAC_BYTES:]
        if hmac.compare_digest(mac, _compute_mac(payload, key)):
            return DialogueState.model_validate_json(payload)
    except ValueError:
        pass
    raise InvalidInput("`state` must be sent back unchanged, to the router that issued it.")


def _compute_mac(payload: bytes, key: bytes) -> bytes:
    return hmac.digest(key, payload, "sha256")[:MAC_BYTES]
