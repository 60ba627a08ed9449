"""The CPU cost of reporting every call's outcome, on a router with 20,000 retained calls.

CPU time is summed over the service, its subprocesses and Redis, until background work has ended.
The calls are typed, which makes them cheap and the ratio conservative.
"""

import argparse
import csv
import itertools
import random
import tempfile
from pathlib import Path

import psutil
from threadpoolctl import threadpool_limits

from bench.scale import build_record
from callrouter.learner.encoder import Encoder
from callrouter.learner.model import RoutingModel
from callrouter.learner.trial import Trial
from callrouter.service.actions.archive import Archive
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.pipeline.preprocessing import Preprocessor
from callrouter.service.store.meta import RouterMeta
from harness.routers import RouterClient, assert_success
from harness.servers import Server, wait_until

STORED_SENTENCE_COUNT = 2_000
REPORT_LAG_CALLS = 20
CORRECTION_INTERVAL = 10  # one report in this many differs from the caller's choice


def build_archive(requests, names, call_count):
    """Return an archive of `call_count` calls. It has no model, so its import rebuilds one."""
    preprocessor, rng = Preprocessor(Encoder()), random.Random(1)
    ids = {name: f"d{number}" for number, name in enumerate(names, 1)}
    trials = [
        Trial(
            preprocessor.process_text(text).utterance,
            ids[name],
            (ids[name], *rng.sample([id for id in ids.values() if id != ids[name]], 2)),
        )
        for text, name in requests
    ]
    settings = RouterSettings(encoder=preprocessor.encoder.name, retained_calls=2 * call_count)
    return Archive(
        encoder="",
        config=Config(
            settings=settings, destinations={id: Destination(name=n) for n, id in ids.items()}
        ),
        meta=RouterMeta(uid="", config_version="", head=0, trial_count=call_count),
        records=list(itertools.starmap(build_record, enumerate(rng.choices(trials, k=call_count)))),
        model=RoutingModel().to_bytes(),
        compacted_models={},
        artifacts={},
        daily={},
    ).to_bytes()


def measure_cpu_seconds(router, work):
    def read_cpu_seconds():
        service = psutil.Process(router.server.process.pid)
        return sum(sum(each.cpu_times()[:2]) for each in [service, *service.children(True)])

    def is_rebuilt():  # polls Redis directly, which costs the service nothing
        return (
            len(set(redis.hmget(f"callrouter:{{{router.name}}}:meta", "built", "generation"))) == 1
        )

    redis, before = router.server.redis(), read_cpu_seconds()
    work()
    wait_until(is_rebuilt, 3600)
    router.wait_until_idle()
    return read_cpu_seconds() - before


def place_call(router, text):
    """Place a call whose caller takes the first option. Return its id and options, if any."""
    call = router.post_call(text)
    options = [option["destination"] for option in call["options"]]
    if options:
        assert_success(router.post_choice(call, options[0]))
    return call["call_id"], options


def report_outcome(router, call, is_correction):
    call_id, options = call
    if options:
        path = f"{router.path}/calls/{call_id}/destination"
        assert_success(router.server.ivr.put(path, json={"destination": options[-is_correction]}))


def place_reported_calls(router, texts):
    calls = []
    for index, text in enumerate([*texts, *[None] * REPORT_LAG_CALLS], -REPORT_LAG_CALLS):
        if text:
            calls.append(place_call(router, text))
        if index >= 0:
            report_outcome(router, calls[index], index % CORRECTION_INTERVAL == 0)


def run_benchmark(router, archive, texts):
    def import_archive():
        assert_success(router.request("PUT", "/archive", content=archive, timeout=600))

    print(f"Import with a full rebuild: {measure_cpu_seconds(router, import_archive):.1f} s")
    count, calls = len(texts) // 2, []
    plain = measure_cpu_seconds(
        router, lambda: calls.extend(place_call(router, text) for text in texts[:count])
    )
    print(f"{count} calls with choices: {plain:.1f} s")
    for call in calls[-REPORT_LAG_CALLS:][:2]:
        single = measure_cpu_seconds(router, lambda call=call: report_outcome(router, call, True))
        print(f"One correction on an idle router: {single:.2f} s")
    reported = measure_cpu_seconds(router, lambda: place_reported_calls(router, texts[count:]))
    print(f"{count} calls with choices and reports: {reported:.1f} s, {reported / plain:.2f} times")
    redis, prefix = router.server.redis(), f"callrouter:{{{router.name}}}:"
    for key in ("records", "checkpoint", "savepoints"):
        print(f"Redis {key}: {redis.memory_usage(prefix + key, samples=0) / 1e6:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", required=True, help="a Vosk model directory")
    parser.add_argument("--retained", type=int, default=20_000)
    parser.add_argument("--calls", type=int, default=400)
    arguments = parser.parse_args()
    with (arguments.data / "text" / "banking77.csv").open() as file:
        rows = [(row["text"], row["destination"]) for row in csv.DictReader(file)]
    requests = random.Random(0).sample(rows, STORED_SENTENCE_COUNT + 2 * arguments.calls)
    names = sorted({name for _, name in rows})
    with threadpool_limits(1):
        archive = build_archive(requests[:STORED_SENTENCE_COUNT], names, arguments.retained)
    texts = [text for text, _ in requests[STORED_SENTENCE_COUNT:]]
    with tempfile.TemporaryDirectory() as data, Server(data, "--model", arguments.model) as server:
        run_benchmark(RouterClient(server, "large"), archive, texts)


if __name__ == "__main__":
    main()
