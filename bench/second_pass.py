"""Accuracy gain of the second recognition pass on recorded calls, without a deadline.

Without an examples.csv beside the calls, each destination's first recording is its only example.
"""

import argparse
import asyncio
import csv
import random
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from bench.regression.embedding_cache import get_reranker
from callrouter.asr.models import find_model
from callrouter.asr.text_normalization import normalize_text
from callrouter.learner.encoder import Encoder
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.importers import read_path
from callrouter.service.offline.experiment import replay_calls
from callrouter.service.offline.memoization import MemoizedRecognizer
from callrouter.service.offline.recognition_cache import DiskCachedRecognizer
from callrouter.service.offline.router import OfflineRouter
from callrouter.service.pipeline.encoders import get_default_encoder_name
from callrouter.service.pipeline.examples import Example, prepare_examples, read_caller_input
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.preprocessing import Preprocessor


@asynccontextmanager
async def open_offline_router(model, second_pass, language="en"):
    """Yield an offline router on the Vosk `model`, or on Whisper alone if `model` is None.

    Without `second_pass` it does not rerank either, like a busy service.
    """
    whisper = partial(find_model, "whisper", None, language)
    vosk = partial(find_model, "vosk", model, language)
    async with (
        DiskCachedRecognizer(vosk if model else whisper, 1) as first,
        DiskCachedRecognizer(whisper, 1) as second,
    ):
        analyzer = Preprocessor(Encoder(get_default_encoder_name(language)), language)
        second_pass_recognizer = MemoizedRecognizer(second) if second_pass else None
        models = ModelBundle(
            analyzer,
            first,
            1,
            second_pass_recognizer=second_pass_recognizer,
            reranker=get_reranker(language) if second_pass else None,
        )
        yield OfflineRouter(models, RouterSettings(language=language))


async def train_router(router, examples):
    router.add_examples(await prepare_examples(router.pipeline, examples))
    await router.adapt_models()


def format_word_error_rate(pairs):
    """Return the word error rate of (reference, hypothesis) `pairs`, formatted in percent."""
    pairs = list(pairs)
    errors, reference_length = (
        sum(Levenshtein.distance(*p) for p in pairs),
        sum(len(p[0]) for p in pairs),
    )
    return f"{100 * errors / reference_length:.1f}" if reference_length else "-"


async def route_calls(router, examples, rows, learns):
    await train_router(router, list(map(Example.from_row, examples)))
    if learns:
        return [result.response async for _, result in replay_calls(router, [], rows)]
    return [
        (await router.pipeline.route_utterance(read_caller_input(row))).response for row in rows
    ]


async def run_benchmark(arguments):
    rows, examples_path = (
        read_path(arguments.directory / "calls.csv").rows,
        arguments.directory / "examples.csv",
    )
    with (arguments.directory / "calls.csv").open(encoding="utf-8") as file:
        texts = [normalize_text(row.get("text", "")) for row in csv.DictReader(file)]
    references = {row.source_location: text for row, text in zip(rows, texts, strict=True)}
    if arguments.examples or examples_path.exists():
        examples = read_path(arguments.examples or examples_path).rows
    else:
        examples = list({row.destination: row for row in reversed(rows)}.values())
        rows = [row for row in rows if row not in examples]
    if arguments.calls:
        rows = random.Random(0).sample(rows, arguments.calls)
    print("| passes | calls | second pass | first option right | among the options | word errors |")
    for pass_count in arguments.passes:
        async with open_offline_router(arguments.model, second_pass=pass_count == 2) as router:
            calls = await route_calls(router, examples, rows, arguments.learn)
        pairs = list(zip(rows, calls, strict=True))
        offers = [(row.destination, [o.destination for o in call.options]) for row, call in pairs]
        counts = (
            sum(call.second_hearing == "used" for call in calls),
            sum(offered[:1] == [expected] for expected, offered in offers),
            sum(expected in offered for expected, offered in offers),
        )
        percentages = " | ".join(f"{100 * count / len(calls):.1f}" for count in counts)
        errors = format_word_error_rate(
            (references[row.source_location], call.transcript.split()) for row, call in pairs
        )
        print(f"| {pass_count} | {len(calls)} | {percentages} | {errors} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds calls.csv")
    parser.add_argument("--model", required=True, help="a Vosk model directory")
    parser.add_argument("--examples", type=Path)
    parser.add_argument("--calls", type=int, help="take a sample of this size")
    parser.add_argument("--learn", action="store_true", help="learn from each caller's choice")
    parser.add_argument("--passes", type=int, nargs="+", choices=(1, 2), default=(1, 2))
    asyncio.run(run_benchmark(parser.parse_args()))
