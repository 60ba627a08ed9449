"""Startup, restart and graceful shutdown."""

import stat
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import psutil
from huggingface_hub import snapshot_download

from callrouter.asr.models import DEFAULT_VOSK, find_whisper_model, get_cache_directory
from callrouter.learner.encoder import DEFAULT_ENCODER, REVISIONS
from callrouter.service.domain.data_directory import find_key
from callrouter.service.store.keys import build_router_key
from harness.routers import RouterClient, assert_success
from harness.servers import RedisServer, Server, wait_until
from harness.speech import synthesize_speech
from tests.inprocess import InProcessServer


def create_isolated_cache(directory):
    """Return the environment for a cache in `directory` that has no Vosk model.

    Other entries are symlinked to avoid rebuilding them.
    """
    find_whisper_model(None)
    directory.mkdir()
    for subdirectory in get_cache_directory().iterdir():
        if not (subdirectory / DEFAULT_VOSK).exists() and not subdirectory.name.startswith("vosk"):
            (directory / subdirectory.name).symlink_to(subdirectory)
    return {"CALLROUTER_CACHE": str(directory)}


def test_first_start_downloads_model_creates_keys_and_restart_keeps_data(tmp_path, vosk_model):
    with zipfile.ZipFile(tmp_path / f"{DEFAULT_VOSK}.zip", "w") as archive:
        for file in vosk_model.rglob("*"):
            archive.write(file, file.relative_to(vosk_model.parent))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    env = create_isolated_cache(tmp_path / "cache") | {
        "CALLROUTER_OPERATOR_KEY": "",
        "CALLROUTER_IVR_KEY": "",
    }
    data = tmp_path / ("a long name for a folder, too long for a socket " * 3)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        env["CALLROUTER_MODEL_SITE"] = f"http://127.0.0.1:{site.server_port}"
        server = Server(data, "--demo", env=env).start()
        site.shutdown()
    bank = RouterClient(server, "bank")
    try:
        assert "with vosk" in server.log and "curl" in server.log
        assert stat.S_IMODE((data / "operator.key").stat().st_mode) == 0o600
        server.operator = server.client(find_key(data))
        bank.complete_call("my card is gone", "replace_card")
        before = bank.get()["trials"], bank.get_rankings()
        assert "already serving" in start_duplicate_server(server)

        # A call in progress is answered in spite of SIGTERM.
        children = psutil.Process(server.process.pid).children(recursive=True)
        with ThreadPoolExecutor(1) as threads:
            call = threads.submit(bank.post_call, synthesize_speech("i lost my card " * 20))
            busy = 'in_progress{kind="audio"} 1'
            wait_until(lambda: call.done() or busy in server.client().get("/metrics").text)
            server.process.terminate()
            assert call.result()["recorded"]
        assert server.process.wait(60) == 0
    finally:
        server.stop()
    assert not psutil.wait_procs(children, 10)[1]

    with server:
        server.operator = server.client(find_key(data))
        assert (bank.get()["trials"], bank.get_rankings()) == before


def start_duplicate_server(server):
    second = Server(server.data, env=server.env)
    second.log_file = server.data / "second.log"
    return second.get_startup_error()


def test_new_store_falls_back_to_whisper_permanently(tmp_path, vosk_model):
    env = create_isolated_cache(tmp_path / "cache")
    assert (
        "127.0.0.1"
        in Server(tmp_path / "named", "--recognizer", "vosk", env=env).get_startup_error()
    )

    with Server(tmp_path / "data", env=env) as server:
        assert "cannot be reached, so this store will use Whisper" in server.log
        call = (
            RouterClient(server)
            .update_settings()
            .add_examples()
            .wait_until_idle()
            .post_call(synthesize_speech("what is my balance"))
        )
        assert call["options"][0]["destination"] == "balance"
        assert all(0 < word["confidence"] < 1 for word in call["words"])

    with_vosk = InProcessServer(tmp_path / "data", recognizer="vosk", model=str(vosk_model))
    assert "--switch" in with_vosk.get_startup_error()


def test_encoder_switch_replays_trials(tmp_path, vosk_model):
    # The same encoder, by another name.
    other = snapshot_download(
        DEFAULT_ENCODER, revision=REVISIONS[DEFAULT_ENCODER], local_files_only=True
    )
    with InProcessServer(tmp_path, model=str(vosk_model)) as server:
        bank = RouterClient(server).update_settings(vocabulary="generic").add_examples()
        before, archive = bank.get_rankings(), bank.request("GET", "/archive").content
    assert "encoder" in InProcessServer(tmp_path, encoder=other).get_startup_error()
    with Server(tmp_path, "--encoder", other, "--switch") as bank.server:
        assert assert_success(bank.server.operator.get("/v1/service"))["encoder"] == other
        assert bank.wait_until_idle().get()["encoder"] == other
        assert bank.get_rankings() == before
        copy = RouterClient(bank.server)
        assert (
            assert_success(copy.request("PUT", "/archive", content=archive))["encoder"]
            == DEFAULT_ENCODER
        )
        assert copy.get_rankings() == before


def test_startup_reports_unsafe_redis_and_newer_store(tmp_path):
    with RedisServer(tmp_path / "redis", "maxmemory-policy allkeys-lru") as redis:
        server = InProcessServer(tmp_path / "data", redis=redis.url, model=str(tmp_path))
        assert "noeviction" in server.get_startup_error()
        redis.client.config_set("maxmemory-policy", "volatile-lru")
        redis.client.config_set("appendonly", "no")
        assert "keeps no append-only file" in server.get_startup_error()
        redis.client.hset("callrouter:service", "format", 99)
        assert "format 99" in server.get_startup_error()


def test_restart_preserves_recognition_and_tolerates_corrupt_routers(tmp_path, vosk_model):
    def get_words_and_options(router):
        call = router.post_call(synthesize_speech("the pharmacy and billing", "rms"), test=True)
        return call["words"], call["options"]

    with InProcessServer(tmp_path, model=str(vosk_model)) as server:
        clinic = (
            RouterClient(server)
            .update_settings()
            .add_examples({"desk": ["the pharmacy", "billing"]})
        )
        recoverable, unrecoverable = (
            RouterClient(server).update_settings(vocabulary="generic").add_examples(),
            RouterClient(server).update_settings(),
        )
        before = get_words_and_options(clinic.wait_until_idle()), recoverable.get_rankings()
        copy = RouterClient(server)
        assert_success(
            copy.request("PUT", "/archive", content=clinic.request("GET", "/archive").content)
        )
        assert get_words_and_options(copy) == before[0]
        server.redis().hset(build_router_key(recoverable.name, "checkpoint"), "model", b"damaged")
        server.redis().set(build_router_key(unrecoverable.name, "config"), b"damaged")
    with Server(tmp_path) as server:
        clinic.server = recoverable.server = server
        assert (get_words_and_options(clinic), recoverable.get_rankings()) == before
        assert f"{recoverable.name} is being rebuilt" in server.log
        assert f"{unrecoverable.name} cannot be opened" in server.log


def test_startup_never_uses_english_model_for_other_language(tmp_path):
    refusal = Server(tmp_path, "--recognizer", "vosk", "--language", "de").get_startup_error()
    assert "small-de" in refusal
