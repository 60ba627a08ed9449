"""Pseudonymization of caller IDs."""

import hmac

# Placeholders that carriers send for a withheld caller ID. They do not identify one caller.
_WITHHELD_CALLER_IDS = ("anonymous", "unknown", "restricted", "unavailable", "blocked", "private")
_WITHHELD_CALLER_NUMBERS = {"266696687", "7378742833", "2562533", "8656696", "86282452253"}


def is_withheld(caller: str) -> bool:
    caller = caller.lower()
    return caller.lstrip("+") in _WITHHELD_CALLER_NUMBERS or any(
        word in caller for word in _WITHHELD_CALLER_IDS
    )


def hash_caller_id(key: bytes, router: str, caller: str | None) -> str | None:
    """Return the HMAC of `caller` under `key`, or None if the ID is empty or withheld.

    `router` is part of the message, so hashes cannot be linked across routers.
    """
    caller = (caller or "").strip().lower()
    if not caller or is_withheld(caller):
        return None
    return hmac.new(key, f"{router}:{caller}".encode(errors="replace"), "sha256").hexdigest()[:24]
