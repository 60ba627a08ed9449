"""Redis connections: cancellation, Sentinel URLs, failover and ACLs."""

import asyncio

import pytest
from redis.exceptions import ReadOnlyError

from callrouter.service.store.connection import cancel_and_wait, create_redis_client
from callrouter.service.store.store import Store
from harness.servers import RedisServer, find_free_port


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.mark.parametrize("yield_count", range(1, 6))
def test_cancel_and_wait_ends_task_during_any_command_phase(url, yield_count):
    async def poll(redis):
        while True:
            await redis.ping()

    async def run_and_cancel():
        async with create_redis_client(url) as redis:
            await redis.ping()
            task = asyncio.create_task(poll(redis))
            for _ in range(yield_count):
                await asyncio.sleep(0)
            await asyncio.wait_for(cancel_and_wait(task), 20)
            return task.cancelled()

    assert asyncio.run(run_and_cancel())


@pytest.mark.parametrize("sentinel_password", ["", "the sentinel's"])
def test_sentinel_url_supports_separate_password_and_query(tmp_path, sentinel_password):
    async def write(url):
        async with create_redis_client(url) as redis:
            await redis.set("written", 1)

    with RedisServer(tmp_path / "primary") as primary:
        primary.client.config_set("requirepass", "the primary's")
        monitor = f"sentinel monitor main 127.0.0.1 {primary.port} 1"
        sentinel = RedisServer(tmp_path / "sentinel", monitor).start("--sentinel")
        try:
            if sentinel_password:
                sentinel.client.execute_command(
                    "ACL", "SETUSER", "default", "resetpass", f">{sentinel_password}"
                )
            hosts = f"127.0.0.1:{find_free_port()},127.0.0.1:{sentinel.port}"
            query = "db=3" + (sentinel_password and "&sentinel_password=the%20sentinel's")
            asyncio.run(write(f"redis+sentinel://:the%20primary's@{hosts}/main?{query}"))
        finally:
            sentinel.stop()
        assert primary.client.info("keyspace")["db3"]["keys"] == 1


def test_client_reconnects_after_readonly_error(tmp_path):
    address = tmp_path / "primary.sock"  # stands for a managed service's DNS name

    async def write_across_failover(old, new):
        address.symlink_to(old.directory / "s")
        async with create_redis_client(f"unix://{address}") as redis:
            await asyncio.gather(*(redis.set("before", 1) for _ in range(3)))
            old.client.replicaof("127.0.0.1", new.port)
            address.unlink()
            address.symlink_to(new.directory / "s")
            with pytest.raises(ReadOnlyError):
                await redis.set("refused", 1)
            await asyncio.gather(*(redis.incr("after") for _ in range(3)))

    with (
        RedisServer(tmp_path / "old", "unixsocket s") as old,
        RedisServer(tmp_path / "new", "unixsocket s") as new,
    ):
        asyncio.run(write_across_failover(old, new))
        assert new.client.get("after") == b"3"


def test_store_starts_with_acl_that_denies_info(tmp_path):
    async def start_store(url):
        store = Store(url)
        try:
            return await store.wait_until_ready(), await store.find_write_error(["bank"])
        finally:
            await store.close()

    with RedisServer(tmp_path, "user limited on >secret ~callrouter:* +@all -@dangerous") as server:
        [warning], error = asyncio.run(start_store(server.url.replace("//", "//limited:secret@")))
    assert "refuses INFO" in warning and error is None
