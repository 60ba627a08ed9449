"""Runs the service in a thread of the test process, with real Redis and recognizers.

Maintenance jobs run in the same process with a short poll interval. `tests/processes` runs the
service as a subprocess, as in production.
"""

import asyncio
import logging
import socket
import threading
from concurrent.futures import Future

import pytest
import uvloop

from callrouter.asr.models import ModelError
from callrouter.service.domain.errors import ServiceError
from callrouter.service.domain.options import ServeOptions
from callrouter.service.logs import JsonLinesFormatter
from callrouter.service.maintenance.jobs import run_maintenance_jobs
from callrouter.service.runtime.server import HttpServer
from callrouter.service.runtime.service import run_service
from callrouter.service.store.store import Store
from harness.servers import IVR_KEY, OPERATOR_KEY, Server, find_free_port


async def run_eager_maintenance(url):
    store = Store(url)
    try:
        # Longer than one request, so that a fixture's burst of examples causes one build.
        await run_maintenance_jobs(store, interval_seconds=0.15)
    finally:
        await store.close()


class InProcessServer(Server):
    def __init__(self, data, **options):
        super().__init__(data)
        defaults = {
            "workers": 1,
            "second_hearing": False,
            "reranking": False,
            "model_site": f"http://127.0.0.1:{find_free_port()}",
        }
        keys = {"operator_key": OPERATOR_KEY, "ivr_key": IVR_KEY}
        self.options = ServeOptions(self.data, **defaults | keys | options)

    def start(self):
        self._handler = logging.FileHandler(self.log_file, "w")
        self._handler.setFormatter(JsonLinesFormatter())
        logging.getLogger().addHandler(self._handler)
        logging.getLogger("callrouter").setLevel(logging.INFO)
        started = Future()
        self._thread = threading.Thread(target=uvloop.run, args=[self._serve(started)], daemon=True)
        self._thread.start()
        if error := started.exception(600):
            logging.getLogger().removeHandler(self._handler)
            raise error
        return self.connect(started.result())

    def get_startup_error(self):
        """Return the log of a start that fails, and the error's message."""
        with pytest.raises((ServiceError, ModelError)) as failure:
            self.start()
        return self.log + str(failure.value)

    def stop(self):
        self._http.should_exit = True
        self._thread.join(60)
        logging.getLogger().removeHandler(self._handler)

    async def _serve(self, started):
        self.loop = asyncio.get_running_loop()
        try:
            async with run_service(self.options, run_eager_maintenance) as self.service:
                with socket.create_server(("127.0.0.1", 0)) as listener:
                    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._http = HttpServer(self.service)
                    started.set_result(f"http://127.0.0.1:{listener.getsockname()[1]}")
                    await self._http.serve([listener])
        except Exception as error:
            started.set_exception(error)
