"""Call latency, Redis memory and start-up time of one router as its trials grow.

Sending a million calls would take hours. So each size is set up as the service would hold it:
the newest calls as records, and all earlier ones in the compacted model. The last 1,900 trials go
through HTTP. They are the ones timed, and leave a restart nearly its longest journal to replay.
"""

import argparse
import csv
import itertools
import random
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from threadpoolctl import threadpool_limits

from callrouter.learner.encoder import Encoder
from callrouter.learner.model import RoutingModel
from callrouter.learner.trial import Trial
from callrouter.service.actions.archive import Archive
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.records import Record, to_record_fields
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.pipeline.preprocessing import Preprocessor
from callrouter.service.store.meta import RouterMeta
from harness.routers import RouterClient, assert_success
from harness.servers import Server

DESTINATION_COUNT = 500
SENTENCE_COUNT = 12_000
LIVE_CALL_COUNT = 1_900
RETAINED_CALL_COUNT = Config().settings.retained_calls - LIVE_CALL_COUNT
BRANDS = ("north", "south", "east", "west")


def load_requests(data):
    """Banking77's and HWU64's destinations, once for each brand."""
    rows = [
        row
        for name in ("banking77", "hwu64")
        for row in csv.DictReader((data / "text" / f"{name}.csv").open())
    ]
    all_requests = [
        (f"{b} {row['text']}", f"{b} {row['destination']}") for b in BRANDS for row in rows
    ]
    names = list(dict.fromkeys(name for _, name in all_requests))[:DESTINATION_COUNT]
    ids = {name: f"d{number}" for number, name in enumerate(names, 1)}
    known = [(text, ids[name]) for text, name in all_requests if name in ids]
    return names, random.Random(0).sample(known, SENTENCE_COUNT + LIVE_CALL_COUNT)


def generate_trials(pool, preprocessor):
    """Yield trials from `pool` indefinitely, with a top-1 error rate of 1/7."""
    rng = random.Random(1)
    utterances = [(preprocessor.process_text(text).utterance, id) for text, id in pool]
    while True:
        utterance, id = rng.choice(utterances)
        others = (f"d{number + 1}" for number in rng.sample(range(DESTINATION_COUNT), 3))
        offered = [other for other in others if other != id][:2]
        offered.insert(0 if rng.random() > 1 / 7 else 1, id)
        yield Trial(utterance, id, tuple(offered))


def build_record(number, trial):
    now = time.time()
    return Record(
        id=f"{number:032x}",
        time=now,
        answered=now,
        action="offer",
        offered=trial.offered,
        probabilities=(0.8, 0.1, 0.05),
        algorithm="default",
        k=3,
        chosen=trial.chosen,
        caller_answered=True,
        caller_choice=trial.chosen,
        **to_record_fields(trial.utterance),
    )


def prepare_archives(names, pool, sizes, directory):
    preprocessor, model, learned = Preprocessor(Encoder()), RoutingModel(), 0
    stream = generate_trials(pool, preprocessor)
    config = Config(
        settings=RouterSettings(encoder=preprocessor.encoder.name),
        destinations={f"d{n}": Destination(name=x) for n, x in enumerate(names, 1)},
    )
    model_key = config.get_compacted_model_key(config.settings)
    for size in sizes:
        retained_count = min(size - LIVE_CALL_COUNT, RETAINED_CALL_COUNT)
        for trial in itertools.islice(stream, size - LIVE_CALL_COUNT - retained_count - learned):
            model.learn(trial, 3)
        base = {model_key: model.to_bytes()} if size - LIVE_CALL_COUNT > retained_count else {}
        recent = list(itertools.islice(stream, retained_count))
        for trial in recent:
            model.learn(trial, 3)
        learned = size - LIVE_CALL_COUNT
        archive = Archive(
            encoder=preprocessor.encoder.name,
            config=config,
            meta=RouterMeta(
                uid="", config_version="", head=0, trial_count=learned, adaptation_version=1
            ),
            records=list(itertools.starmap(build_record, enumerate(recent))),
            model=model.to_bytes(),
            compacted_models=base,
            artifacts={},
            daily={},
        )
        (directory / f"{size}.callrouter").write_bytes(archive.to_bytes())


def measure_archive(archive, names, live, vosk_model):
    with tempfile.TemporaryDirectory() as data:
        with Server(data, "--model", vosk_model) as server:
            router = RouterClient(server, "large")
            assert_success(
                router.request("PUT", "/archive", content=archive.read_bytes(), timeout=600)
            )
            router.wait_until_idle()
            calls, choices = [], []
            for text, id in live:
                name, started = names[int(id[1:]) - 1], time.perf_counter()
                call = router.post_call(text)
                calls.append((answered := time.perf_counter()) - started)
                offered = [option["destination"] for option in call["options"]]
                assert_success(router.post_choice(call, name if name in offered else None))
                choices.append(time.perf_counter() - answered)
            count = router.get()["trials"]
            redis_mb = server.redis().info()["used_memory"] / 1e6
            process_mb = psutil.Process(server.process.pid).memory_info().rss / 1e6
        started = time.perf_counter()
        with server:
            start = time.perf_counter() - started
    call, choice = (statistics.quantiles(latencies, n=100) for latencies in (calls, choices))
    print(
        f"| {count:,} | {call[49] * 1e3:.1f} / {call[98] * 1e3:.1f} | {choice[49] * 1e3:.1f} "
        f"| {redis_mb:.0f} | {process_mb:.0f} | {start:.1f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", help="a Vosk model directory. Without it, only prepare")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--keep", type=Path, default=Path(".cache/scale"), help="prepared routers")
    arguments = parser.parse_args()
    names, pool = load_requests(arguments.data)
    arguments.keep.mkdir(parents=True, exist_ok=True)
    archives = [arguments.keep / f"{size}.callrouter" for size in arguments.sizes]
    if not all(archive.exists() for archive in archives):
        with threadpool_limits(1):
            prepare_archives(names, pool[LIVE_CALL_COUNT:], sorted(arguments.sizes), arguments.keep)
    if arguments.model:
        print("| trials | call ms, median / p99 | choice ms | Redis MB | service MB | start s |")
        for archive in archives:
            measure_archive(archive, names, pool[:LIVE_CALL_COUNT], arguments.model)


if __name__ == "__main__":
    main()
