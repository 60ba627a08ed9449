"""Short-lived, encrypted storage of the numbers and the name that a caller has given.

The ciphertext is in Redis, so any replica can take the next turn. The key is only in the state
token. Neither Redis's files nor a logged URL therefore holds them.
"""

import base64
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import TypeAdapter

from callrouter.service.dialogue.state import DialogueState
from callrouter.service.dialogue.steps import DialogueStep, QuestionStep, TransferStep
from callrouter.service.domain import limits
from callrouter.service.domain.targets import split_target
from callrouter.service.store.session_state import SessionStateStore

QUESTION_TTL_SECONDS = 3 * limits.MAX_AUDIO_SECONDS
"""Covers a prompt, the no-input timeout and the longest answer."""
HANDOVER_TTL_SECONDS = 60
"""Covers the closing prompt, after which the platform may request the step again."""
KEY_BYTES, NONCE_BYTES = 16, 12


@dataclass(frozen=True)
class CallerData:
    numbers: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    """By the turn in which they were given."""
    introduction: str = ""
    name: str = ""


_ADAPTER = TypeAdapter(CallerData)


def generate_vault_key() -> str:
    return secrets.token_hex(KEY_BYTES)


async def save_caller_data(store: SessionStateStore, step: DialogueStep, data: CallerData) -> None:
    """Store `data`, unless it is empty, for as long as `step` can last."""
    if data == CallerData():
        return
    nonce = secrets.token_bytes(NONCE_BYTES)
    ciphertext = _get_cipher(step.state).encrypt(nonce, _ADAPTER.dump_json(data), None)
    value = base64.b64encode(nonce + ciphertext).decode()
    await store.set_value(_get_name(step.state), value, _compute_ttl_seconds(step))


async def load_caller_data(store: SessionStateStore, state: DialogueState) -> CallerData:
    """Return the data of the dialogue in `state`. Empty if it expired or is unreachable."""
    has_data = state.has_numbers or state.has_introduction
    if not (has_data and (value := await store.get_value(_get_name(state)))):
        return CallerData()
    data = base64.b64decode(value)
    plaintext = _get_cipher(state).decrypt(data[:NONCE_BYTES], data[NONCE_BYTES:], None)
    return _ADAPTER.validate_json(plaintext)


def _compute_ttl_seconds(step: DialogueStep) -> int:
    """Return the duration of `step`. A transfer lasts until it can no longer fail."""
    if isinstance(step, QuestionStep):
        return QUESTION_TTL_SECONDS
    if not (isinstance(step, TransferStep) and step.target):
        return HANDOVER_TTL_SECONDS
    is_queued = split_target(step.target)[0] == "queue"
    wait_seconds = step.queue_timeout_seconds if is_queued else step.settings.ring_seconds
    return step.pause_seconds + wait_seconds + HANDOVER_TTL_SECONDS


def _get_cipher(state: DialogueState) -> AESGCM:
    return AESGCM(bytes.fromhex(state.vault_key))


def _get_name(state: DialogueState) -> str:
    return f"caller:{state.id}"
