"""Draining: replicas behind a real nginx restart one by one while callers keep calling."""

import json
import operator
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import httpx2
import pytest
from websockets.exceptions import InvalidStatus

from harness.routers import RouterClient
from harness.servers import wait_until
from tests.telephony.asterisk_simulator import AsteriskSimulator
from tests.telephony.nginx import run_nginx
from tests.telephony.router_helpers import TARGETS, apply_settings
from tests.telephony.stream_helpers import (
    LOST_CARD,
    exchange_messages,
    open_stream,
    synthesize_audio,
)


def place_typed_call(router):
    assert router.post_call(LOST_CARD, test=True)["recorded"]


def place_streamed_call(router):
    stream = open_stream(router, test="true")
    assert exchange_messages(stream, [synthesize_audio(LOST_CARD, 2.0)])[-1]["recorded"]


def place_audiosocket_call(router):
    caller = AsteriskSimulator(router).place_call(LOST_CARD, "1")
    assert caller.dialled_targets == [TARGETS["lost_card"]]


# One thread each. Streams do not overlap, or a slow test machine would shed them as overload.
CALL_SEQUENCES = [place_typed_call], [place_streamed_call, place_audiosocket_call]


def drain_replica(server, router_name, load):
    direct_router, log_offset = RouterClient(server, router_name), len(server.log)
    stream = open_stream(direct_router, wait_seconds=60)  # keeps the replica draining
    server.process.terminate()
    wait_until(lambda: server.ivr.get("/readyz").status_code == 503)
    with pytest.raises(InvalidStatus, match="503"):
        open_stream(direct_router)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", server.audiosocket_port))
    # Each sequence runs whole while the replica drains.
    expected_counts = [count + 2 for count in load.round_counts]
    while any(map(operator.lt, load.round_counts, expected_counts)):
        load.raise_failure(timeout_seconds=0.5)
        stream.send(synthesize_audio(0.1))
    stream.send(synthesize_audio(LOST_CARD))
    assert json.loads(stream.recv())["event"] == "began"
    assert exchange_messages(stream, [synthesize_audio(2.0)])[-1]["recorded"]
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log[log_offset:]


class CallLoad:
    """Repeats `CALL_SEQUENCES` on `router` throughout a block, and once more after it."""

    def __init__(self, router):
        self.round_counts = [0] * len(CALL_SEQUENCES)
        self._router, self._finished, self._pool = router, threading.Event(), ThreadPoolExecutor()

    def raise_failure(self, timeout_seconds=None):
        for future in wait(self._futures, timeout_seconds).done:
            future.result()

    def _repeat_sequence(self, index):
        is_last_round = False
        while not is_last_round:
            is_last_round = self._finished.wait(0.2)
            for place_call in CALL_SEQUENCES[index]:
                place_call(self._router)
            self.round_counts[index] += 1

    def __enter__(self):
        indices = range(len(CALL_SEQUENCES))
        self._futures = [self._pool.submit(self._repeat_sequence, index) for index in indices]
        return self

    def __exit__(self, *_):
        self._finished.set()
        self._pool.shutdown()
        self.raise_failure()


def test_rolling_restart_loses_no_caller(telephony_router, replicas, tmp_path):
    apply_settings(telephony_router, replicas, dialogue={"transferring": "So."})
    with run_nginx(tmp_path, replicas) as balancer:
        router = RouterClient(balancer, telephony_router.name)
        for server in replicas:
            with CallLoad(router) as load:
                drain_replica(server, router.name, load)
            server.env["CALLROUTER_PORT"] = str(httpx2.URL(server.url).port)
            server.start()
