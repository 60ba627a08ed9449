"""The suite for opening requests by human callers."""

import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rapidfuzz.distance import Levenshtein

from bench.phone_calls import load_calls, load_examples
from bench.regression.metrics import NamedMetrics, estimate_proportion, estimate_word_error_rate
from bench.regression.simulation import list_correct, score_call
from bench.regression.workloads import Workloads
from bench.second_pass import open_offline_router, train_router
from callrouter.asr.text_normalization import normalize_text
from callrouter.service.offline.router import OfflineRouter
from callrouter.service.pipeline.examples import Example

RECOGNIZER_CONFIGURATIONS = {"Vosk alone": False, "second pass": True}
"""Whether the second pass is available, by name."""


@asynccontextmanager
async def open_bank_router(
    workloads: Workloads, has_second_pass: bool
) -> AsyncIterator[OfflineRouter]:
    """Yield the router of phone-calls/examples.csv, with its adapted language model."""
    async with open_offline_router(workloads.vosk_model, has_second_pass) as router:
        await train_router(
            router, [Example.from_row(row) for row in load_examples(workloads.data_directory)]
        )
        random.seed(0)
        yield router


async def measure_phone_calls(workloads: Workloads) -> NamedMetrics:
    """Yield accuracy and word error rate for the test speakers, before any feedback."""
    for configuration, has_second_pass in RECOGNIZER_CONFIGURATIONS.items():
        predictions, word_counts = [], []
        async with open_bank_router(workloads, has_second_pass) as router:
            for turn in load_calls(workloads.data_directory, "test"):
                call = (await router.pipeline.route_utterance(turn.read_recording())).response
                predictions.append(score_call(call, turn.label))
                reference = normalize_text(turn.transcript)
                error_count = Levenshtein.distance(reference, call.transcript.split())
                word_counts.append((error_count, len(reference)))
        yield f"{configuration}, first option", estimate_proportion(list_correct(predictions))
        yield f"{configuration}, word error rate", estimate_word_error_rate(word_counts)
