"""Collecting ten-digit numbers from human callers, posted and streamed, on a real service.

    python -m bench.digits DATA --model MODEL [--split dev] [--busy 4] [--no-second-pass]

A number is exact if the first read-back has all its digits. Streamed recordings keep their pauses.
"""

import base64
import json
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path
from typing import Annotated
from xml.etree import ElementTree

import numpy as np
import soundfile
import typer
from twilio.request_validator import RequestValidator
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from bench.dialogue_callers import TWILIO_TOKEN
from bench.learning_data import print_row
from bench.phone_calls import CallerTurn, Split, load_calls, load_numbers
from callrouter.service.telephony.channel import encode_mulaw
from harness.routers import RouterClient, assert_success
from harness.servers import Server, wait_until

FIELD = {"name": "number", "min_digits": 10, "max_digits": 10}
TRAILING_SILENCE_SAMPLES = 6 * 8000
FRAME_BYTES = 160


def post_number(router: RouterClient, turn: CallerTurn) -> str:
    """Return the prompt that follows `turn`, posted to the JSON dialogue."""
    step = assert_success(router.request("POST", "/dialogue", json={"test": True}))
    body = {"state": step["state"], "key": "1"}
    step = assert_success(router.request("POST", "/dialogue", json=body))
    audio, parameters = turn.audio_path.read_bytes(), {"state": step["state"]}
    reply = router.request("POST", "/dialogue", params=parameters, content=audio)
    return str(assert_success(reply)["say"])


def stream_number(router: RouterClient, turn: CallerTurn) -> str:
    """Return the prompt that follows `turn`, sent as a Twilio Media Stream."""
    validator = RequestValidator(TWILIO_TOKEN)

    def post_webhook(url: str, **fields: str) -> ElementTree.Element:
        url = re.sub("^https", "http", url)
        headers = {"X-Twilio-Signature": validator.compute_signature(url, fields)}
        return ElementTree.fromstring(
            router.server.ivr.post(url, data=fields, headers=headers).text
        )

    greeting = post_webhook(f"{router.server.url}{router.path}/twilio", CallSid="CA1")
    question = post_webhook(
        greeting.findtext("Redirect", "").removesuffix("&streamed=1"), Digits="1"
    )
    url = next(question.iter("Stream")).attrib["url"]
    samples = np.pad(
        soundfile.read(turn.audio_path, dtype="int16")[0], (0, TRAILING_SILENCE_SAMPLES)
    )
    audio = encode_mulaw(samples.astype("<i2").tobytes())
    headers = {"X-Twilio-Signature": validator.compute_signature(url, {})}
    with connect(url, additional_headers=headers, proxy=None) as socket, suppress(ConnectionClosed):
        socket.send(json.dumps({"event": "start", "streamSid": "MZ1"}))
        for start in range(0, len(audio), FRAME_BYTES):
            payload = base64.b64encode(audio[start : start + FRAME_BYTES]).decode()
            socket.send(json.dumps({"event": "media", "media": {"payload": payload}}))
        socket.recv()
    return post_webhook(question.findtext("Redirect", "")).findtext(".//Say", "")


@contextmanager
def keep_busy(router: RouterClient, calls: list[CallerTurn], thread_count: int) -> Iterator[None]:
    """Post `calls` without a pause from `thread_count` threads, within the context."""
    stopped = threading.Event()

    def post_calls() -> None:
        for call in cycle(calls):
            if stopped.is_set():
                return
            router.request("POST", "/calls?test=true", content=call.audio_path.read_bytes())

    threads = [threading.Thread(target=post_calls) for _ in range(thread_count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopped.set()
        for thread in threads:
            thread.join()


def measure_digits(
    data_directory: Path,
    model: Annotated[str, typer.Option(help="A Vosk model's directory.")],
    split: Split = "test",
    busy: Annotated[int, typer.Option(help="Other callers, on the one recognizer.")] = 0,
    streams: bool = True,
    second_pass: bool = True,
) -> None:
    turns = load_numbers(data_directory, split)
    environment = {"CALLROUTER_SECOND_HEARING": str(second_pass).lower()}
    options = "--model", model, "--twilio-token", TWILIO_TOKEN
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(directory, *options, env=environment) as server,
    ):
        router = RouterClient(server).update_settings(fallback="queue:anyone").add_examples()
        details = {"key": "1", "collect": [FIELD]}
        assert_success(router.request("PUT", "/destinations/pay_bill", json=details))
        wait_until(lambda: not router.wait_until_idle().get()["missing"])
        print_row(["way", "numbers", "exact", "read back wrong", "asked again"], header=True)
        ways = {"posted": post_number} | ({"streamed": stream_number} if streams else {})
        with keep_busy(router, load_calls(data_directory, split), busy):
            for name, send in ways.items():
                matches = [re.match(r"I have ([\d, ]+)", send(router, turn)) for turn in turns]
                numbers = [match and re.sub(r"\D", "", match[1]) for match in matches]
                exact = sum(
                    number == turn.label for number, turn in zip(numbers, turns, strict=True)
                )
                missing = numbers.count(None)
                print_row([name, len(turns), exact, len(turns) - exact - missing, missing])


if __name__ == "__main__":
    typer.run(measure_digits)
