"""Request size limits, timeouts and load shedding."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from callrouter.service.domain import limits
from harness.routers import assert_success
from harness.servers import OPERATOR_KEY
from harness.speech import synthesize_speech

JSON_HEADERS = {"content-type": "application/json"}


def send_raw_request(server, request):
    host, port = server.url.removeprefix("http://").split(":")
    connection = socket.create_connection((host, int(port)), timeout=60)
    connection.sendall(request.encode())
    return connection


def build_request_head(router, length):
    return (
        f"POST {router.path}/calls HTTP/1.1\r\nHost: x\r\n"
        f"Authorization: Bearer {OPERATOR_KEY}\r\nContent-Length: {length}\r\n\r\n"
    )


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"", {}, 422, "empty"),
        (b"{", JSON_HEADERS, 422, "not valid JSON"),
        (b'{"text": "\\ud800"}', JSON_HEADERS, 422, "not valid JSON"),
        (b"[" * 100_000, JSON_HEADERS, 422, "recursion limit"),
        (b"[]", JSON_HEADERS, 422, "body"),
        (b'{"txt": "hello"}', JSON_HEADERS, 422, "text"),
        (b'{"text": "%s"}' % (b"a " * limits.MAX_TEXT_LENGTH), JSON_HEADERS, 413, "characters"),
        (b'{"text": "%s"}' % (b"a" * limits.MAX_JSON_BYTES), JSON_HEADERS, 413, "JSON is larger"),
        (b"plain words", {}, 415, "WAV"),
        (b"\xff" * 8000 * 61, {"content-type": "audio/basic"}, 413, "60"),
        (b"--x\r\nnonsense", {"content-type": "multipart/form-data"}, 400, "boundary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_body_error_names_cause(router, body, headers, status, cause):
    reply = router.request("POST", "/calls", content=body, headers=headers)
    assert reply.status_code == status
    assert cause in reply.json()["error"]["message"]


def test_json_body_is_parsed_with_form_content_type(bank):
    form = {"content-type": "application/x-www-form-urlencoded"}
    call = assert_success(
        bank.request("POST", "/calls", content=b'{"text": "lost card"}', headers=form)
    )
    path = f"/calls/{call['call_id']}/choice"
    assert_success(
        bank.request("POST", path, content=b'{"destination": "lost_card"}', headers=form)
    )
    assert bank.get()["trials"] == 13


def test_unknown_path_and_method_use_error_schema(server):
    assert server.operator.get("/v1/nothing").json()["error"]["code"] == "not_found"
    assert server.operator.post("/healthz").json()["error"]["code"] == "method_not_allowed"


def test_oversized_content_length_is_rejected_early(server, router):
    with send_raw_request(
        server, build_request_head(router, limits.MAX_BODY_BYTES + 1)
    ) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_oversized_chunked_body_is_rejected(router):
    chunks = (bytes(2**20) for _ in range(limits.MAX_BODY_BYTES // 2**20 + 1))
    assert router.request("POST", "/calls", content=chunks).status_code == 413


def test_oversized_headers_and_stalled_requests_are_closed(server, router):
    with (
        send_raw_request(
            server, "GET / HTTP/1.1\r\nA: " + "a" * limits.MAX_HEADER_BYTES
        ) as oversized,
        send_raw_request(server, "") as silent,
        send_raw_request(server, build_request_head(router, 10)) as stalled,
    ):
        assert oversized.recv(100).startswith(b"HTTP/1.1 400")
        assert stalled.recv(100).startswith(b"HTTP/1.1 408")
        assert silent.recv(100) == b""


def test_load_shedding_rejects_excess_calls_but_accepts_choices(server, bank):
    earlier, wav = (
        bank.wait_until_idle().post_call("my card is gone"),
        synthesize_speech("my card is gone"),
    )
    with ThreadPoolExecutor(4 * limits.MAX_QUEUED_CALLS_PER_WORKER) as threads:
        futures = [
            threads.submit(bank.request, "POST", "/calls", content=wav)
            for _ in range(4 * limits.MAX_QUEUED_CALLS_PER_WORKER)
        ]
        assert_success(bank.post_choice(earlier, "lost_card"))
    replies = [future.result() for future in futures]
    assert {reply.status_code for reply in replies} == {200, 503}
    assert all(reply.headers["retry-after"] for reply in replies if reply.is_error)


def test_metrics_cover_each_stage(server, bank):
    bank.post_call(synthesize_speech("my card is gone"))
    text = server.client().get("/metrics").text
    for stage in ("decode", "recognize", "score", "encode", "rank", "record"):
        assert f'callrouter_stage_seconds_count{{stage="{stage}"}}' in text
    assert bank.name not in text
