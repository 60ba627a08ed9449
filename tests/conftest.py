import os
from pathlib import Path

import pytest
from hypothesis import settings

from callrouter.asr import language_model_cache
from harness.routers import RouterClient
from harness.servers import find_free_port
from tests.inprocess import InProcessServer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# No test may reach Vosk's real site, even by mistake.
os.environ["CALLROUTER_MODEL_SITE"] = f"http://127.0.0.1:{find_free_port()}"


SHARED_FIXTURE_DIRECTORIES = ("telephony", "console")
"""The tests in each of these share replicas or a browser, so they run on one worker."""
SLOW_DIRECTORIES = (*SHARED_FIXTURE_DIRECTORIES, "processes")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Assign one xdist group per file or directory, and start with the slow ones."""
    for item in items:
        group = item.path.parent.name
        if group not in SHARED_FIXTURE_DIRECTORIES:
            group += f".{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: item.path.parent.name not in SLOW_DIRECTORIES)
    items.sort(key=lambda item: item.path.parent.name not in SHARED_FIXTURE_DIRECTORIES)


@pytest.fixture(scope="session")
def vosk_model():
    """The directory of the small English Vosk model, which `make test` downloads."""
    default = Path(__file__).parents[1] / ".cache" / "vosk-model-small-en-us-0.15"
    return Path(os.environ.get("CALLROUTER_TEST_MODEL", default))


@pytest.fixture(scope="session")
def server(tmp_path_factory, vosk_model):
    """One service in this process, with Vosk and its private Redis, shared by all tests."""
    with InProcessServer(tmp_path_factory.mktemp("data"), model=str(vosk_model)) as server:
        yield server


@pytest.fixture
def make_router(server, monkeypatch):
    """A factory of routers with the given settings, which are deleted after the test."""
    # Build adapted language models lazily, as a service with many routers does.
    monkeypatch.setattr(language_model_cache, "MIN_CACHED_MODELS", 0)
    routers = []

    def create_router(**settings):
        routers.append(RouterClient(server).update_settings(**settings))
        return routers[-1]

    yield create_router
    for router in routers:
        router.request("DELETE")


@pytest.fixture
def router(make_router):
    """A new router with no destinations."""
    return make_router()


@pytest.fixture
def bank(router):
    """A new router trained on `harness.routers.BANK_EXAMPLES`."""
    return router.add_examples()
