import hashlib
import io
import shutil
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from callrouter.asr.models import (
    ModelError,
    ModelUnreachable,
    compute_fingerprint,
    find_model,
    find_vosk_model,
    find_whisper_model,
    list_cached_models,
)
from callrouter.service.domain.fingerprint import ModelFingerprint


def build_zip(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            archive.writestr(name, "weights")
    return file.getvalue()


VALID_ARCHIVE = build_zip("small/am/final.mdl", "small/conf/model.conf")


class ModelSiteHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", len(self.server.body) + self.server.withheld)
        self.end_headers()
        self.wfile.write(self.server.body)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLROUTER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), ModelSiteHandler) as server:
        vars(server).update(status=200, body=VALID_ARCHIVE, withheld=0, requests=[])
        server.url = f"http://127.0.0.1:{server.server_port}/models"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def list_cache_entries(cache):
    return [path.name for path in cache.glob("*/*") if path.name != ".lock"]


def test_download_runs_once_for_concurrent_callers(site):
    with ThreadPoolExecutor() as pool:
        (spec,) = set(pool.map(find_vosk_model, ["small"] * 3, [site.url] * 3))
    assert Path(spec.directory, "am/final.mdl").read_text() == "weights"
    assert site.requests == ["/models/small.zip"]
    assert [(m.kind, m.name, m.size_bytes) for m in list_cached_models()] == [("vosk", "small", 14)]


@pytest.mark.parametrize(("language", "name"), [("de", "de-0.15"), ("pt-BR", "pt-0.3")])
def test_find_model_defaults_by_language(site, language, name):
    assert find_model("vosk", None, language, site.url).language == language
    assert site.requests == [f"/models/vosk-model-small-{name}.zip"]


def test_find_model_rejects_unknown_language_or_recognizer(site):
    with pytest.raises(ModelError, match="no small model for the language 'xx'"):
        find_model("vosk", None, "xx", site.url)
    with pytest.raises(ModelError, match="vosk or whisper"):
        find_model("sphinx", site=site.url)
    assert site.requests == []


@pytest.mark.parametrize("weights", ["small/am/final.mdl", "small/final.mdl", "am/final.mdl"])
def test_fingerprint_hashes_weights_in_every_layout(site, weights):
    site.body = build_zip(weights)
    expected = hashlib.sha256(b"weights").hexdigest()[:12]
    assert compute_fingerprint(find_model("vosk", "small", site=site.url)) == f"vosk-{expected}"


def test_download_rejects_pinned_model_with_other_weights(site, cache):
    with pytest.raises(ModelError, match="is not the published vosk-model-small-en-us"):
        find_model("vosk", site=site.url)
    assert list_cache_entries(cache) == []


def test_fingerprints_differ_by_checksum_only_if_both_have_one():
    unknown = ModelFingerprint(recognizer="vosk", model="small", language="en", encoder="mini")
    first, second = (
        unknown.model_copy(update={"model_checksum": value, "encoder_checksum": value})
        for value in "ab"
    )
    assert unknown.list_differences(first) == first.list_differences(first) == []
    assert first.list_differences(second) == [
        "model checksum 'a', not 'b'",
        "encoder checksum 'a', not 'b'",
    ]


def test_find_model_uses_directory_without_download(site, vosk_model_directory):
    assert find_vosk_model(str(vosk_model_directory), site.url).directory == str(
        vosk_model_directory
    )
    assert site.requests == []


@pytest.fixture
def vosk_model_directory(tmp_path):
    zipfile.ZipFile(io.BytesIO(VALID_ARCHIVE)).extractall(tmp_path)
    return tmp_path / "small"


@pytest.mark.parametrize(
    ("fault", "kind", "cause"),
    [
        ({"status": 404}, ModelError, "no model at"),
        ({"status": 503}, ModelUnreachable, "status 503"),
        ({"withheld": 10}, ModelError, "was interrupted"),
        ({"body": b"<html>"}, ModelError, "not a valid zip"),
        ({"body": VALID_ARCHIVE.replace(b"weights", b"damaged")}, ModelError, "not a valid zip"),
        ({"body": build_zip("small/readme")}, ModelError, "not a Vosk model"),
    ],
)
def test_download_failure_cleans_up_and_allows_retry(site, cache, fault, kind, cause):
    vars(site).update(fault)
    with pytest.raises(ModelError, match=cause) as caught:
        find_vosk_model("small", site.url)
    assert caught.type is kind and list_cache_entries(cache) == []
    vars(site).update(status=200, body=VALID_ARCHIVE, withheld=0)
    assert Path(find_vosk_model("small", site.url).directory).is_dir()


def test_download_reports_refused_connection():
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(ModelUnreachable, match="Cannot reach"):
            find_vosk_model(None, f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}")


def test_download_reports_full_disk(site, cache, monkeypatch):
    full = shutil.disk_usage(".")._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
    with pytest.raises(ModelError, match=r"Cannot store small.*more than is free"):
        find_vosk_model("small", site.url)
    assert list_cache_entries(cache) == []


def test_cache_deletes_partial_downloads(site, cache):
    (cache / "vosk-v1" / ".partial-x").mkdir(parents=True)
    assert list_cached_models() == []
    find_vosk_model("small", site.url)
    assert list_cache_entries(cache) == ["small"]


def test_download_prevents_path_traversal(site, tmp_path):
    site.body = build_zip("small/am/final.mdl", "../../../../stray", str(tmp_path / "stray"))
    find_vosk_model("small", site.url)
    assert list(tmp_path.rglob("stray")) == []


def test_find_model_reports_invalid_directory_or_name(site, tmp_path):
    for find in (lambda name: find_vosk_model(name, site.url), find_whisper_model):
        with pytest.raises(ModelError, match=r"is not a \w+ model"):
            find(str(tmp_path))
        with pytest.raises(ModelError, match="neither a directory nor a model name"):
            find("../missing")
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(ModelError, match=r"lacks config\.json"):
        find_whisper_model(str(tmp_path))
