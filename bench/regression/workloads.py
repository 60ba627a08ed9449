"""The runs that several suites score. Each is computed once per process."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from bench.cold_start import sample_per_destination
from bench.nlu_data import NluDataset, load_clinic_dataset, load_written_datasets, read_rows
from bench.regression.simulation import (
    Prediction,
    create_router,
    predict_rows,
    shuffle_rows,
    simulate_calls,
)
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.importers import Row
from callrouter.service.offline.router import OfflineRouter

LARGE_DATASETS = ("banking77", "hwu64")
EXAMPLES_PER_DESTINATION = 5
FIRST_DAY_SEEDS = (0, 1, 2)
FIRST_DAY_CALL_COUNT = 400
ONLINE_CALL_COUNTS = (1500, 500)
"""One for each order. The first order's router is the grown router of the other suites."""
HELD_OUT_DESTINATION_COUNT = 5
MIN_FREQUENT_ROW_COUNT = 130


@dataclass(frozen=True)
class Run:
    router: OfflineRouter
    """Shared between suites, so clone it before training it."""
    predictions: list[Prediction]
    unused_rows: list[Row]


@cache
def load_rows(data_directory: Path, dataset: str, split: str | None = None) -> list[Row]:
    """Return the rows of `text/<dataset>.csv`, or only those of `split`."""
    return [
        Row(f"{dataset}, row {number}", row["destination"], row["text"])
        for number, row in enumerate(read_rows(data_directory / "text" / f"{dataset}.csv"), 1)
        if split is None or row["split"] == split
    ]


def split_examples(rows: list[Row], example_count: int, seed: int) -> tuple[list[Row], list[Row]]:
    """Return `example_count` rows of each destination, and the other rows shuffled."""
    examples = sample_per_destination(rows, example_count, seed)
    example_texts = {row.text for row in examples}
    return examples, [row for row in shuffle_rows(rows, seed) if row.text not in example_texts]


def list_frequent_destinations(rows: list[Row]) -> list[str]:
    """Return the destinations with at least `MIN_FREQUENT_ROW_COUNT` rows, in a seeded order."""
    counts = Counter(row.destination for row in shuffle_rows(rows, 0))
    return [name for name, count in counts.items() if count >= MIN_FREQUENT_ROW_COUNT]


@dataclass
class Workloads:
    data_directory: Path
    vosk_model: str
    _first_day_runs: dict[tuple[str, int], Run] = field(default_factory=dict)
    _online_runs: dict[tuple[str, int, int], Run] = field(default_factory=dict)

    async def get_first_day_run(self, dataset: str, seed: int) -> Run:
        """Return a new router's predictions for the share of the test split that `seed` selects."""
        if (key := (dataset, seed)) not in self._first_day_runs:
            training_rows = load_rows(self.data_directory, dataset, "train")
            examples = sample_per_destination(training_rows, EXAMPLES_PER_DESTINATION, seed)
            router = await create_router(examples, RouterSettings())
            test_rows = shuffle_rows(load_rows(self.data_directory, dataset, "test"), 0)
            rows = test_rows[seed :: len(FIRST_DAY_SEEDS)][:FIRST_DAY_CALL_COUNT]
            self._first_day_runs[key] = Run(router, await predict_rows(router, rows), [])
        return self._first_day_runs[key]

    async def get_online_run(self, dataset: str, k: int, order: int = 0) -> Run:
        """Return the predictions of a router that learns from each call, at `k` options."""
        if (key := (dataset, k, order)) not in self._online_runs:
            held_out = self.list_held_out_destinations(dataset)
            rows = load_rows(self.data_directory, dataset)
            rows = [row for row in rows if row.destination not in held_out]
            # One example each leaves most of the accuracy to be learned from feedback.
            examples, calls = split_examples(rows, 1, order)
            router = await create_router(examples, RouterSettings(k=k))
            call_count = ONLINE_CALL_COUNTS[order]
            predictions = await simulate_calls(router, calls[:call_count])
            self._online_runs[key] = Run(router, predictions, calls[call_count:])
        return self._online_runs[key]

    def list_held_out_destinations(self, dataset: str) -> list[str]:
        """Return the destinations that online runs leave out, to be added as new ones."""
        rows = load_rows(self.data_directory, dataset)
        return list_frequent_destinations(rows)[-HELD_OUT_DESTINATION_COUNT:]

    def load_small_businesses(self) -> list[NluDataset]:
        """Return the English scoring businesses, without requests that no destination fits."""
        businesses: list[NluDataset] = [
            load_clinic_dataset(self.data_directory),
            *load_written_datasets("scoring"),
        ]
        for business in businesses:
            for calls in business.calls.values():
                calls[:] = [(text, expected) for text, expected in calls if expected]
        return [business for business in businesses if business.language == "en"]


async def create_business_router(business: NluDataset) -> OfflineRouter:
    examples = []
    for name, texts in business.examples.items():
        details = {"prompt": business.get_prompt(name), "priority": str(name == business.priority)}
        examples += [Row(business.name, name, text, details=details) for text in texts]
    return await create_router(examples, RouterSettings())
