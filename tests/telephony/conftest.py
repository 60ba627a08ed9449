from contextlib import ExitStack
from functools import partial

import pytest

from harness.routers import assert_success
from harness.servers import RedisServer, Server, find_free_port
from tests.telephony.asterisk_simulator import AsteriskRecordSimulator, AsteriskSimulator
from tests.telephony.connect_simulator import AmazonConnectSimulator
from tests.telephony.freeswitch_simulator import FreeSwitchSimulator
from tests.telephony.genesys_simulator import SECRET, GenesysSimulator
from tests.telephony.router_helpers import apply_settings, create_telephony_router, sync_replicas
from tests.telephony.twilio_simulator import TOKEN, DuplexTwilioSimulator, TwilioSimulator
from tests.telephony.voicexml_simulator import VoiceXmlSimulator
from tests.telephony.webhooks import WebhookReceiver

SIMULATORS = {
    "twilio": TwilioSimulator,
    "twilio-transcript": TwilioSimulator,
    "twilio-duplex": DuplexTwilioSimulator,
    "voicexml": VoiceXmlSimulator,
    "audiosocket": AsteriskSimulator,
    "asterisk-record": AsteriskRecordSimulator,
    "genesys": GenesysSimulator,
    "freeswitch": FreeSwitchSimulator,
    "amazon-connect": AmazonConnectSimulator,
}


@pytest.fixture(scope="package")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as redis:
        yield redis


@pytest.fixture(scope="package")
def receiver():
    with WebhookReceiver() as receiver:
        yield receiver


@pytest.fixture(scope="package")
def replicas(tmp_path_factory, shared_redis, vosk_model, receiver):
    """Two replicas configured for every platform. Only the second has `--public-url`."""
    with ExitStack() as stack:
        servers = []
        for extra_options in ((), ("--public-url", "https://ivr.example.com/")):
            port = find_free_port()
            options = ["--model", vosk_model, "--redis", shared_redis.url, *extra_options]
            options += ["--audiosocket-port", port, "--twilio-token", f"former,{TOKEN}"]
            options += ["--genesys-secret", SECRET, *receiver.options]
            servers.append(server := Server(tmp_path_factory.mktemp("data"), *options).launch())
            server.audiosocket_port = port
            stack.callback(server.stop)
        yield [server.wait_until_ready() for server in servers]


@pytest.fixture(scope="package")
def shared_telephony_router(replicas):
    return create_telephony_router(replicas)


@pytest.fixture
def telephony_router(shared_telephony_router, replicas):
    """A shared bank router with transfer targets. Its settings are reset for each test."""
    for replica in replicas:
        if replica.process.poll() is not None:  # a test has stopped it
            replica.start()
    apply_settings(shared_telephony_router, replicas)
    return shared_telephony_router


@pytest.fixture(params=SIMULATORS)
def simulator(request, telephony_router, replicas):
    """Each platform simulator, alternating its requests between the replicas."""
    recognition_mode = request.param.partition("twilio-")[2] or "stream"
    # Shortened, because AudioSocket plays prompts in real time.
    short_prompts = dict.fromkeys(
        ("transferring", "to_fallback", "overflow", "hold", "goodbye"), "So."
    )
    apply_settings(
        telephony_router, replicas, dialogue={"twilio_hearing": recognition_mode, **short_prompts}
    )
    return SIMULATORS[request.param](telephony_router, replicas)


@pytest.fixture
def twilio(telephony_router, replicas):
    """The fastest simulator, for platform-independent tests."""
    apply_settings(telephony_router, replicas, dialogue={"twilio_hearing": "transcript"})
    return TwilioSimulator(telephony_router, replicas)


@pytest.fixture
def update_hours_destination(telephony_router, replicas):
    """A function that sets DTMF digit 3 and other fields on destination `hours`, for one test."""

    def update_destination(**fields):
        assert_success(telephony_router.request("PUT", "/destinations/hours", json=fields))
        sync_replicas(telephony_router, replicas)

    yield partial(update_destination, key="3")
    update_destination(
        key=None,
        target=None,
        overflow=None,
        outcome="transfer",
        message="",
        next_router=None,
        collect=[],
    )
