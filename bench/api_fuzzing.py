"""API fuzzing: worst-case request bodies, then Schemathesis, under a memory limit."""

import argparse
import io
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import soundfile

from callrouter.service.domain import limits
from harness.routers import RouterClient
from harness.servers import OPERATOR_KEY, Server

HEADROOM_BYTES = 1500 * 2**20  # of address space, over what the warm service has mapped
REQUEST_TIMEOUT_SECONDS = 20


def encode_silent_flac(seconds, rate, channels):
    """Return `seconds` of silence as FLAC, which compresses to almost nothing."""
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", rate, channels, format="FLAC") as sound:
        for _ in range(seconds):
            sound.write(np.zeros((rate, channels), np.int16))
    return file.getvalue()


def generate_worst_case_bodies():
    max_characters, json = limits.MAX_TEXT_LENGTH, {"content-type": "application/json"}
    form = {"content-type": "multipart/form-data; boundary=x"}
    part = b'--x\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n'
    yield "an hour of FLAC", encode_silent_flac(3600, 8000, 1), {}
    yield "a minute of stereo at 192 kHz", encode_silent_flac(60, 192_000, 2), {}
    yield (
        "a minute of noise",
        np.random.default_rng(0).bytes(480_000),
        {"content-type": "audio/basic"},
    )
    yield "the largest body", bytes(limits.MAX_BODY_BYTES), {"content-type": "audio/basic"}
    yield "the most digits", b'{"text": "%s"}' % (b"7" * max_characters), json
    yield "the most words", b'{"text": "%s"}' % (b"a " * (max_characters // 2)), json
    yield (
        "the largest amounts",
        b'{"text": "%s"}' % (b"$777,777,777,777 " * (max_characters // 17)),
        json,
    )
    yield "the deepest JSON", b"[" * limits.MAX_JSON_BYTES, json
    yield "the most form fields", part * 200_000 + b"--x--\r\n", form


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a Vosk model directory")
    parser.add_argument("--seconds", default="120", help="how long Schemathesis runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as data, Server(data, "--model", arguments.model) as server:
        router = (
            RouterClient(server, "bank")
            .update_settings(fallback="tel:+15550100")
            .add_examples()
            .wait_until_idle()
        )
        process = psutil.Process(server.process.pid)
        memory_limit = process.memory_info().vms + HEADROOM_BYTES
        process.rlimit(psutil.RLIMIT_AS, (memory_limit, memory_limit))
        for name, body, headers in generate_worst_case_bodies():
            started = time.perf_counter()
            reply = router.request(
                "POST", "/calls", content=body, headers=headers, timeout=REQUEST_TIMEOUT_SECONDS
            )
            print(
                f"{name}: {reply.status_code} in {time.perf_counter() - started:.2f} s", flush=True
            )
            assert reply.status_code < 500, reply.text

        # Pin the router name so that requests reach an existing router, and disable long polling.
        # Router deletion is excluded below.
        Path(data, "schemathesis.toml").write_text(
            '[parameters]\n"path.router" = "bank"\n"query.wait" = 0\n'
        )
        checks = "not_a_server_error,response_schema_conformance,ignored_auth"
        command = ["st", "run", f"{server.url}/openapi.json", "--checks", checks, "--seed", "0"]
        command += ["--header", f"Authorization: Bearer {OPERATOR_KEY}", "--warnings", "off"]
        command += ["--exclude-name", "DELETE /v1/routers/{router}", "--continue-on-failure"]
        command += [
            "--max-time",
            arguments.seconds,
            "--request-timeout",
            str(REQUEST_TIMEOUT_SECONDS),
        ]
        outcome = subprocess.run(command, cwd=data)
        errors = [line for line in server.log.splitlines() if '"level": "error"' in line]
        print(*errors[:10], f"{len(errors)} errors in the service's log", sep="\n")
    raise SystemExit(outcome.returncode or bool(errors))


if __name__ == "__main__":
    main()
