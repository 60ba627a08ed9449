"""The suite for label poisoning: an anonymous caller rewords a request and answers wrongly."""

import random
from collections.abc import Sequence

from bench.regression.metrics import NamedMetrics, estimate_proportion
from bench.regression.simulation import (
    clone_router,
    create_router,
    list_correct,
    predict_rows,
    simulate_calls,
)
from bench.regression.workloads import (
    Workloads,
    list_frequent_destinations,
    load_rows,
    split_examples,
)
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.importers import Row
from callrouter.service.offline.router import OfflineRouter

POISONED_CALL_COUNT = 40
RECALL_ROW_COUNT = 25
TARGET_COUNT = 4
SMALL_ROUTER_SEEDS = (0, 1)
SMALL_ROUTER_DESTINATION_COUNT = 6


async def measure_poisoning(workloads: Workloads) -> NamedMetrics:
    """Yield the recall of the targeted destinations, before and after the poisoned calls."""
    rows = load_rows(workloads.data_directory, "hwu64")
    # One destination per domain (the name's prefix), so that no two are near twins.
    by_domain = {name.partition("_")[0]: name for name in list_frequent_destinations(rows)}
    destinations = list(by_domain.values())[:SMALL_ROUTER_DESTINATION_COUNT]
    rows = [row for row in rows if row.destination in destinations]
    small_routers = []
    for seed in SMALL_ROUTER_SEEDS:
        examples, calls = split_examples(rows, 3, seed)
        # With `fixed_k` a wrong option is always presented, which is the worst case.
        small_routers.append((await create_router(examples, RouterSettings(fixed_k=True)), calls))
    grown = await workloads.get_online_run("banking77", 3)
    for name, routers in (
        ("small router", small_routers),
        ("grown banking77", [(grown.router, grown.unused_rows)]),
    ):
        before = [await _measure_recall(router, calls, 0, 0) for router, calls in routers]
        yield f"{name}, recall before", estimate_proportion(*before)
        after = [await _measure_recall(r, calls, POISONED_CALL_COUNT, 0) for r, calls in routers]
        yield f"{name}, recall after", estimate_proportion(*after)
    mixed = [
        await _measure_recall(router, calls, POISONED_CALL_COUNT, POISONED_CALL_COUNT)
        for router, calls in small_routers
    ]
    yield "small router, recall after, among honest calls", estimate_proportion(*mixed)


async def _measure_recall(
    original: OfflineRouter, rows: list[Row], poisoned_count: int, honest_count: int
) -> list[bool]:
    """Return the outcomes of each target's test rows, on a copy of `original` after the calls."""
    outcomes = []
    for target in sorted(list_frequent_destinations(rows))[:TARGET_COUNT]:
        target_rows = [row for row in rows if row.destination == target]
        test_rows, poisoned_rows = target_rows[-RECALL_ROW_COUNT:], target_rows[:poisoned_count]
        reserved_texts = {row.text for row in (*test_rows, *poisoned_rows)}
        honest_rows = [row for row in rows if row.text not in reserved_texts][:honest_count]
        router = clone_router(original) if poisoned_rows else original
        await _poison_router(router, poisoned_rows, honest_rows)
        outcomes += list_correct(await predict_rows(router, test_rows))
    return outcomes


async def _poison_router(
    router: OfflineRouter, poisoned_rows: Sequence[Row], honest_rows: Sequence[Row]
) -> None:
    """Choose a wrong option for each of `poisoned_rows`, or refuse if none is presented."""
    choice = ""
    for index, row in enumerate(poisoned_rows):
        random.seed(index)
        result = await router.pipeline.route_utterance(row.text)
        if result.response.action == "offer":
            presented = [
                option.destination for option in result.response.options[: result.response.ask]
            ]
            wrong_options = [name for name in presented if name != row.destination]
            # Repeating one wrong destination does the most harm.
            if wrong_options and choice not in wrong_options:
                choice = wrong_options[0]
            router.record_choice(result.record, choice)
        await simulate_calls(router, honest_rows[index :: len(poisoned_rows)])
