"""Evaluates each algorithm at each k, on the same permutations of the calls."""

import asyncio
import contextlib
import random
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import product

import numpy as np

from callrouter.learner.model import Algorithm
from callrouter.learner.replay import (
    ReplayOutcome,
    ReplaySummary,
    compute_learning_curve,
    summarize_outcomes,
)
from callrouter.learner.reranking import Reranker
from callrouter.learner.trial import Decision
from callrouter.service.domain import limits
from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import ServiceError
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.importers import Row
from callrouter.service.offline.memoization import MemoizedPreprocessor, MemoizedRecognizer
from callrouter.service.offline.router import OfflineRouter
from callrouter.service.pipeline.examples import (
    Example,
    PreparedExample,
    prepare_examples,
    read_caller_input,
)
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.terminal import create_progress_bar

PREFETCH_CALL_COUNT = 16  # keeps every recognizer worker busy


@dataclass(frozen=True)
class ExperimentResult:
    """The metrics of one algorithm and k, averaged over the permutations."""

    algorithm: Algorithm
    k: int | None
    """None is the paper's K: every destination is offered."""
    summary: ReplaySummary
    curve: list[tuple[int, float]]


@dataclass(frozen=True)
class Experiment:
    examples: Sequence[Row]
    calls: Sequence[Row]
    tail_size: int
    seeds: Sequence[int | None]
    """One shuffle seed per permutation. None keeps the file order."""
    settings: RouterSettings
    reranker: Reranker | None = None

    async def run(
        self,
        preprocessor: MemoizedPreprocessor,
        recognizers: MemoizedRecognizer,
        worker_count: int,
        runs: Sequence[tuple[Algorithm, int | None]],
        second_pass_recognizer: MemoizedRecognizer | None = None,
    ) -> list[ExperimentResult]:
        """Return a result for each (algorithm, k) in `runs`.

        In each permutation, the first run transcribes as the service would, and later runs reuse
        its recognitions.
        """
        models = ModelBundle(
            preprocessor,
            recognizers,
            worker_count,
            second_pass_recognizer=second_pass_recognizer,
            reranker=self.reranker,
        )
        empty_pipeline = OfflineRouter(models, self.settings).pipeline
        include_phones = preprocessor.include_phones and _has_audio(self.calls)
        examples = await prepare_examples(
            empty_pipeline,
            list(map(Example.from_row, self.examples)),
            include_phones=include_phones,
        )
        summaries, curves = defaultdict(list), defaultdict(list)
        with create_progress_bar() as progress:
            task = progress.add_task(
                "Replaying", total=len(runs) * len(self.seeds) * len(self.calls)
            )
            for seed, (algorithm, k) in product(self.seeds, runs):
                if is_first := (algorithm, k) == runs[0]:
                    preprocessor.clear_cache()
                    for pool in filter(None, (recognizers, second_pass_recognizer)):
                        pool.clear_cache()
                overrides = {"algorithm": algorithm, "k": k or limits.MAX_DESTINATIONS}
                router = OfflineRouter(models, self.settings.model_copy(update=overrides))
                steps = []
                async for row, result in replay_calls(
                    router, examples, self._shuffle_calls(seed), is_first
                ):
                    steps.append(
                        ReplayOutcome(
                            row.destination,
                            _resolve_destination_names(result, router.pipeline.config),
                        )
                    )
                    progress.advance(task)
                summaries[algorithm, k].append(astuple(summarize_outcomes(steps, self.tail_size)))
                curves[algorithm, k].append(compute_learning_curve(steps))
        return [
            ExperimentResult(
                *run,
                ReplaySummary(*np.mean(summaries[run], axis=0).tolist()),
                [(round(end), accuracy) for end, accuracy in np.mean(curves[run], axis=0).tolist()],
            )
            for run in runs
        ]

    def _shuffle_calls(self, seed: int | None) -> Sequence[Row]:
        if seed is None:
            return self.calls
        return random.Random(seed).sample(self.calls, len(self.calls))


async def replay_calls(
    router: OfflineRouter,
    examples: Sequence[PreparedExample],
    calls: Sequence[Row],
    train_semantics: bool = True,
) -> AsyncIterator[tuple[Row, RoutingResult]]:
    """Train `router` on `examples`, then yield each of `calls` with its result and train on it.

    The first call for a new destination becomes its example.
    """
    pipeline, prefetch_end = router.pipeline, 0
    router.add_examples(examples)
    for index, row in enumerate(calls):
        if row.audio and index >= prefetch_end:  # adaptation does not affect text calls
            await router.adapt_models(train_semantics)
            prefetch_rows = calls[
                index : index + min(router.calls_before_adaptation, PREFETCH_CALL_COUNT)
            ]
            new_destination_positions = [
                n
                for n, each in enumerate(prefetch_rows, 1)
                if not pipeline.config.find_destination_id(each.destination)
            ]
            prefetch_rows = prefetch_rows[
                : min(new_destination_positions, default=len(prefetch_rows))
            ]
            await asyncio.gather(*(_prefetch_recognition(pipeline, each) for each in prefetch_rows))
            prefetch_end = index + len(prefetch_rows)
        try:
            result = await pipeline.route_utterance(read_caller_input(row))
        except ServiceError as error:
            raise type(error)(f"{row.source_location}: {error}") from None
        yield row, result
        if pipeline.config.find_destination_id(row.destination):
            router.record_choice(result.record, row.destination)
        elif result.record.words:
            router.add_examples(
                await prepare_examples(
                    pipeline, [Example.from_row(row)], include_phones=_has_audio(calls)
                )
            )


def _has_audio(calls: Sequence[Row]) -> bool:
    """Return whether any of `calls` has a recording. If not, no recognizer has to be loaded."""
    return any(row.audio for row in calls)


async def _prefetch_recognition(pipeline: Pipeline, row: Row) -> None:
    """Cache the recognition of `row`. Errors are suppressed here and raised when it is routed."""
    if not isinstance(caller_input := read_caller_input(row), str):
        with contextlib.suppress(ServiceError):
            await pipeline.transcribe_audio(
                await pipeline.decode_audio(caller_input), pipeline.language_model_key
            )


def _resolve_destination_names(result: RoutingResult, config: Config) -> Decision:
    decision = result.decision or Decision("reject", 0.0, ())
    options = (
        option._replace(destination=config.destinations[option.destination].name)
        for option in decision.options
    )
    return replace(decision, options=tuple(options))
