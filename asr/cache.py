"""The on-disk cache of models and of the graphs compiled from them."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs
from filelock import FileLock

from callrouter.asr.recognizers import RECOGNIZERS

MODEL_NAME_PATTERN = r"\w[\w.-]{0,95}"


class ModelError(Exception):
    """A model cannot be obtained or loaded. The message is written for the operator."""


class ModelUnreachable(ModelError):
    """The model is not cached, and its site cannot be reached."""


def get_cache_directory() -> Path:
    """Return the cache directory, which may not exist yet."""
    directory = os.environ.get("CALLROUTER_CACHE") or platformdirs.user_cache_dir("callrouter")
    return Path(directory).expanduser().absolute()


def hash_files(paths: Iterable[Path]) -> str:
    """Return a SHA-256 of the contents of `paths`, whatever their names, times and order."""
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def get_cached_model(kind: str, name: str, build: Callable[[Path], Path]) -> Path:
    """Return the cache directory of model `name` of recognizer `kind`; `build` fills a miss."""
    return build_cached_directory(
        get_cache_directory() / RECOGNIZERS[kind].cache_subdirectory / name.replace("/", "+"), build
    )


def build_cached_directory(directory: Path, build: Callable[[Path], Path]) -> Path:
    """Return `directory`, creating it atomically under a file lock if it is missing.

    `build` receives a temporary directory and returns the path in it to rename to `directory`.
    """
    if directory.is_dir():
        return directory
    parent_directory = directory.parent
    try:
        parent_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(parent_directory / ".lock"):
            for stale_directory in parent_directory.glob(".partial-*"):
                shutil.rmtree(stale_directory)
            if not directory.is_dir():  # another process may have built it meanwhile
                with tempfile.TemporaryDirectory(
                    prefix=".partial-", dir=parent_directory
                ) as temporary_directory:
                    built_directory = build(Path(temporary_directory))
                    _fsync_files(built_directory)
                    built_directory.rename(directory)
    except OSError as error:
        raise ModelError(
            f"Cannot store {directory.name} in {parent_directory}: {error.strerror or error}. "
            "CALLROUTER_CACHE selects another directory."
        ) from error
    return directory


def _fsync_files(directory: Path) -> None:
    """Sync the files in `directory`, or a power failure could leave them empty after the rename."""
    for path in directory.rglob("*"):
        if path.is_file() and not path.is_symlink():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
