"""Overload, Redis outages, stalled clients and graceful shutdown."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import psutil
import pytest
from websockets.exceptions import InvalidStatus

from callrouter.service.domain import limits
from harness.servers import wait_until
from harness.speech import synthesize_speech
from tests.telephony.asterisk_simulator import AsteriskRecordSimulator, AsteriskSimulator
from tests.telephony.genesys_simulator import FLOW_FALLBACK, GenesysSimulator
from tests.telephony.router_helpers import FALLBACK, TARGETS
from tests.telephony.stream_helpers import (
    LOST_CARD,
    exchange_messages,
    open_stream,
    synthesize_audio,
)
from tests.telephony.twilio_simulator import TwilioSimulator
from tests.telephony.voicexml_simulator import VoiceXmlSimulator

PLATFORMS = (
    TwilioSimulator,
    VoiceXmlSimulator,
    AsteriskSimulator,
    AsteriskRecordSimulator,
    GenesysSimulator,
)


def has_metric(server, sample):
    return f"\ncallrouter_{sample}\n" in server.client().get("/metrics").text


def test_overloaded_service_transfers_to_fallback(telephony_router):
    server, queue_capacity = telephony_router.server, limits.MAX_QUEUED_CALLS_PER_WORKER
    children = psutil.Process(server.process.pid).children()
    workers = [child for child in children if "asr.worker" in " ".join(child.cmdline())]
    with ThreadPoolExecutor(queue_capacity) as threads, ExitStack() as stack:
        for worker in workers:
            worker.suspend()
            stack.callback(worker.resume)
        for _ in range(queue_capacity):
            threads.submit(telephony_router.post_call, synthesize_speech("hello"), test=True)
        wait_until(
            lambda: has_metric(server, f'calls_in_progress{{kind="audio"}} {queue_capacity}.0')
        )
        for platform in PLATFORMS:
            assert platform(telephony_router).place_call(LOST_CARD).dialled_targets == [FALLBACK]
        stream = open_stream(telephony_router)
        *_, reply = exchange_messages(stream, [synthesize_audio(LOST_CARD, 1.2)])
        assert (reply["error"]["code"], stream.close_code) == ("overloaded", 1013)


def test_streams_are_limited_and_time_out_when_idle(telephony_router):
    server = telephony_router.server
    handshake = (
        f"GET {telephony_router.path}/stream HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\n"
        "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        f"Sec-WebSocket-Key: {'A' * 22}==\r\n"
        f"Authorization: {server.ivr.headers['authorization']}\r\n\r\n"
    )
    wait_until(lambda: has_metric(server, "open_streams 0.0"))
    idle, active = open_stream(telephony_router), open_stream(telephony_router)
    active.send(synthesize_audio(LOST_CARD))
    silent_connection = socket.create_connection(("127.0.0.1", server.audiosocket_port), 120)
    with ExitStack() as stack:
        for _ in range(limits.MAX_STREAMS - 2):
            connection = socket.create_connection(("127.0.0.1", server.ivr.base_url.port))
            stack.enter_context(connection).sendall(handshake.encode())
        wait_until(lambda: has_metric(server, f"open_streams {limits.MAX_STREAMS}.0"), 10)
        with pytest.raises(InvalidStatus, match="503"):
            open_stream(telephony_router)
        assert TwilioSimulator(telephony_router).place_call().dialled_targets == [FALLBACK]
        assert AsteriskSimulator(telephony_router).place_call().dialled_targets == [FALLBACK]
        assert GenesysSimulator(telephony_router).place_call().dialled_targets == [FLOW_FALLBACK]
    assert exchange_messages(idle, [])[0]["error"]["code"] == "timed_out"
    assert exchange_messages(active, [])[-1]["options"][0]["destination"] == "lost_card"
    with silent_connection:
        assert silent_connection.recv(1) == b""
    wait_until(lambda: has_metric(server, "open_streams 0.0"))


def test_calls_are_routed_from_memory_without_redis(telephony_router, replicas, shared_redis):
    card, trials = [TARGETS["lost_card"]], telephony_router.get()["trials"]
    try:
        assert (
            VoiceXmlSimulator(telephony_router, replicas)
            .place_call(LOST_CARD, shared_redis.stop, "1")
            .dialled_targets
            == card
        )
        for platform in PLATFORMS:
            assert platform(telephony_router).place_call(LOST_CARD, "1").dialled_targets == card
        assert (
            VoiceXmlSimulator(telephony_router, replicas).place_call(LOST_CARD, "1").dialled_targets
            == card
        )
        # A stream's result reaches another replica only through Redis.
        assert TwilioSimulator(telephony_router, replicas).place_call(
            LOST_CARD
        ).dialled_targets == [FALLBACK]
        assert AsteriskSimulator(telephony_router, replicas).place_call().dialled_targets == [
            FALLBACK
        ]
        assert (
            exchange_messages(open_stream(telephony_router), [synthesize_audio(LOST_CARD, 1.2)])[
                -1
            ]["recorded"]
            is False
        )
    finally:
        shared_redis.start()
    for server in replicas:
        wait_until(partial(has_metric, server, "redis_up 1.0"))
    assert (
        TwilioSimulator(telephony_router, replicas).place_call(LOST_CARD, "1").dialled_targets
        == card
    )
    assert telephony_router.get()["trials"] == trials + 1
