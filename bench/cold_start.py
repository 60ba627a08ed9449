"""Cold-start accuracy of a new router through the service's pipeline, in percent.

    python -m bench.cold_start DATA [--only typed,businesses,questions] [--draws 3]
    python -m bench.cold_start DATA --only voices,banking --model VOSK_MODEL

`--split tuning` scores the sets on which constants may be chosen.
"""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean

import typer
import yaml

from bench.learning_data import format_percent, print_row
from callrouter.asr.models import find_model
from callrouter.learner.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, Encoder
from callrouter.learner.trial import Vector
from callrouter.service.domain.responses import RoutingResponse
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.importers import ImportOptions, Row, read_path
from callrouter.service.offline.experiment import replay_calls
from callrouter.service.offline.memoization import MemoizedPreprocessor
from callrouter.service.offline.recognition_cache import DiskCachedRecognizer
from callrouter.service.offline.router import OfflineRouter
from callrouter.service.pipeline.examples import Example, prepare_examples, read_caller_input
from callrouter.service.pipeline.model_bundle import ModelBundle

AsyncMetricRows = AsyncIterator[tuple[str, str]]
RoutedCalls = list[tuple[Row, RoutingResponse]]

BUSINESS_DATASETS = yaml.safe_load(
    Path(__file__).with_name("cold_start_businesses.yaml").read_bytes()
)


@dataclass
class ColdStartBenchmark:
    """Each `measure_` method yields (label, value) rows."""

    data: Path
    split: str
    draws: int
    recognizers: DiskCachedRecognizer

    async def measure_typed(self) -> AsyncMetricRows:
        for name, other in ("banking77", "hwu64"), ("hwu64", "banking77"):
            pool, calls = self._split_dataset(name)
            routers = [
                await self._build_router(sample_per_destination(pool, 5, n))
                for n in range(self.draws)
            ]
            label = f"{name}, five examples each"
            yield f"{label}: first option", format_top1_accuracy(await route_calls(routers, calls))
            nameless = await self._build_router(
                sample_per_destination(pool, 5, 0), RouterSettings(use_names=False)
            )
            subset = random.Random(0).sample(calls, 1000)
            for kind, router, rows in [
                ("unchanged", routers[0], subset),
                ("misspelt", routers[0], add_typos(subset)),
                ("without names", nameless, subset),
            ]:
                yield (
                    f"{label}, 1,000 calls, {kind}",
                    format_top1_accuracy(await route_calls([router], rows)),
                )
            out_of_domain_rows = random.Random(0).sample(self._split_dataset(other)[1], 500)
            for kind, rows in (
                ("good", subset),
                (other, out_of_domain_rows),
                ("stray", self._off_topic_rows),
            ):
                yield (
                    f"{label}, rejected: {kind}",
                    format_rejection_rate(await route_calls(routers[:1], rows)),
                )

    async def measure_languages(self) -> AsyncMetricRows:
        for language, name in ("en", "minds14"), ("de", "minds14-de"), ("fr", "minds14-fr"):
            rows, results, off_topic_results = self._read_rows(f"text/{name}.csv"), [], []
            for draw in range(self.draws):
                examples = sample_per_destination(rows, 3, draw)
                router = await self._build_router(examples, language=language)
                results += await route_calls([router], [row for row in rows if row not in examples])
                off_topic_results += await route_calls([router], self._off_topic_rows)
            yield f"{name}, three examples each: first option", format_top1_accuracy(results)
            yield f"{name}, rejected: good", format_rejection_rate(results)
            yield f"{name}, rejected: stray, in English", format_rejection_rate(off_topic_results)

    async def measure_businesses(self) -> AsyncMetricRows:
        results, typo_results, off_topic_results, by_names = [], [], [], []
        for destinations in BUSINESS_DATASETS[self.split]["businesses"].values():
            examples, calls = [], []
            for name, (prompt, training_set, test_set) in destinations.items():
                examples += [
                    Row("", name, text, details={"prompt": prompt})
                    for text in split_sentences(training_set)
                ]
                calls += [Row("", name, text) for text in split_sentences(test_set)]
            routers = [await self._build_router(examples)]
            results += await route_calls(routers, calls)
            typo_results += await route_calls(routers, add_typos(calls))
            off_topic_results += await route_calls(routers, self._off_topic_rows)
            routers[0].pipeline.model = type(routers[0].pipeline.model).from_bytes(None, "default")
            by_names += await route_calls(routers, calls)
        short = [(row, call) for row, call in results if len(row.text.split()) <= 2]
        yield "small businesses: first option", format_top1_accuracy(results)
        yield "small businesses, one or two words", format_top1_accuracy(short)
        yield "small businesses, misspelt", format_top1_accuracy(typo_results)
        yield "small businesses, names and no examples", format_top1_accuracy(by_names)
        yield "small businesses: mean confidence", format_mean_confidence(results)
        yield "small businesses, rejected: good", format_rejection_rate(results)
        yield "small businesses, rejected: stray", format_rejection_rate(off_topic_results)
        yield (
            "small businesses: mean confidence in strays",
            format_mean_confidence(off_topic_results),
        )

    async def measure_questions(self) -> AsyncMetricRows:
        """Five examples each, then 3,000 calls with feedback on the presented options only."""
        for name, other in ("banking77", "hwu64"), ("hwu64", "banking77"):
            rows = self._read_rows(f"text/{name}.csv")
            examples = sample_per_destination(rows, 5, 7)
            training_set = {row.source_location for row in examples}
            calls = random.Random(7).sample(
                [r for r in rows if r.source_location not in training_set], 3000
            )
            for kind, fixed_k in ("fixed three", True), ("short", False):
                router = await self._build_router(examples, RouterSettings(fixed_k=fixed_k))
                results = []
                for row in calls:
                    result = await router.pipeline.route_utterance(row.text)
                    results.append((row, result.response))
                    if result.response.action == "offer":
                        router.record_choice(result.record, row.destination)
                for span, part in ("first 500", results[:500]), ("last 1,500", results[-1500:]):
                    label, option_counts = (
                        f"{name}, {kind}, {span}",
                        [c.ask for _, c in part if c.ask],
                    )
                    yield f"{label}: options a question", f"{fmean(option_counts):.2f}"
                    yield f"{label}: the right one presented", format_presented_recall(part)
                    yield f"{label}: first option", format_top1_accuracy(part)
            out_of_domain_rows = random.Random(0).sample(self._split_dataset(other)[1], 500)
            yield f"{name}, grown, rejected: good", format_rejection_rate(results[-1500:])
            for kind, rows in (other, out_of_domain_rows), ("stray", self._off_topic_rows):
                yield (
                    f"{name}, grown, rejected: {kind}",
                    format_rejection_rate(await route_calls([router], rows)),
                )

    async def measure_voices(self) -> AsyncMetricRows:
        rows, results = self._read_rows("real-voices/calls.csv"), []
        for draw in range(self.draws):
            examples = sample_per_destination(rows, 1, draw)
            router = await self._build_router(examples)
            await router.adapt_models(train_semantics=False)
            results += await route_calls([router], [row for row in rows if row not in examples])
        yield "real-voices, one spoken example each", format_top1_accuracy(results)

    async def measure_banking(self) -> AsyncMetricRows:
        router = await self._build_router(
            self._read_rows("spoken-banking/examples.csv"), phones=True
        )
        calls = self._read_rows("spoken-banking/calls.csv")
        results = [
            (row, result.response) async for row, result in replay_calls(router, [], calls, False)
        ]
        yield (
            "spoken-banking (synthetic speech), all calls with learning",
            format_top1_accuracy(results),
        )

    @property
    def _off_topic_rows(self) -> list[Row]:
        return [
            Row("", text=text)
            for text in split_sentences(BUSINESS_DATASETS[self.split]["off_topic"])
        ]

    def _read_rows(self, path: str) -> list[Row]:
        return read_path(self.data / path, ImportOptions()).rows

    def _split_dataset(self, name: str) -> tuple[list[Row], list[Row]]:
        """Return the example pool and the evaluation calls of dataset `name`."""
        rows = self._read_rows(f"text/{name}.csv")
        train = [row for row in rows if row.extra_columns["split"] == "train"]
        if self.split == "tuning":
            return [row for n, row in enumerate(train) if n % 8], train[::8]
        return train, [row for row in rows if row.extra_columns["split"] == "test"]

    async def _build_router(
        self,
        examples: Sequence[Row],
        settings: RouterSettings | None = None,
        language: str = "en",
        phones: bool = False,
    ) -> OfflineRouter:
        models = ModelBundle(
            get_preprocessor(language), self.recognizers, self.recognizers.worker_count
        )
        router = OfflineRouter(
            models, (settings or RouterSettings()).model_copy(update={"language": language})
        )
        inputs = list(map(Example.from_row, examples))
        router.add_examples(await prepare_examples(router.pipeline, inputs, include_phones=phones))
        return router


class CachingEncoder(Encoder):
    """Memoizes embeddings, so that each clause is encoded once for all routers."""

    def __init__(self, name: str) -> None:
        self._encode_cached = cache(super().encode)
        super().__init__(name)

    def encode(self, words: Sequence[str]) -> Vector:
        return self._encode_cached(tuple(words))


@cache
def get_preprocessor(language: str) -> MemoizedPreprocessor:
    encoder = CachingEncoder(DEFAULT_ENCODER if language == "en" else MULTILINGUAL_ENCODER)
    return MemoizedPreprocessor(encoder, language, include_phones=True)


async def route_calls(routers: Iterable[OfflineRouter], rows: Sequence[Row]) -> RoutedCalls:
    """Route each of `rows` on each of `routers` without feedback, and return the results."""
    return [
        (row, (await router.pipeline.route_utterance(read_caller_input(row))).response)
        for router in routers
        for row in rows
    ]


def sample_per_destination(rows: Sequence[Row], limit: int, seed: int) -> list[Row]:
    seen: Counter[str] = Counter()
    kept = []
    for row in random.Random(seed).sample(rows, len(rows)):
        seen[row.destination] += 1
        if seen[row.destination] <= limit:
            kept.append(row)
    return kept


def add_typos(rows: Sequence[Row]) -> list[Row]:
    """Return `rows` with a typo in 40% of the words of over three letters: an inner letter is
    deleted, transposed, substituted or doubled.
    """
    rng = random.Random(0)

    def add_typo(word: str) -> str:
        if len(word) < 4 or rng.random() > 0.4:
            return word
        index = rng.randrange(1, len(word) - 1)
        this, following = word[index : index + 2]
        replacements = "", this + this, rng.choice("aeiourstn")
        pair = rng.choice([following + this, *(each + following for each in replacements)])
        return word[:index] + pair + word[index + 2 :]

    return [replace(row, text=" ".join(map(add_typo, row.text.split()))) for row in rows]


def split_sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in text.split("|")]


def format_top1_accuracy(results: RoutedCalls) -> str:
    return format_percent(
        fmean(row.destination in _get_option_names(call)[:1] for row, call in results)
    )


def format_presented_recall(results: RoutedCalls) -> str:
    return format_percent(
        fmean(row.destination in _get_option_names(call)[: call.ask] for row, call in results)
    )


def format_rejection_rate(results: RoutedCalls) -> str:
    return format_percent(fmean(call.action == "reject" for _, call in results))


def format_mean_confidence(results: RoutedCalls) -> str:
    return format_percent(fmean(call.confidence for _, call in results))


def _get_option_names(call: RoutingResponse) -> list[str]:
    return [option.destination for option in call.options]


def main(
    data: Path,
    only: str = "typed,languages,businesses,questions",
    split: str = "scoring",
    draws: int = 3,
    model: str | None = None,
) -> None:
    async def run() -> None:
        async with DiskCachedRecognizer(partial(find_model, "vosk", model, "en"), 1) as recognizers:
            print_row(["measure", "figure"], header=True)
            for measure in only.split(","):
                benchmark = ColdStartBenchmark(data, split, draws, recognizers)
                async for row in getattr(benchmark, f"measure_{measure}")():
                    print_row(row)

    asyncio.run(run())


if __name__ == "__main__":
    typer.run(main)
