"""The data directory: generated API keys, the managed Redis files and the process lock."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from platformdirs import user_data_path

from callrouter.service.domain.errors import Conflict

Role = Literal["ivr", "operator", "reader"]

DEFAULT_DATA_DIRECTORY = user_data_path("callrouter")


def generate_secret() -> str:
    # The prefix prevents a leading "-", which a command line would parse as an option.
    return f"cr_{secrets.token_urlsafe(24)}"


def find_key(data_directory: Path, role: Role = "operator") -> str | None:
    """Return the API key for `role` stored in `data_directory`, or None."""
    path = data_directory / f"{role}.key"
    return path.read_text().strip() if path.is_file() else None


def ensure_key(data_directory: Path, role: Role) -> str:
    """Return the API key for `role` in `data_directory`, generating it on first use."""
    if key := find_key(data_directory, role):
        return key
    key = generate_secret()
    temporary_path = data_directory / f"{role}.key.new"
    with open(temporary_path, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(key + "\n")
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(data_directory / f"{role}.key")
    return key


@contextmanager
def lock_data_directory(data_directory: Path) -> Iterator[None]:
    """Lock `data_directory` exclusively. The OS releases the lock if the process crashes."""
    data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(data_directory / "serve.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise Conflict(f"Another callrouter is already serving from {data_directory}.") from None
    try:
        yield
    finally:
        lock.release()
