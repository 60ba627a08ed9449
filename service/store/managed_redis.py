"""The Redis subprocess that `serve` manages when no `--redis` URL is given."""

import asyncio
import contextlib
import logging
import shutil
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import quote

import psutil

from callrouter.asr.models import get_cache_directory
from callrouter.service.domain.errors import ServiceError
from callrouter.service.store.connection import REDIS_ERRORS, cancel_and_wait, create_redis_client

log = logging.getLogger(__name__)

SOCKET_NAME = "redis.sock"
MAX_SOCKET_PATH_BYTES = 100  # the OS limit is 104 or 108
AOF_REWRITE_INTERVAL_SECONDS = 300
FIRST_AOF_REWRITE_DELAY_SECONDS = 10

_SETTINGS = {
    "port": "0",
    "unixsocket": SOCKET_NAME,
    "unixsocketperm": "600",
    "save": "",
    "appendonly": "yes",
    "appendfsync": "always",
    "maxmemory-policy": "noeviction",
    "loglevel": "warning",
}


@contextlib.asynccontextmanager
async def run_managed_redis(directory: Path) -> AsyncIterator[str]:
    """Run a durable Redis in `directory`, which must already be locked, and yield its URL."""
    directory.mkdir(mode=0o700, exist_ok=True)
    directory = directory.resolve()
    with tempfile.TemporaryDirectory() as symlink_directory:
        socket = directory / SOCKET_NAME
        if len(bytes(socket)) > MAX_SOCKET_PATH_BYTES:
            socket = Path(symlink_directory, SOCKET_NAME)
            socket.symlink_to(directory / SOCKET_NAME)
        server = _RedisProcess(await _find_executable(), directory, f"unix://{quote(str(socket))}")
        await asyncio.to_thread(server.stop)  # stop any orphan from a crash
        try:
            await server.start()
            supervisor = asyncio.create_task(server.supervise_process())
            try:
                yield server.url
            finally:
                await cancel_and_wait(supervisor)
        finally:
            await asyncio.to_thread(server.stop)


class _RedisProcess:
    def __init__(self, executable: str, directory: Path, url: str) -> None:
        self.executable = executable
        self.directory = directory
        self.url = url
        self.pid_file = directory / "redis.pid"
        self.log_file = directory / "redis.log"

    async def start(self) -> None:
        settings = [item for name, value in _SETTINGS.items() for item in (f"--{name}", value)]
        with self.log_file.open("w") as output:
            # A new session keeps Ctrl-C from stopping Redis before the service has drained.
            self.process = subprocess.Popen(
                [self.executable, *settings],
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            self.pid_file.write_text(str(self.process.pid))
        except OSError:
            self.process.kill()
            raise
        while not await self._try_command("PING"):
            if self.process.poll() is not None:
                raise ServiceError(
                    f"Redis could not start in {self.directory}: {self._read_exit_reason()}"
                )
            await asyncio.sleep(0.02)

    async def supervise_process(self) -> None:
        """Restart Redis if it exits, and periodically rewrite the AOF to purge erased data."""
        last_rewrite_at = (
            time.monotonic() - AOF_REWRITE_INTERVAL_SECONDS + FIRST_AOF_REWRITE_DELAY_SECONDS
        )
        while True:
            await asyncio.sleep(0.2)
            if self.process.poll() is not None:
                log.error("Redis stopped, and is being started again: %s", self._read_exit_reason())
                try:
                    await self.start()
                except (ServiceError, OSError) as error:
                    log.error("%s", error)
                    await asyncio.sleep(2)
            elif time.monotonic() - last_rewrite_at > AOF_REWRITE_INTERVAL_SECONDS:
                await self._try_command("BGREWRITEAOF")
                last_rewrite_at = time.monotonic()

    def stop(self) -> None:
        with contextlib.suppress(FileNotFoundError, ValueError, psutil.Error):
            process = psutil.Process(int(self.pid_file.read_text()))
            # After a reboot, the PID may belong to another process.
            if Path(process.cwd()) == self.directory and process.name().endswith("-server"):
                process.terminate()
                while process.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.02)
        self.pid_file.unlink(missing_ok=True)

    async def _try_command(self, name: str) -> bool:
        try:
            async with create_redis_client(self.url) as redis:
                await redis.execute_command(name)
        except REDIS_ERRORS:
            return False
        return True

    def _read_exit_reason(self) -> str:
        if shutil.disk_usage(self.directory).free < 2**20:  # Redis says only "short write"
            return f"the disk that holds {self.directory} is full."
        return " ".join(self.log_file.read_text(errors="replace").splitlines()[-2:])


async def _find_executable() -> str:
    if executable := shutil.which("redis-server") or shutil.which("valkey-server"):
        return executable
    prefix = get_cache_directory() / "redis"
    if not (prefix / "installed").exists():
        await _install_redis(prefix)
    return str(prefix / "bin" / "redis-server")


async def _install_redis(prefix: Path) -> None:
    import rattler

    log.info("No redis-server is on PATH: installing conda-forge's in %s.", prefix)
    try:
        system = rattler.VirtualPackage.detect()
        packages = await rattler.solve(["conda-forge"], ["redis-server"], virtual_packages=system)
        await rattler.install(packages, prefix, show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise ServiceError(
            f"Redis could not be installed ({error}). Install redis-server, or give --redis URL."
        ) from error
    (prefix / "installed").touch()
