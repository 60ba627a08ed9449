"""Replicas on a real Redis, a real Sentinel group and a real cluster, all on loopback."""

import itertools
import signal
from contextlib import ExitStack
from functools import partial

import pytest

from callrouter.learner.encoder import MULTILINGUAL_ENCODER
from callrouter.service.store.keys import build_router_key
from harness.routers import BANK_EXAMPLES, RouterClient, assert_success
from harness.servers import RedisServer, Server, find_free_port, wait_until
from tests.inprocess import InProcessServer

CALLS = [(f"hello {text}", name) for name, texts in BANK_EXAMPLES.items() for text in texts]


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_redis(stack, tmp_path):
    def start(*settings, flags=()):
        server = RedisServer(tmp_path / f"redis-{find_free_port()}", *settings).start(*flags)
        stack.callback(server.stop)
        return server

    return start


@pytest.fixture
def start_replicas(stack, tmp_path, vosk_model):
    """A function that starts replicas as subprocesses or, at half the cost, in this process."""

    def start(url, count, in_process=False):
        directories = [tmp_path / f"data-{find_free_port()}" for _ in range(count)]
        if in_process:
            servers = [
                stack.enter_context(InProcessServer(each, redis=url, model=str(vosk_model)))
                for each in directories
            ]
        else:
            options = "--redis", url, "--model", vosk_model
            servers = [Server(each, *options).launch() for each in directories]
            for server in servers:
                stack.callback(server.stop)
            for server in servers:
                server.wait_until_ready()
        return [RouterClient(server, "bank") for server in servers]

    return start


def distribute_calls(routers):
    """Send each call and its choice to different replicas, and return the last call."""
    for (text, name), (call_replica, choice_replica) in zip(
        CALLS, itertools.pairwise(itertools.cycle(routers)), strict=False
    ):
        call = call_replica.post_call(text)
        assert_success(choice_replica.post_choice(call, name))
    return call


def assert_replicas_agree(routers, trials):
    wait_until(lambda: all(router.get()["trials"] == trials for router in routers))
    rankings = [router.wait_until_idle().get_rankings() for router in routers]
    assert all(ranking == rankings[0] for ranking in rankings)


def run_replica_scenario(start_replicas, url, inject_fault=lambda routers: None, initial_count=1):
    """Train `initial_count` replicas, call `inject_fault`, add a replica, and compare them all."""
    routers = start_replicas(url, initial_count)
    routers[0].update_settings(k=4, vocabulary="generic").add_examples()
    last = distribute_calls(routers)
    assert_success(routers[-1].request("DELETE", f"/calls/{last['call_id']}"))
    inject_fault(routers)
    routers += start_replicas(url, 1)
    distribute_calls(routers)
    assert_replicas_agree(routers, 3 * len(CALLS) - 1)
    return routers


def is_recording(router):
    return router.server.operator.get("/readyz").json()["recording"]


def test_replicas_recover_from_redis_outage(start_redis, start_replicas):
    server = start_redis()

    def simulate_outage(routers):
        before = routers[0].wait_until_idle().get_rankings()
        call = routers[0].post_call("my card is gone")
        for fail, recover in [
            (server.stop, server.start),
            (
                lambda: server.process.send_signal(signal.SIGSTOP),
                lambda: server.process.send_signal(signal.SIGCONT),
            ),
        ]:
            fail()
            assert not routers[0].post_call("my card is gone")["recorded"]
            wait_until(lambda: not any(map(is_recording, routers)))
            assert routers[0].get_rankings() == before
            error_response = routers[0].post_choice(call, "lost_card")
            assert (error_response.status_code, error_response.headers["retry-after"]) == (503, "1")
            recover()
            wait_until(lambda: all(map(is_recording, routers)))

    routers = run_replica_scenario(start_replicas, server.url, simulate_outage, 2)

    # A new example triggers one training job in total, not one per replica.
    def count_training_jobs():
        return sum(router.server.log.count('"job": "semantics"') for router in routers)

    before = count_training_jobs()
    routers[0].add_example("hours", "are you open late")
    assert_replicas_agree(routers, 3 * len(CALLS))
    wait_until(lambda: count_training_jobs() > before)
    assert count_training_jobs() == before + 1

    key = assert_success(routers[0].server.operator.post("/v1/keys", json={"role": "ivr"}))
    other_replica_client = routers[1].server.client(key["key"])
    wait_until(lambda: other_replica_client.get("/v1/service").is_success)
    assert_success(routers[0].server.operator.delete(f"/v1/keys/{key['id']}"))
    wait_until(lambda: other_replica_client.get("/v1/service").status_code == 401)

    # Every replica follows a switch of encoder, and learns a call that was placed before it.
    before, pending_call = routers[1].get_rankings(), routers[1].post_call("my card is gone")
    routers[0].update_settings(encoder=MULTILINGUAL_ENCODER)
    assert_success(routers[2].post_choice(pending_call, "lost_card"))
    assert_replicas_agree(routers, 3 * len(CALLS) + 1)
    assert routers[1].get_rankings() != before


def test_replicas_converge_after_sentinel_failover_with_lost_write(start_redis, start_replicas):
    primary = start_redis("repl-diskless-sync-delay 0")
    standby = start_redis(f"replicaof 127.0.0.1 {primary.port}")
    wait_until(lambda: standby.client.info()["master_link_status"] == "up")
    sentinel = start_redis(flags=["--sentinel"]).client
    sentinel.sentinel_monitor("main", "127.0.0.1", primary.port, 1)
    sentinel.sentinel_set("main", "down-after-milliseconds", 2000)
    sentinel.sentinel_set("main", "failover-timeout", 5000)
    wait_until(lambda: sentinel.sentinel_slaves("main"))

    def fail_over(routers):
        before = routers[0].wait_until_idle().get_rankings()
        meta = build_router_key("bank", "meta")
        wait_until(lambda: standby.client.hgetall(meta) == primary.client.hgetall(meta))
        primary.client.config_set("requirepass", "cuts the standby off")
        primary.client.client_kill_filter(_type="replica")
        routers[0].add_example("hours", "my card is gone")
        assert routers[0].get_rankings() != before
        primary.stop()
        wait_until(lambda: all(router.request("GET").is_success for router in routers))
        assert routers[0].get_rankings() == before
        wait_until(lambda: all(router.post_call("hello")["recorded"] for router in routers))

    port = sentinel.connection_pool.connection_kwargs["port"]
    url = f"redis+sentinel://127.0.0.1:{port}/main"
    run_replica_scenario(partial(start_replicas, in_process=True), url, fail_over)


def test_replicas_agree_on_three_node_cluster(start_redis, start_replicas):
    bus_ports = [find_free_port() for _ in range(3)]
    nodes = [start_redis("cluster-enabled yes", f"cluster-port {bus}") for bus in bus_ports]
    for index, node in enumerate(nodes):
        slots = index * 16384 // 3, (index + 1) * 16384 // 3 - 1
        node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
        node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, bus_ports[0])
    wait_until(lambda: all(node.client.cluster("info")["cluster_state"] == "ok" for node in nodes))

    url = f"redis+cluster://127.0.0.1:{nodes[0].port}"
    routers = run_replica_scenario(partial(start_replicas, in_process=True), url)
    archive = routers[0].request("GET", "/archive").content
    for name in ("a", "b", "c"):  # which hash to three different nodes
        copy = RouterClient(routers[1].server, name)
        assert_success(copy.request("PUT", "/archive", content=archive))
        assert copy.get("/destinations") == routers[0].get("/destinations")
        assert copy.get("/destinations/hours/accumulators")["features"]
        assert RouterClient(routers[0].server, name).get_rankings() == routers[0].get_rankings()
    assert all(node.client.dbsize() for node in nodes)
