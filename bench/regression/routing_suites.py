"""Suites for the accuracy, rejection and calibration of typed requests."""

from collections import defaultdict

from bench.cold_start import BUSINESS_DATASETS, split_sentences
from bench.regression.metrics import (
    NamedMetrics,
    estimate_brier_score,
    estimate_calibration_error,
    estimate_proportion,
)
from bench.regression.simulation import (
    Prediction,
    add_examples,
    clone_router,
    create_router,
    list_correct,
    list_rejected,
    predict_rows,
    score_call,
    shuffle_rows,
    simulate_calls,
)
from bench.regression.workloads import (
    FIRST_DAY_SEEDS,
    LARGE_DATASETS,
    ONLINE_CALL_COUNTS,
    Workloads,
    create_business_router,
    load_rows,
    split_examples,
)
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.importers import Row

OPTION_COUNTS = (1, 3)
GROWN_CALL_COUNT = 750
"""The last calls of the first order, on which a grown router is scored."""
NEW_DESTINATION_CALL_COUNT = 20
RECALL_ROW_COUNT = 50
OFF_TOPIC_ROW_COUNT = 250


async def measure_first_day(workloads: Workloads) -> NamedMetrics:
    """Yield first-option accuracy before any feedback."""
    for dataset in LARGE_DATASETS:
        runs = [await workloads.get_first_day_run(dataset, seed) for seed in FIRST_DAY_SEEDS]
        yield dataset, estimate_proportion(*(list_correct(run.predictions) for run in runs))
    for dataset, language in ("minds14", "en"), ("minds14-fr", "fr"):
        examples, rows = split_examples(load_rows(workloads.data_directory, dataset), 3, 0)
        router = await create_router(examples, RouterSettings(language=language))
        yield dataset, estimate_proportion(list_correct(await predict_rows(router, rows)))
    by_kind: dict[str, list[Prediction]] = defaultdict(list)
    for business in workloads.load_small_businesses():
        router = await create_business_router(business)
        for kind in "plain", "negated", "story", "urgent":
            for text, expected in business.calls[kind]:
                result = await router.pipeline.route_utterance(text)
                by_kind[kind].append(score_call(result.response, *expected))
    for kind, predictions in by_kind.items():
        yield f"small businesses, {kind}", estimate_proportion(list_correct(predictions))


async def measure_online(workloads: Workloads) -> NamedMetrics:
    """Yield first-option accuracy while the router learns from its callers."""
    early_count, orders = min(ONLINE_CALL_COUNTS), range(len(ONLINE_CALL_COUNTS))
    for dataset in LARGE_DATASETS:
        for k in OPTION_COUNTS:
            runs = [await workloads.get_online_run(dataset, k, order) for order in orders]
            early = [list_correct(run.predictions[:early_count]) for run in runs]
            late = list_correct(runs[0].predictions[early_count:])
            yield f"{dataset}, k={k}, first {early_count} calls", estimate_proportion(*early)
            yield f"{dataset}, k={k}, next {len(late)} calls", estimate_proportion(late)


async def measure_new_destination(workloads: Workloads) -> NamedMetrics:
    """Yield the recall of a destination that joins a grown router with one example."""
    for k in OPTION_COUNTS:
        predictions = []
        for dataset in LARGE_DATASETS:
            run = await workloads.get_online_run(dataset, k)
            rows = shuffle_rows(load_rows(workloads.data_directory, dataset), 0)
            for destination in workloads.list_held_out_destinations(dataset):
                example, *own_rows = [row for row in rows if row.destination == destination]
                router = clone_router(run.router)
                await add_examples(router, [example])
                pairs = zip(own_rows[:NEW_DESTINATION_CALL_COUNT], run.unused_rows, strict=False)
                await simulate_calls(router, [row for pair in pairs for row in pair])
                predictions += await predict_rows(router, own_rows[-RECALL_ROW_COUNT:])
        name = f"k={k}, recall after {NEW_DESTINATION_CALL_COUNT} calls"
        yield name, estimate_proportion(list_correct(predictions))


async def measure_off_topic(workloads: Workloads) -> NamedMetrics:
    """Yield the rejection rates of off-topic requests and of good ones."""
    for dataset, other_dataset in zip(LARGE_DATASETS, reversed(LARGE_DATASETS), strict=True):
        other_rows = shuffle_rows(load_rows(workloads.data_directory, other_dataset, "test"), 0)
        for age, run in (
            ("new", await workloads.get_first_day_run(dataset, 0)),
            ("grown", await workloads.get_online_run(dataset, 3)),
        ):
            off_topic = await predict_rows(run.router, other_rows[:OFF_TOPIC_ROW_COUNT])
            good = run.predictions[-GROWN_CALL_COUNT:]
            async for item in _measure_rejection(f"{dataset}, {age}", off_topic, good):
                yield item
    off_topic_rows = [
        Row("", text=text) for text in split_sentences(BUSINESS_DATASETS["scoring"]["off_topic"])
    ]
    off_topic, good = [], []
    for business in workloads.load_small_businesses():
        router = await create_business_router(business)
        off_topic += await predict_rows(router, off_topic_rows)
        good += await predict_rows(router, [Row("", text=t) for t, _ in business.calls["plain"]])
    async for item in _measure_rejection("small businesses, new", off_topic, good):
        yield item


async def measure_calibration(workloads: Workloads) -> NamedMetrics:
    """Yield how well the confidence predicts that the first option is correct."""
    for dataset in LARGE_DATASETS:
        new_runs = [await workloads.get_first_day_run(dataset, seed) for seed in FIRST_DAY_SEEDS]
        grown_runs = [await workloads.get_online_run(dataset, k) for k in OPTION_COUNTS]
        for age, runs in ("new", new_runs), ("grown", grown_runs):
            pairs = [
                (prediction.confidence, prediction.is_correct)
                for run in runs
                for prediction in run.predictions[-GROWN_CALL_COUNT:]
            ]
            yield f"{dataset}, {age}, calibration error", estimate_calibration_error(pairs)
            yield f"{dataset}, {age}, Brier score", estimate_brier_score(pairs)


async def _measure_rejection(
    name: str, off_topic: list[Prediction], good: list[Prediction]
) -> NamedMetrics:
    yield f"{name}, off-topic rejected", estimate_proportion(list_rejected(off_topic))
    yield f"{name}, good rejected", estimate_proportion(list_rejected(good), better="lower")
