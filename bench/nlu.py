"""NLU accuracy on requests: python -m bench.nlu DATA WHAT [--use tuning]."""

import argparse
import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from statistics import mean, median

import numpy as np
from threadpoolctl import threadpool_limits

from bench.learning_data import print_row
from bench.nlu_data import (
    HARD_CATEGORIES,
    NluDataset,
    add_composed_requests,
    load_business_lines,
    load_clinic_dataset,
    load_public_dataset,
    load_signal_calls,
    load_written_datasets,
    strip_punctuation,
)
from callrouter.service.domain.responses import RoutingResponse
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.pipeline.routing_policy import FIRST_TURN, TurnContext

PLAIN_CALL_COUNT, COMPOSED_CALL_COUNT = 600, 200
PUBLIC_DATASETS = ("banking77", "hwu64")


def format_hit_rate(hits: Iterable[bool]) -> str:
    return f"{100 * mean(map(float, hits)):.1f}"


def get_presented_names(call: RoutingResponse) -> list[str]:
    """Return the destinations that `call` presents or routes to."""
    return [option.destination for option in call.options[: call.ask or call.action == "route"]]


def is_handled(kind: str, presented: list[str], expected: list[str]) -> bool:
    """Return whether the first `presented` option is `expected`, or for `kind` "two", both are.

    If nothing is expected, nothing may be presented.
    """
    if kind == "two":
        return set(expected) <= set(presented)
    return presented[0] in expected if presented else not expected


async def route_texts(router: Pipeline, texts: Iterable[str]) -> list[RoutingResponse]:
    return [(await router.route_utterance(text)).response for text in texts]


def build_composed_dataset(
    data: Path, name: str, split: str, examples_per_destination: int | None = 5
) -> NluDataset:
    dataset = load_public_dataset(data, name, split, examples_per_destination)
    add_composed_requests(dataset, split, COMPOSED_CALL_COUNT)
    plain_calls = dataset.calls["plain"]
    dataset.calls["plain"] = plain_calls[:PLAIN_CALL_COUNT]
    negatives = [call for call in plain_calls if " not " in call[0] or "n't" in call[0]]
    dataset.calls["true negatives"] = negatives[:COMPOSED_CALL_COUNT]
    return dataset


def rank_without_segmentation(router: Pipeline, text: str) -> list[str]:
    """Return the destinations that the learner alone presents for `text`."""
    config, utterance = router.config, router.models.preprocessor.build_text_utterance(text)
    router.model.update_label_embeddings(config, router.models.preprocessor)
    decision = router.model.rank_destinations(
        utterance, config.settings.policy, list(config.destinations)
    )
    return [
        config.get_destination_name(option.destination)
        for option in decision.options[: decision.prompt_option_count]
    ]


async def measure_requests(data: Path, split: str) -> None:
    datasets = [
        *load_written_datasets(split),
        *(build_composed_dataset(data, name, split) for name in PUBLIC_DATASETS),
    ]
    if split == "scoring":
        datasets += [
            load_clinic_dataset(data),
            build_composed_dataset(data, "banking77", split, None),
        ]
    print_row(["router", "requests", "number", "learner alone", "typed", "no punctuation"], True)
    for dataset in datasets:
        router = await dataset.build_pipeline()
        for kind in filter(dataset.calls.get, ("plain", "true negatives", *HARD_CATEGORIES)):
            texts, expected = zip(*dataset.calls[kind], strict=True)
            runs = [[rank_without_segmentation(router, text) for text in texts]]
            for variants in texts, map(strip_punctuation, texts):
                runs.append(list(map(get_presented_names, await route_texts(router, variants))))
            cells = [
                format_hit_rate(
                    is_handled(kind, presented, labels)
                    for presented, labels in zip(run, expected, strict=True)
                )
                for run in runs
            ]
            print_row([dataset.name, kind, len(texts), *cells])


async def measure_lines(data: Path, split: str) -> None:
    """Measure each kind of request on new lines of about 29 destinations, without punctuation."""
    hits: dict[str, dict[str, list[bool]]] = defaultdict(dict)
    datasets = load_business_lines(split)
    for dataset in datasets:
        router = await dataset.build_pipeline()
        for kind, calls in dataset.calls.items():
            responses = await route_texts(router, (strip_punctuation(text) for text, _ in calls))
            hits[kind][dataset.name] = [
                is_handled(kind, get_presented_names(response), expected)
                for response, (_, expected) in zip(responses, calls, strict=True)
            ]
    print_row(["requests", "number", *(dataset.name for dataset in datasets), "all"], True)
    for kind, hits_by_line in hits.items():
        all_hits = list(chain(*hits_by_line.values()))
        print_row([kind, len(all_hits), *map(format_hit_rate, [*hits_by_line.values(), all_hits])])


async def measure_signals(data: Path, split: str) -> None:
    """Measure threats to life and system intents, and the ordinary calls mistaken for them."""
    texts_by_kind = load_signal_calls(split)
    datasets = [
        *load_business_lines(split),
        *(dataset for dataset in load_written_datasets(split) if dataset.language == "en"),
        *(load_public_dataset(data, name, split) for name in PUBLIC_DATASETS),
    ]
    outcomes = {
        "threat, found": ("threat", "emergency"),
        "harmless, taken for one": ("harmless", "emergency"),
        "person, found": ("person", "person"),
        "vague, found": ("vague", "vague"),
        "ordinary, taken for a threat": ("ordinary", "emergency"),
        "for person": ("ordinary", "person"),
        "for vague": ("ordinary", "vague"),
    }
    print_row(["router", *outcomes], True)
    for dataset in datasets + [load_clinic_dataset(data)] * (split == "scoring"):
        router = await dataset.build_pipeline()
        kinds = ("plain", "short", "disfluent", "rambling", "negated", "story")
        ordinary = [text for kind in kinds for text, _ in dataset.calls[kind]][:PLAIN_CALL_COUNT]
        reasons = {
            kind: [
                "emergency" if get_presented_names(call) == [dataset.priority] else call.reason
                for call in await route_texts(router, texts)
            ]
            for kind, texts in (texts_by_kind | {"ordinary": ordinary}).items()
        }
        rates = (
            format_hit_rate(reason == expected for reason in reasons[kind])
            for kind, expected in outcomes.values()
        )
        print_row([dataset.name, *rates])


async def measure_urgent(data: Path, split: str) -> None:
    names = ("compromised_card", "lost_or_stolen_card") if split == "scoring" else ("pin_blocked",)
    datasets = [
        *load_written_datasets(split),
        *(load_public_dataset(data, "banking77", split, 5, name) for name in names),
    ]
    print_row(
        [
            "router",
            "urgent calls",
            "found",
            "sent at once",
            "ordinary calls",
            "burdened",
            "sent at once",
        ],
        True,
    )
    for dataset in datasets + [load_clinic_dataset(data)] * (split == "scoring"):
        router, cells = await dataset.build_pipeline(), []
        others = (
            entry for kind, calls in dataset.calls.items() if kind != "urgent" for entry in calls
        )
        ordinary = [text for text, expected in others if dataset.priority not in expected][
            :PLAIN_CALL_COUNT
        ]
        for texts in [text for text, _ in dataset.calls["urgent"]], ordinary:
            calls = await route_texts(router, texts)
            found = format_hit_rate(
                dataset.priority in get_presented_names(call) or call.reason == "emergency"
                for call in calls
            )
            cells += [len(calls), found, format_hit_rate(call.action == "route" for call in calls)]
        print_row([f"{dataset.name} ({dataset.priority})", *cells])


async def measure_retries(data: Path, split: str) -> None:
    """Measure retries: the caller rejects every presented option, then rephrases the request."""
    print_row(["router", "second tries", "as a new call", "without the refused"], True)
    for name in PUBLIC_DATASETS:
        dataset, rng, hits = load_public_dataset(data, name, split), random.Random(0), []
        router, calls = await dataset.build_pipeline(), dataset.calls["plain"]
        for text, expected in calls[:1500]:
            first = await router.route_utterance(text)
            if first.response.ask and expected[0] not in get_presented_names(first.response):
                retry_text = rng.choice([t for t, w in calls if w == expected and t != text])
                turns = FIRST_TURN, TurnContext(first.record.offered[: first.response.ask])
                results = [await router.route_utterance(retry_text, turn=turn) for turn in turns]
                hits.append(
                    [get_presented_names(result.response)[:1] == expected for result in results]
                )
        print_row([dataset.name, len(hits), *map(format_hit_rate, zip(*hits, strict=True))])


async def measure_speed(data: Path, split: str) -> None:
    """Processor time of the whole typed path, on a router with a priority destination."""
    dataset = load_public_dataset(data, "banking77", split, 5, "compromised_card")
    add_composed_requests(dataset, split, COMPOSED_CALL_COUNT)
    router = await dataset.build_pipeline()
    await router.route_utterance("hello")
    groups = {
        kind: [text for text, _ in dataset.calls[kind][:COMPOSED_CALL_COUNT]]
        for kind in ("plain", *HARD_CATEGORIES)
    }
    for size in 500, 1000, 2000:
        stories = groups["story"]
        groups[f"{size} characters"] = [". ".join(stories[n : n + 30])[:size] for n in range(20)]
    print_row(["requests", "mean words", "median ms", "95th percentile ms"], True)
    for kind, texts in groups.items():
        times = []
        for text in texts:
            started = time.process_time()
            await router.route_utterance(text)
            times.append(1000 * (time.process_time() - started))
        words = mean(len(text.split()) for text in texts)
        print_row([kind, f"{words:.0f}", f"{median(times):.1f}", f"{np.quantile(times, 0.95):.1f}"])


if __name__ == "__main__":
    runs = {
        "requests": measure_requests,
        "urgent": measure_urgent,
        "second_tries": measure_retries,
        "speed": measure_speed,
        "lines": measure_lines,
        "signals": measure_signals,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("what", choices=runs)
    parser.add_argument("--use", choices=("scoring", "tuning"), default="scoring")
    arguments = parser.parse_args()
    with threadpool_limits(1):  # as in the service
        asyncio.run(runs[arguments.what](arguments.data, arguments.use))
