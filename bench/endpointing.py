"""Endpointing on human callers: streamed against posted accuracy, and the delay of the endpoint.

    python -m bench.endpointing DATA --model MODEL [--split dev] [--end-ms 800]
    python -m bench.endpointing DATA --model MODEL --fit

The recordings go through the streams' own collector, followed by silence. Times are audio times.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated

import numpy as np
import soxr
import typer
from sklearn.linear_model import LogisticRegression

from bench.asr_harness import make_blocking
from bench.phone_calls import CallerTurn, Split, load_calls, load_examples
from bench.second_pass import open_offline_router, train_router
from callrouter.asr.recognition import SAMPLE_RATE, Samples
from callrouter.service.domain.responses import RoutingResponse
from callrouter.service.pipeline.examples import Example
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.streaming.completeness import (
    WEIGHTS_PATH,
    Completeness,
    assess_request,
    build_timeouts,
    extract_features,
)
from callrouter.service.streaming.limiter import StreamLimiter
from callrouter.service.streaming.utterance_collector import StreamAudioFormat, UtteranceCollector

AUDIO_FORMAT = StreamAudioFormat()
TRAILING_SILENCE_SECONDS = 7
INVERSE_REGULARIZATION = 10


async def stream_samples(
    pipeline: Pipeline,
    limiter: StreamLimiter,
    samples: Samples,
    assess: Callable[[RoutingResult], Completeness],
    timeouts_ms: Mapping[Completeness, int],
) -> tuple[RoutingResponse, float]:
    """Return the response to `samples` as a live stream, and the second of its endpoint."""
    pcm = soxr.resample(samples, SAMPLE_RATE, AUDIO_FORMAT.rate).clip(-1, 1) * 32767
    audio = np.pad(pcm, (0, TRAILING_SILENCE_SECONDS * AUDIO_FORMAT.rate)).astype("<i2").tobytes()
    with UtteranceCollector(
        limiter, AUDIO_FORMAT, pipeline.route_utterance, assess, timeouts_ms, 10
    ) as collector:
        await collector.append_audio(audio)
        return (await collector.get_result()).response, collector.processed_seconds


async def collect_pauses(
    pipeline: Pipeline, limiter: StreamLimiter, turn: CallerTurn
) -> list[RoutingResult]:
    """Return the result at each pause of `turn` that could end it."""
    results = []

    def record_pause(result: RoutingResult) -> Completeness:
        results.append(result)
        return "unfinished"

    samples = await pipeline.decode_audio(turn.read_recording())
    timeouts_ms = build_timeouts(None) | {"unfinished": 60_000}
    await stream_samples(pipeline, limiter, samples, record_pause, timeouts_ms)
    return results


def write_weights(pipeline: Pipeline, calls: Sequence[Sequence[RoutingResult]]) -> None:
    """Fit the shipped weights to tell the last pause of each of `calls` from the others."""
    features, is_last = zip(
        *(
            (extract_features(result, pipeline.models.language), result is results[-1])
            for results in calls
            for result in results
            if assess_request(pipeline, result) not in ("empty", "introduction")
        ),
        strict=True,
    )
    model = LogisticRegression(C=INVERSE_REGULARIZATION, fit_intercept=False)
    model.fit([list(row.values()) for row in features], is_last)
    weights = dict(zip(features[0], model.coef_[0].round(2).tolist(), strict=True))
    WEIGHTS_PATH.write_text(json.dumps(weights, indent=2) + "\n")


async def measure_endpointing(
    data_directory: Path,
    model: Annotated[str, typer.Option(help="A Vosk model's directory.")],
    split: Split = "test",
    end_ms: Annotated[int | None, typer.Option(help="A fixed timeout, to compare with.")] = None,
    calls: int = 1000,
    fit: Annotated[bool, typer.Option(help="Refit the shipped weights on `dev` instead.")] = False,
) -> None:
    limiter, outcomes, delays = StreamLimiter(), [], []
    async with open_offline_router(model, False) as router:
        await train_router(router, list(map(Example.from_row, load_examples(data_directory))))
        pipeline = router.pipeline
        if fit:
            turns = load_calls(data_directory, "dev")[:calls]
            write_weights(pipeline, [await collect_pauses(pipeline, limiter, t) for t in turns])
            return
        for turn in load_calls(data_directory, split)[:calls]:
            samples = await pipeline.decode_audio(turn.read_recording())
            posted = (await pipeline.route_utterance(samples)).response
            streamed, endpoint_seconds = await stream_samples(
                pipeline,
                limiter,
                samples,
                partial(assess_request, pipeline),
                build_timeouts(end_ms),
            )
            outcomes.append(
                [
                    [option.destination for option in call.options[:1]] == [turn.label]
                    for call in (posted, streamed)
                ]
            )
            if posted.words:
                delays.append(endpoint_seconds - posted.words[-1].end)
    posted_accuracy, streamed_accuracy = np.mean(outcomes, axis=0)
    print(f"First option right, {len(outcomes)} calls, Vosk alone:")
    print(f"  posted {posted_accuracy:.1%}, streamed {streamed_accuracy:.1%}")
    print(f"Endpoint before the last word: {np.mean(np.less(delays, 0)):.1%}")
    finished = [delay for delay in delays if delay >= 0]
    print(
        f"Seconds from the last word to the endpoint: median {median(finished):.2f}, "
        f"90th percentile {np.quantile(finished, 0.9):.2f}"
    )


if __name__ == "__main__":
    typer.run(make_blocking(measure_endpointing))
