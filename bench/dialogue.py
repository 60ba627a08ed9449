"""End-to-end dialogues: duration, turn count and the rate of correct transfers.

    python -m bench.dialogue DATA --model MODEL [--baseline CHECKOUT] [--only LINE]

DATA holds text/, hard-callers/ and phone-calls/.
CHECKOUT is one of release 0.1.0, to measure instead.
Durations are computed from audio lengths, so they do not depend on machine load.
"""

import argparse
import csv
import io
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean
from typing import Any

from bench.dialogue_callers import TWILIO_TOKEN, SimulatedCaller
from bench.learning_data import print_row
from bench.phone_calls import load_calls
from harness.routers import RouterClient, assert_success
from harness.servers import Server

CsvRow = dict[str, str]

FALLBACK = "anyone"
COLUMN_TITLES = (
    "calls, s from request, waiting, barging in, s from greeting, turns, options, right, wrong"
)

SCENARIOS = {  # (text dataset, examples per destination)
    "phone-calls": None,
    "clinic": None,
    "banking77": ("banking77", 5),
    "hwu64": ("hwu64", 5),
    "banking77-grown": ("banking77", 30),
}


@dataclass(frozen=True)
class DialogueScenario:
    examples: list[CsvRow]
    requests: list[CsvRow]
    """Each has a `destination`, and a `text` or the path of its `audio`."""

    @property
    def is_spoken(self) -> bool:
        return "audio" in self.requests[0]

    @property
    def prompts(self) -> dict[str, str]:
        return {row["destination"]: row["prompt"] for row in self.examples if row["prompt"]}

    def transcribe_requests(self, router: RouterClient) -> "DialogueScenario":
        """Return the scenario with the transcript that `router` gives each recording."""
        recordings = (Path(row["audio"]).read_bytes() for row in self.requests)
        texts = [router.post_call(audio, test=True)["transcript"] for audio in recordings]
        requests = [row | {"text": text} for row, text in zip(self.requests, texts, strict=True)]
        return replace(self, requests=requests)

    def generate_callers(self, count: int, seed: int) -> Iterator[SimulatedCaller]:
        """Yield up to `count` callers. A retry uses another sentence of the same destination."""
        rng, prompts, texts = random.Random(seed), self.prompts, defaultdict(list)
        for row in self.requests:
            texts[row["destination"]].append(row["text"])
        for index, row in enumerate(rng.sample(self.requests, min(count, len(self.requests)))):
            destination = row["destination"]
            others = [text for text in texts[destination] if text != row["text"]] or [
                prompts[destination]
            ]
            attempts = [row["text"], *rng.choices(others, k=3)]
            yield SimulatedCaller(
                f"CA{index}", destination, attempts, index % 2 == 0, index % 3 == 0, prompts
            )


class BaselineServer(Server):
    """The service as release 0.1.0 ran it."""

    checkout: Path

    def launch(self) -> "BaselineServer":
        command = [sys.executable, "-m", "service.cli", "serve", "--data", self.data, *self.options]
        # Its subprocesses do not import from the working directory.
        self.env["PYTHONPATH"] = os.pathsep.join([str(self.checkout), *sys.path])
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                command, env=self.env, cwd=self.checkout, stdout=log, stderr=log
            )
        return self


def read_rows(path: Path) -> list[CsvRow]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def load_scenario(data: Path, name: str, seed: int) -> DialogueScenario:
    if name == "phone-calls":
        turns = load_calls(data, "test")
        requests = [{"audio": str(turn.audio_path), "destination": turn.label} for turn in turns]
        return DialogueScenario(read_rows(data / name / "examples.csv"), requests)
    if not (dataset := SCENARIOS[name]):
        calls = read_rows(data / "hard-callers" / "calls.csv")
        labelled_calls = [row for row in calls if row["destination"]]
        return DialogueScenario(read_rows(data / "hard-callers" / "examples.csv"), labelled_calls)
    rows, examples_by_destination = (
        read_rows(data / "text" / f"{dataset[0]}.csv"),
        defaultdict(list),
    )
    random.Random(seed).shuffle(rows)
    for row in rows:
        row["prompt"] = row["destination"].replace("_", " ").strip("?").lower()
        if (
            row["split"] == "train"
            and len(examples_by_destination[row["destination"]]) < dataset[1]
        ):
            examples_by_destination[row["destination"]].append(row)
    examples = [row for each in examples_by_destination.values() for row in each]
    return DialogueScenario(examples, [row for row in rows if row["split"] == "test"])


def create_router(
    server: Server, scenario: DialogueScenario, overrides: dict[str, Any]
) -> RouterClient:
    """Create a router for `scenario`. Only spoken requests need an adapted language model."""
    dialogue_settings = {"twilio_hearing": "transcript", **overrides.get("dialogue", {})}
    settings = {
        "fallback": f"queue:{FALLBACK}",
        "vocabulary": "adaptive" if scenario.is_spoken else "generic",
        "dialogue": dialogue_settings,
    }
    router = RouterClient(server).update_settings(**overrides | settings)
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(["text", "destination", "prompt", "target"])
    for row in scenario.examples:
        writer.writerow([row["text"], row["destination"], row["prompt"], get_target(row)])
    path = "/imports?filename=examples.csv"
    assert_success(router.request("POST", path, content=file.getvalue(), timeout=None))
    if "emergency" in scenario.prompts and not isinstance(server, BaselineServer):
        assert_success(router.request("PUT", "/destinations/emergency", json={"priority": True}))
    return router


def get_target(row: CsvRow) -> str:
    return f"queue:{row['destination'].strip('?')}"


def compute_metrics(callers: Sequence[SimulatedCaller]) -> list[str]:
    def format_seconds_after_request(subset: Sequence[SimulatedCaller]) -> str:
        return f"{mean(caller.seconds - caller.request_end_seconds for caller in subset):.1f}"

    correct_rate = mean(
        caller.reached_destination == caller.intended_destination.strip("?") for caller in callers
    )
    misroute_rate = mean(
        caller.reached_destination not in (caller.intended_destination.strip("?"), FALLBACK)
        for caller in callers
    )
    return [
        format_seconds_after_request(callers),
        format_seconds_after_request([caller for caller in callers if caller.waits_for_prompt]),
        format_seconds_after_request([caller for caller in callers if not caller.waits_for_prompt]),
        f"{mean(caller.seconds for caller in callers):.1f}",
        f"{mean(caller.turn_count for caller in callers):.2f}",
        f"{mean(count for caller in callers for count in caller.option_counts):.2f}",
        f"{100 * correct_rate:.1f}",
        f"{100 * misroute_rate:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--baseline", type=Path, help="measure this checkout instead")
    parser.add_argument("--only", choices=SCENARIOS, nargs="+", default=list(SCENARIOS))
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--settings", type=json.loads, default={}, help="the router's, as JSON")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    BaselineServer.checkout = arguments.baseline
    print_row(["line", *COLUMN_TITLES.split(", ")], header=True)
    options = "--model", arguments.model, "--twilio-token", TWILIO_TOKEN
    with (
        tempfile.TemporaryDirectory() as directory,
        (BaselineServer if arguments.baseline else Server)(directory, *options) as server,
    ):
        for name in arguments.only:
            scenario = load_scenario(arguments.data, name, arguments.seed)
            router = create_router(server, scenario, arguments.settings)
            if scenario.is_spoken:
                scenario = scenario.transcribe_requests(router.wait_until_idle())
            callers = list(scenario.generate_callers(arguments.calls, arguments.seed))
            for caller in callers:
                caller.run_dialogue(router)
            assert_success(router.request("DELETE"))
            print_row([name, len(callers), *compute_metrics(callers)])


if __name__ == "__main__":
    main()
