"""The CPU time of collected fields, announcements, attributes and a directory at their limits.

    python -m bench.dialogue_cost NAMES --model MODEL

NAMES is as for `bench.directory`. Each figure is the CPU time of a real service, with its
recognizer and its Redis, beside that of the same work without the feature.
"""

import csv
import io
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import psutil
import soundfile
import typer

from bench import directory_data
from bench.learning_data import print_row
from callrouter.asr.recognition import SAMPLE_RATE
from callrouter.service.domain import announcements, attributes, collection, directory
from harness.routers import RouterClient, assert_success, build_utterance_body
from harness.servers import Server
from harness.speech import synthesize_speech

REQUEST = "I want to pay a bill"
TEXT_LENGTH = 500
ANNOUNCEMENTS = [
    {"text": f"{index} ".ljust(TEXT_LENGTH, "a"), "ends_at": "2099-01-01T00:00Z"}
    for index in range(announcements.MAX_ANNOUNCEMENTS)
]
ATTRIBUTES = {
    f"a{index:02}": "v" * (attributes.MAX_ATTRIBUTE_BYTES // attributes.MAX_ATTRIBUTES - 3)
    for index in range(attributes.MAX_ATTRIBUTES)
}
FIELDS = [{"name": f"field_{index}"} for index in range(collection.MAX_FIELDS)]
LONGEST_NUMBER = "4172935860" * (collection.MAX_DIGITS // 10)
POLL_SECONDS = 2
TYPED_REPEATS, SPOKEN_REPEATS = 20, 3

Turns = Sequence[str | bytes]


def measure_cpu_ms(server: Server, action: Callable[[], object]) -> float:
    """Return the CPU time that `server` and its subprocesses spend on `action`."""

    def get_cpu_seconds() -> float:
        process = psutil.Process(server.process.pid)
        return sum(sum(p.cpu_times()[:4]) for p in (process, *process.children(recursive=True)))

    start = get_cpu_seconds()
    action()
    return 1000 * (get_cpu_seconds() - start)


def create_router(server: Server, settings: dict, **details: object) -> RouterClient:
    """Return a bank's router with `settings`, whose destination `pay_bill` has `details`."""
    router = RouterClient(server).update_settings(fallback="queue:anyone", **settings)
    body = {"target": "queue:bills", **details}
    assert_success(router.add_examples().request("PUT", "/destinations/pay_bill", json=body))
    return router.wait_until_idle()


def wait_for_background_jobs(router: RouterClient) -> None:
    """Poll seldom, because the service's CPU time includes each poll."""
    while router.get()["pending"]:
        time.sleep(POLL_SECONDS)


def send_turn(router: RouterClient, state: str, turn: str | bytes) -> dict:
    """Return the step after `turn`: audio, text, or keys that end with "#"."""
    is_keyed = isinstance(turn, str) and turn.endswith("#")
    body = {"json": {"digits": turn}} if is_keyed else build_utterance_body(turn)
    return assert_success(router.request("POST", "/dialogue", params={"state": state}, **body))


def run_dialogue(router: RouterClient, turns: Turns, **first_body: object) -> dict:
    step = assert_success(router.request("POST", "/dialogue", json=first_body))
    for turn in turns:
        step = send_turn(router, step["state"], turn)
    return step


def measure_call(router: RouterClient, turns: Turns, **first_body: object) -> float:
    """Return the CPU milliseconds per step of a dialogue of `turns`, which ends in a transfer."""
    run = partial(run_dialogue, router, turns, test=True, **first_body)  # trains nothing
    assert run()["target"] == "queue:bills"
    total_ms = measure_cpu_ms(router.server, lambda: [run() for _ in range(TYPED_REPEATS)])
    return total_ms / TYPED_REPEATS / (len(turns) + 1)


def measure_turns(router: RouterClient, previous_turns: Turns, turns: Turns) -> float:
    """Return the mean CPU milliseconds of each of `turns` as the turn after `previous_turns`."""
    states = [run_dialogue(router, previous_turns)["state"] for _ in turns]
    send_turn(router, run_dialogue(router, previous_turns)["state"], turns[0])  # loads the models
    router.wait_until_idle()
    send = partial(send_turn, router)
    return measure_cpu_ms(router.server, lambda: list(map(send, states, turns))) / len(turns)


def print_ratio(label: str, baseline_ms: float, feature_ms: float) -> None:
    print_row([label, f"{baseline_ms:.1f}", f"{feature_ms:.1f}", f"{feature_ms / baseline_ms:.2f}"])


def measure_destination_features(plain: RouterClient) -> None:
    server, turns = plain.server, [REQUEST, "1#"]
    baseline_ms = measure_call(plain, turns)
    print_ratio("step, attributes", baseline_ms, measure_call(plain, turns, attributes=ATTRIBUTES))
    news = {"announcements": ANNOUNCEMENTS}
    router = create_router(server, news, **news)
    print_ratio("step, announcements", baseline_ms, measure_call(router, [*turns, "1#"]))
    router = create_router(server, {}, collect=FIELDS)
    numbers = [synthesize_speech(" ".join(LONGEST_NUMBER))] * SPOKEN_REPEATS
    spoken_ms = measure_turns(router, turns, numbers)
    keyed_ms = measure_call(router, turns + [f"{LONGEST_NUMBER}#"] * len(FIELDS))
    print_ratio("step, keyed fields", baseline_ms, keyed_ms)
    print_ratio(
        "spoken number, beside it as a request", measure_turns(plain, [], numbers), spoken_ms
    )


def encode_spreadsheet(people: Sequence[directory_data.Person]) -> bytes:
    rows = [(*person, number, number) for number, person in enumerate(people, 10_000)]
    file = io.StringIO()
    csv.writer(file).writerows([("name", "department", "extension", "target"), *rows])
    return file.getvalue().encode()


def encode_request(request: directory_data.NameRequest) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, directory_data.synthesize_request(request), SAMPLE_RATE, format="WAV")
    return file.getvalue()


def measure_directory(plain: RouterClient, people: list[directory_data.Person]) -> None:
    router = create_router(plain.server, {})

    def measure_operations(count: int) -> dict[str, float]:
        def send_request(method: str, path: str, **arguments: object) -> None:
            router.request(method, path, **arguments).raise_for_status()

        file = {"params": {"filename": "staff.csv"}, "content": encode_spreadsheet(people[:count])}
        operations = {
            "import": partial(send_request, "PUT", "/directory", **file),
            "grammar build": partial(wait_for_background_jobs, router),
            "export as JSON": partial(send_request, "GET", "/directory"),
            "export as YAML": partial(send_request, "GET", "/config"),
            "export as an archive": partial(send_request, "GET", "/archive"),
            "change of a setting": partial(router.update_settings, k=2 + count // len(people)),
        }
        return {name: measure_cpu_ms(router.server, each) for name, each in operations.items()}

    tenth, full = measure_operations(len(people) // 10), measure_operations(len(people))
    for name, tenth_ms in tenth.items():
        print_ratio(f"{name}, beside a tenth of the names", max(tenth_ms, 1), full[name])
    split = directory_data.SPLITS["dev"]
    requests = directory_data.list_requests(
        people[: 2 * TYPED_REPEATS], split.person_templates, split.voices
    )
    flite_requests = [each for each in requests if each.voice == "slt"][: 2 * SPOKEN_REPEATS]
    for label, turns in {
        "typed name": [each.text for each in requests],
        "typed topic": [REQUEST] * len(requests),
        "spoken name": list(map(encode_request, flite_requests)),
        "spoken topic": [synthesize_speech(REQUEST)] * len(flite_requests),
    }.items():
        costs = (measure_turns(each, [], turns) for each in (plain, router))
        print_ratio(f"{label}, {len(people)} names", *costs)


def measure_costs(
    names_directory: Path,
    model: Annotated[str, typer.Option(help="A Vosk model's directory.")],
    destination_features: Annotated[bool, typer.Option(help="Or only the directory.")] = True,
) -> None:
    with tempfile.TemporaryDirectory() as data, Server(data, "--model", model) as server:
        plain = create_router(server, {})
        print_row(["work", "CPU ms without", "CPU ms with", "ratio"], header=True)
        if destination_features:
            measure_destination_features(plain)
        people = directory_data.generate_people(names_directory, directory.MAX_ENTRIES)
        measure_directory(plain, people)


if __name__ == "__main__":
    typer.run(measure_costs)
