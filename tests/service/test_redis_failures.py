"""A Redis that still answers, but is full or read-only."""

import socket
from contextlib import contextmanager

from harness.servers import wait_until


def is_recording(server):
    return server.ivr.get("/readyz").json()["recording"]


@contextmanager
def inject_fault(server, command, recovery_command):
    redis = server.redis()
    redis.execute_command(*command.split())
    try:
        wait_until(lambda: not is_recording(server))
        assert "callrouter_redis_up 0.0" in server.ivr.get("/metrics").text
        yield
    finally:
        redis.execute_command(*recovery_command.split())
        wait_until(lambda: is_recording(server))


def test_full_redis_is_reported_and_can_still_expire_calls(server, bank):
    bank.complete_call("my card is gone", "lost_card")
    before = bank.wait_until_idle().get_rankings()
    with inject_fault(server, "CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"):
        assert "Redis refuses writes" in server.log and "maxmemory" in server.log
        assert not bank.post_call("my card is gone")["recorded"]
        bank.update_settings(retention_days=1e-7)
        wait_until(lambda: bank.get("/calls")["total"] == 0)
    assert bank.update_settings(retention_days=30).get_rankings() == before


def test_read_only_redis_is_reported_and_still_read(server, bank):
    bank.wait_until_idle()
    with socket.create_server(("127.0.0.1", 0)) as silent_primary:
        command = f"REPLICAOF 127.0.0.1 {silent_primary.getsockname()[1]}"
        with inject_fault(server, command, "REPLICAOF NO ONE"):
            assert "read only replica" in server.log
            assert not bank.post_call("my card is gone")["recorded"]
            assert bank.get()["trials"] == 12
    assert bank.post_call("my card is gone")["recorded"]


def test_alerting_counters_start_at_zero(server, bank):
    text = server.operator.get("/metrics").text
    assert 'callrouter_webhooks_total{outcome="lost"}' in text
    assert f'dialogues_total{{outcome="transfer_failed",router="{bank.name}"}} 0' in text
