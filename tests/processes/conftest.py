import pytest

from harness.servers import Server


@pytest.fixture(scope="package")
def server(tmp_path_factory, vosk_model):
    """A `callrouter serve` subprocess, overriding the in-process server fixture."""
    with Server(tmp_path_factory.mktemp("data"), "--model", vosk_model) as server:
        yield server
