"""Real `callrouter serve` and Redis processes on loopback, for tests and benchmarks."""

import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import redis

OPERATOR_KEY = "test-operator-key"
IVR_KEY = "test-ivr-key"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout_seconds=600):
    """Poll `condition` and return its first truthy result, or fail after `timeout_seconds`."""
    started_at = time.monotonic()
    while not (result := condition()):
        elapsed_seconds = time.monotonic() - started_at
        assert elapsed_seconds < timeout_seconds, "timed out waiting for the condition"
        # Backs off, since polling takes CPU time from the work that is awaited.
        time.sleep(min(0.03 + elapsed_seconds / 5, 0.4))
    return result


class Server:
    """A `callrouter serve` subprocess. `operator` and `ivr` are clients with those keys."""

    def __init__(self, data_directory, *options, env=None):
        self.data = Path(data_directory)
        self.data.mkdir(parents=True, exist_ok=True)
        self.options = [str(option) for option in options]
        self.log_file = self.data / "output.log"
        self.env = {
            **{name: value for name, value in os.environ.items() if "CALLROUTER_" not in name},
            "CALLROUTER_OPERATOR_KEY": OPERATOR_KEY,
            "CALLROUTER_IVR_KEY": IVR_KEY,
            "CALLROUTER_WORKERS": "1",
            "CALLROUTER_SECOND_HEARING": "false",  # the second pass depends on the load
            "CALLROUTER_RERANKING": "false",  # and so does reranking
            "CALLROUTER_PORT": "0",
            "CALLROUTER_MODEL_SITE": f"http://127.0.0.1:{find_free_port()}",
            **(env or {}),
        }

    @property
    def log(self):
        return self.log_file.read_text()

    def launch(self):
        command = [
            sys.executable,
            "-m",
            "callrouter.service.cli",
            "serve",
            "--data",
            str(self.data),
        ]
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *self.options], env=self.env, stdout=log, stderr=log
            )
        return self

    def wait_until_ready(self):
        def find_listening_address():
            assert self.process.poll() is None, self.log
            return re.search(r"listening on (\S+)", self.log)

        return self.connect(wait_until(find_listening_address, 600)[1])

    def connect(self, url):
        self.url = url
        self.operator, self.ivr = self.client(OPERATOR_KEY), self.client(IVR_KEY)
        return self

    def start(self):
        return self.launch().wait_until_ready()

    def get_startup_error(self):
        """Launch the service, assert exit code 1, and return its log."""
        assert self.launch().process.wait(120) == 1, self.log
        return self.log

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def redis(self):
        """Return a client of the service's private Redis."""
        return redis.Redis(unix_socket_path=str(self.data / "redis" / "redis.sock"))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class RedisServer:
    def __init__(self, directory, *settings):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.port = find_free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.settings = ["appendonly yes", "appendfsync always", 'save ""', *settings]
        self.client = redis.Redis("127.0.0.1", self.port, retry=None)

    def start(self, *flags):
        config = self.directory / "redis.conf"
        config.write_text("\n".join(["bind 127.0.0.1", f"port {self.port}", *self.settings, ""]))
        self.process = subprocess.Popen(
            ["redis-server", config, *flags], cwd=self.directory, stdout=subprocess.DEVNULL
        )
        wait_until(self._is_responding)
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _is_responding(self):
        assert self.process.poll() is None, "Redis did not start"
        try:
            return self.client.ping()
        except redis.RedisError:
            return False

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
