"""The routers that the weights are fitted on. None uses a test split or a scoring business."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from bench.cold_start import BUSINESS_DATASETS, split_sentences
from bench.learning_data import load_dataset, shuffle_calls, take_per_destination
from bench.nlu_data import load_business_lines, load_written_datasets, read_rows
from bench.phone_calls import load_calls, load_examples
from bench.regression.embedding_cache import DiskCachedEncoder
from bench.second_pass import open_offline_router, train_router
from callrouter.asr.text_normalization import normalize_text
from callrouter.learner.encoder import DEFAULT_ENCODER
from callrouter.learner.replay import LabelledUtterance
from callrouter.learner.trial import Utterance
from callrouter.service.importers import ImportOptions, read_path
from callrouter.service.pipeline.examples import Example, prepare_examples, read_caller_input

LARGE_DATASETS = ("banking77", "hwu64")
CATCH_ALL_DOMAINS = ("general", "qa")

Calls = list[LabelledUtterance]
get_encoder = cache(partial(DiskCachedEncoder, DEFAULT_ENCODER))


@dataclass
class Scenario:
    group: str
    """Each group has the same weight in a fit."""
    examples: Calls
    calls: Calls
    k: int = 0
    """The number of options on which calls get feedback. 0 for no feedback."""
    titles: dict[str, Sequence[str]] = field(default_factory=dict)
    off_topic: list[Utterance] = field(default_factory=list)
    earlier_calls: Calls = field(default_factory=list)
    """Learned before `calls` and `off_topic` are scored by the off-topic model."""


@cache
def load_training_split(data_directory: Path, name: str) -> Calls:
    rows = read_rows(data_directory / "text" / f"{name}.csv")
    pairs = zip(load_dataset(data_directory, name), rows, strict=True)
    return shuffle_calls([call for call, row in pairs if row["split"] == "train"], 0)


def iter_ranking_scenarios(data_directory: Path) -> Iterator[Scenario]:
    """Yield the typed scenarios for the scorer."""
    for seed, name in enumerate(LARGE_DATASETS):
        calls = shuffle_calls(load_training_split(data_directory, name), seed)
        names = _list_destinations(calls)
        for k in 1, 3:
            yield Scenario(f"online, k={k}", [], shuffle_calls(calls, k)[:900], k)
        yield Scenario("grown", calls[:4000], calls[-500:], 1)
        yield _build_new_router("four examples", calls, 4, [])
        joined = [(utterance, str(names.index(label) // 5)) for utterance, label in calls]
        yield Scenario("several topics each", joined[:400], joined[-400:], 3)
        random = np.random.default_rng(seed)
        skewed = [call for call in calls if random.random() < 4 / (1 + names.index(call[1]))]
        yield Scenario("skewed traffic", take_per_destination(calls[::-1], 3), skewed[:900], 3)
        established = [call for call in calls[:2500] if call[1] in names[8:]]
        arrivals = [call for call in calls[2500:] if call[1] in names[:8] or random.random() < 0.3]
        yield Scenario("new destinations", established, arrivals[:400], 1)
    yield from _iter_businesses()


def iter_off_topic_scenarios(data_directory: Path) -> Iterator[Scenario]:
    """Yield routers of many sizes and breadths, each with requests that it does not serve."""
    businesses = list(_iter_businesses())
    yield from businesses
    for business in businesses:
        yield Scenario("names only", [], business.calls, 0, business.titles, business.off_topic)
    banking, assistant = (load_training_split(data_directory, name) for name in LARGE_DATASETS)
    strays = [*businesses[0].off_topic, *_list_utterances(assistant[:100])]
    domains = sorted({_get_domain(call) for call in assistant})
    for group, example_count in ("new", 2), ("new", 5), ("grown", 15), ("grown", 40):
        yield _build_new_router(f"banking77, {group}", banking, example_count, strays)
        others = _list_utterances(banking[:150])
        yield _build_new_router(f"hwu64, {group}", assistant, example_count, others)
        # Half of hwu64's domains and a fifth of banking77's intents: broad, with close neighbours.
        served = set(domains[example_count % 2 :: 2]) - set(CATCH_ALL_DOMAINS)
        intents = _list_destinations(banking)[::5]
        narrow = [call for call in banking if call[1] in intents]
        mixed = shuffle_calls([c for c in assistant if _get_domain(c) in served] + narrow, 0)
        others = _list_utterances(c for c in assistant if _get_domain(c) not in served)[:150]
        yield _build_new_router(f"mixed, {group}", mixed, example_count, others)
        yield _build_new_router(f"banking77, {group}", narrow, example_count, strays)
    for name, calls, others in ("banking77", banking, assistant), ("hwu64", assistant, banking):
        router = _build_new_router(f"{name}, online", calls, 1, _list_utterances(others[200:400]))
        yield replace(router, k=3, earlier_calls=calls[-1000:-200])


async def load_spoken_scenarios(data_directory: Path, vosk_model: str) -> list[Scenario]:
    """Return real-voices, learned online, and the `dev` speakers of phone-calls on a new router."""
    async with open_offline_router(vosk_model, False) as router:
        examples = [Example.from_row(row) for row in load_examples(data_directory)]
        await train_router(router, examples)
        prepared = await prepare_examples(router.pipeline, examples, include_phones=True)
        rows = read_path(data_directory / "real-voices" / "calls.csv", ImportOptions()).rows
        openings, orders = [], []
        for turn in load_calls(data_directory, "dev")[:200]:
            result = await router.pipeline.route_utterance(turn.read_recording())
            openings.append((result.record.utterance, turn.label))
    async with open_offline_router(vosk_model, False) as router:
        for row in rows:
            result = await router.pipeline.route_utterance(read_caller_input(row))
            orders.append((result.record.utterance, row.destination))
    typed = [(example.utterance, example.destination.name) for example in prepared]
    return [
        Scenario("phone-calls", typed, openings, 0, {name: [name] for _, name in typed}),
        *(Scenario("real-voices", [], shuffle_calls(orders, k), k) for k in (1, 3)),
    ]


def _iter_businesses() -> Iterator[Scenario]:
    tuning = BUSINESS_DATASETS["tuning"]
    strays = [_encode_text(text) for text in split_sentences(tuning["off_topic"])]
    for destinations in tuning["businesses"].values():
        examples, calls = (
            [
                (_encode_text(text), name)
                for name, entry in destinations.items()
                for text in split_sentences(entry[column])
            ]
            for column in (1, 2)
        )
        titles: dict[str, Sequence[str]] = {n: (n, entry[0]) for n, entry in destinations.items()}
        yield Scenario("small businesses", examples, calls, 0, titles, strays)
    for group, datasets in (
        ("small businesses", load_written_datasets("tuning")),
        ("business lines", load_business_lines("tuning")),
    ):
        for dataset in datasets:
            examples = [(_encode_text(t), n) for n, ts in dataset.examples.items() for t in ts]
            calls = [
                (_encode_text(text), expected[0])
                for kind in ("plain", "short", "disfluent", "rambling")
                for text, expected in dataset.calls[kind]
                if expected
            ]
            titles = {name: (name, dataset.get_prompt(name)) for name in dataset.examples}
            off_topic = [_encode_text(text) for text, _ in dataset.calls["off_topic"]]
            yield Scenario(group, examples, calls, 0, titles, off_topic + strays)


def _build_new_router(
    group: str, calls: Calls, example_count: int, off_topic: list[Utterance]
) -> Scenario:
    examples = take_per_destination(calls[:-200], example_count)
    titles: dict[str, Sequence[str]] = {name: [name] for _, name in examples}
    return Scenario(group, examples, calls[-200:], 0, titles, off_topic)


def _encode_text(text: str) -> Utterance:
    words = tuple(normalize_text(text))
    return Utterance(words, vector=get_encoder().encode(words))


def _list_destinations(calls: Calls) -> list[str]:
    return list(dict.fromkeys(name for _, name in calls))


def _list_utterances(calls: Iterable[LabelledUtterance]) -> list[Utterance]:
    return [utterance for utterance, _ in calls]


def _get_domain(call: LabelledUtterance) -> str:
    return call[1].partition("_")[0]
