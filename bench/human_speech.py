"""Recognition, routing and word confidence on the human callers of phone-calls.

    python -m bench.human_speech score DATA MODEL [--split dev] [--stride N]
    python -m bench.human_speech calibrate DATA MODEL

`calibrate` fits confidence/calibration.json on the `dev` speakers.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from sklearn.linear_model import LogisticRegression

from bench.asr_harness import make_blocking
from bench.learning_data import format_percent, print_row
from bench.phone_calls import CallerTurn, Split, load_calls, load_examples
from bench.second_pass import format_word_error_rate, open_offline_router, train_router
from callrouter.asr.text_normalization import normalize_text
from callrouter.confidence.arrays import BoolArray, FloatingArray
from callrouter.confidence.combiner import load_pretrained_combiner
from callrouter.confidence.experiment import TranscribedCall, build_labelled_features
from callrouter.confidence.features import Features, to_matrix
from callrouter.confidence.metrics import RocCurve, compute_calibration_error
from callrouter.confidence.sources import CALIBRATION_PATH, CALIBRATIONS
from callrouter.service.offline.memoization import MemoizedRecognizer
from callrouter.service.pipeline.examples import Example
from callrouter.service.pipeline.pipeline import Pipeline

CALIBRATED_FEATURES = {
    "vosk-adaptive": (
        *("network", "network-1", "network+1", "odds", "posterior", "odds-1", "odds+1"),
        *("mean odds", "letters", "relative pace"),
    ),
    "whisper": ("network", "network-1", "network+1", "odds", "mean odds", "letters"),
}
"""By source, in the order of the passes."""
INVERSE_REGULARIZATION = 0.3
FALSE_ACCEPTANCE = 0.05

app = typer.Typer(help=__doc__, add_completion=False)


def fit_calibration(source: str, features: Features, is_correct: BoolArray) -> dict[str, float]:
    """Return the logistic regression weights for `source`."""
    names = CALIBRATED_FEATURES[source]
    columns = load_pretrained_combiner().compute_calibration_features(features)
    model = LogisticRegression(C=INVERSE_REGULARIZATION, max_iter=300)
    model.fit(to_matrix(columns, names), is_correct)
    weights = zip((*names, "constant"), (*model.coef_[0], *model.intercept_), strict=True)
    return {name: round(float(weight), 3) for name, weight in weights}


async def transcribe_turns(
    pipeline: Pipeline, turns: Sequence[CallerTurn]
) -> dict[str, list[TranscribedCall]]:
    """Return each pass's own recognition of `turns`, by source."""
    calls: dict[str, list[TranscribedCall]] = {source: [] for source in CALIBRATED_FEATURES}
    for turn in turns:
        samples = await pipeline.decode_audio(turn.read_recording())
        reference = tuple(normalize_text(turn.transcript))
        for source, recognizer in zip(calls, pipeline.models.recognizer_pools, strict=True):
            recognition = await recognizer.transcribe_audio(samples, pipeline.language_model_key)
            calls[source].append(TranscribedCall(recognition.words, reference))
    return calls


async def print_routing_scores(name: str, pipeline: Pipeline, turns: Sequence[CallerTurn]) -> None:
    pairs = [
        (turn, (await pipeline.route_utterance(turn.read_recording())).response) for turn in turns
    ]
    is_right = [[o.destination for o in call.options[:1]] == [turn.label] for turn, call in pairs]
    word_errors = format_word_error_rate(
        (normalize_text(turn.transcript), call.transcript.split()) for turn, call in pairs
    )
    second_passes = format_percent(np.mean([call.second_hearing == "used" for _, call in pairs]))
    print_row([name, len(turns), second_passes, format_percent(np.mean(is_right)), word_errors])


def print_confidence_row(
    source: str,
    calls: Sequence[TranscribedCall],
    features: Features,
    is_correct: BoolArray,
    confidences: FloatingArray,
) -> None:
    curves = (RocCurve.from_scores(s, is_correct) for s in (features["posterior"], confidences))
    accepted = (format_percent(c.interpolate_correct_acceptance(FALSE_ACCEPTANCE)) for c in curves)
    word_errors = format_word_error_rate(
        (call.reference, [word.text for word in call.words]) for call in calls
    )
    calibration_error = f"{compute_calibration_error(confidences, is_correct):.3f}"
    print_row([source, len(calls), word_errors, *accepted, calibration_error])


async def print_two_pass_confidence(pipeline: Pipeline, turns: Sequence[CallerTurn]) -> None:
    """Print the row for the combined passes, whose confidence also reflects their agreement."""
    calls, confidences = [], list[float]()
    for turn in turns:
        samples = await pipeline.decode_audio(turn.read_recording())
        first, second = [
            await recognizer.transcribe_audio(samples, pipeline.language_model_key)
            for recognizer in pipeline.models.recognizer_pools
        ]
        both = pipeline.models.preprocessor.process_two_passes(first, second, pipeline.semantics)
        reference = tuple(normalize_text(turn.transcript))
        calls.append(TranscribedCall(both.recognition.words, reference))
        confidences += both.scores.confidences
    labelled = build_labelled_features(pipeline.semantics, calls, "whisper")
    print_confidence_row("both", calls, *labelled, np.array(confidences))


@app.command("score")
@make_blocking
async def score_calls(data: Path, model: str, split: Split = "test", stride: int = 1) -> None:
    """Score routing before any feedback, and each recognizer alone on every `stride`th call."""
    turns = load_calls(data, split)
    async with open_offline_router(model, second_pass=True) as router:
        await train_router(router, [Example.from_row(row) for row in load_examples(data)])
        pipeline, models = router.pipeline, router.pipeline.models
        models = replace(models, recognizers=MemoizedRecognizer(models.recognizers))
        print_row(["passes", "calls", "second pass", "first option", "word errors"], header=True)
        pipeline.models = replace(models, second_pass_recognizer=None)
        await print_routing_scores("one", pipeline, turns)
        pipeline.models = models
        await print_routing_scores("two", pipeline, turns)
        calls_by_source = await transcribe_turns(pipeline, turns[::stride])
        columns = "word errors", "posterior CA", "confidence CA", "calibration error"
        print_row(["source", "calls", *columns], header=True)
        combiner = load_pretrained_combiner()
        for source, calls in calls_by_source.items():
            features, is_correct = build_labelled_features(pipeline.semantics, calls, source)
            confidences = combiner.predict_confidences(features, CALIBRATIONS[source])
            print_confidence_row(source, calls, features, is_correct, confidences)
        await print_two_pass_confidence(pipeline, turns[::stride])


@app.command("calibrate")
@make_blocking
async def write_calibration(data: Path, model: str) -> None:
    """Fit the last stage of word confidence, and overwrite the shipped weights."""
    async with open_offline_router(model, second_pass=True) as router:
        await train_router(router, [Example.from_row(row) for row in load_examples(data)])
        calls_by_source = await transcribe_turns(router.pipeline, load_calls(data, "dev"))
    fitted = {
        source: fit_calibration(
            source, *build_labelled_features(router.pipeline.semantics, calls, source)
        )
        for source, calls in calls_by_source.items()
    }
    CALIBRATION_PATH.write_text(json.dumps(CALIBRATIONS | fitted, indent=2) + "\n")


if __name__ == "__main__":
    app()
