"""The maintenance subprocess of a replica.

It is a separate process because rebuilds and training would hold the GIL and delay calls.
"""

import asyncio
import logging
import os
import subprocess
import sys
import threading

from callrouter.asr.worker import ENVIRONMENT
from callrouter.service.logs import configure_logging
from callrouter.service.maintenance.jobs import POLL_SECONDS, run_maintenance_jobs
from callrouter.service.store.store import Store

log = logging.getLogger(__name__)


async def supervise_maintenance_process(url: str) -> None:
    """Run the subprocess against the Redis at `url`, restarting it on exit, until cancelled."""
    while True:
        # The URL may contain a password, so it is passed in the environment.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            # Single-threaded, as in the replicas, for identical floating-point results.
            env={**os.environ, **ENVIRONMENT, "CALLROUTER_REDIS": url},
            # A new process group avoids Ctrl-C. In a new session, Linux would ignore its niceness.
            process_group=0,
        )
        try:
            while process.poll() is None:
                await asyncio.sleep(POLL_SECONDS)
        finally:
            process.kill()  # safe at any moment: each job ends in one atomic commit
            process.communicate()
        log.error(
            "The background process ended with code %s. Starting another.", process.returncode
        )


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    configure_logging()
    os.nice(10)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    asyncio.run(run_maintenance_jobs(Store(os.environ["CALLROUTER_REDIS"])))
