"""Private temporary directories, with cleanup of those left by a crash or power failure."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "callrouter-vocabularies-"


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Delete stale (unlocked) directories, then yield a new locked one."""
    for other in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):
            if any(other.iterdir()):  # an empty one may be about to be locked
                with _lock_directory(other):
                    shutil.rmtree(other)
    with tempfile.TemporaryDirectory(prefix=PREFIX) as name, _lock_directory(Path(name)):
        yield Path(name)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold a flock on `directory`, which marks it as in use, also for systemd-tmpfiles."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
