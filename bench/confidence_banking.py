"""Measure the shipped combiner on spoken-banking, a domain that it never saw.

python -m bench.confidence_banking words DATA      word and concept confidence, for several routers
python -m bench.confidence_banking routing DATA    what confidence does for routing and rejection
python -m bench.confidence_banking timing DATA     the cost of scoring and of training
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer
from threadpoolctl import threadpool_limits

from callrouter.asr.kaldi.recognizer import VoskRecognizer
from callrouter.asr.models import find_vosk_model
from callrouter.asr.recognition import Recognition, Word
from callrouter.asr.text_normalization import normalize_text
from callrouter.confidence.experiment import TranscribedCall, exclude_reference_sentences
from callrouter.confidence.metrics import RocCurve, compute_calibration_error, label_correct_words
from callrouter.confidence.report import format_markdown_table
from callrouter.confidence.semantics import SemanticModel, TrainingSentence
from callrouter.learner.encoder import Encoder
from callrouter.learner.model import Algorithm, RoutingModel
from callrouter.learner.replay import REJECTION_RATE, LabelledUtterance, replay_calls
from callrouter.learner.trial import Utterance
from callrouter.service.cli.confidence import (
    get_reference_words,
    read_calls,
    read_training_samples,
    transcribe_calls,
)
from callrouter.service.domain.destination import Destination
from callrouter.service.importers import Row
from callrouter.service.offline.recognition_cache import decode_recording
from callrouter.service.pipeline.preprocessing import Preprocessor

MIN_WORD_CONFIDENCE = 0.3

app = typer.Typer()


def load_banking_data(
    data: Path,
) -> tuple[list[Row], list[TrainingSentence], list[TrainingSentence]]:
    """Return the calls, the examples and Banking77's training set, without overlap with
    the calls.
    """
    rows = read_calls(data / "spoken-banking" / "calls.csv")
    references = [get_reference_words(row) for row in rows]
    examples = read_training_samples(data / "spoken-banking" / "examples.csv")
    sentences = read_training_samples(data / "text" / "banking77.csv", "train")
    return (
        rows,
        exclude_reference_sentences(examples, references),
        exclude_reference_sentences(sentences, references),
    )


def build_adaptation_sentences(examples: Sequence[TrainingSentence]) -> list[Sequence[str]]:
    """Return the adaptation sentences that the service uses: destination prompts and `examples`."""
    names = dict.fromkeys(sample.destination for sample in examples)
    prompts = [normalize_text(Destination(name=name).spoken_prompt) for name in names]
    return [*prompts, *(sample.words for sample in examples)]


def evaluate_confidence(
    samples: Sequence[TrainingSentence], calls: Sequence[TranscribedCall], source: str
) -> list[str]:
    semantics = SemanticModel.train(samples, {})
    words: list[tuple[float, float, bool]] = []
    concepts: list[tuple[float, bool]] = []
    for call in calls:
        scored = semantics.score(call.words, source)
        flags = label_correct_words([word.text for word in call.words], call.reference)
        words += zip((w.posterior for w in call.words), scored.confidences, flags, strict=True)
        concepts += [(c.confidence, bool(flags[c.first : c.end].all())) for c in scored.concepts]
    posteriors, confidences, is_correct = map(np.array, zip(*words, strict=True))
    before, after = (
        100 * RocCurve.from_scores(scores, is_correct).interpolate_correct_acceptance(0.05)
        for scores in (posteriors, confidences)
    )
    return [
        source,
        f"{100 * (1 - is_correct.mean()):.1f}",
        f"{before:.1f}",
        f"{after:.1f}",
        f"{after - before:+.1f}",
        f"{compute_calibration_error(confidences, is_correct):.3f}",
        f"{compute_calibration_error(*map(np.array, zip(*concepts, strict=True))):.3f} "
        f"({len(concepts)})",
    ]


@app.command("words")
def measure_words(data: Path, vosk: str | None = None, whisper: str | None = None) -> None:
    rows, examples, sentences = load_banking_data(data)
    training_sets = {"Nothing": [], "Examples": examples, "Training sentences": sentences}
    generic = transcribe_calls(rows, "vosk", (), vosk)
    table = [
        [name, *evaluate_confidence(samples, generic, "vosk")]
        for name, samples in training_sets.items()
    ]

    half = len(rows) // 2
    transcripts = [
        TrainingSentence(
            tuple(word.text for word in call.words), row.destination, is_recognized=True
        )
        for call, row in zip(generic[:half], rows, strict=False)
    ]
    for name, samples in ("Examples", examples), ("Examples and calls", examples + transcripts):
        table.append(
            [f"{name} (later half)", *evaluate_confidence(samples, generic[half:], "vosk")]
        )

    vocabulary = build_adaptation_sentences(examples)
    adaptive = transcribe_calls(rows, "vosk-adaptive", vocabulary, vosk)
    table.append(["Examples", *evaluate_confidence(examples, adaptive, "vosk-adaptive")])
    whisper_calls = transcribe_calls(rows, "whisper", vocabulary, whisper)
    table.append(["Examples", *evaluate_confidence(examples, whisper_calls, "whisper")])
    header = "Taught", "Source", "Wrong words", "Posterior", "Confidence", "Gain"
    print(format_markdown_table((*header, "Calibration error", "Of concepts (number)"), table))


def to_word_recognition(call: TranscribedCall) -> Recognition:
    return Recognition(tuple(Word(w.text, w.start, w.end, w.posterior) for w in call.words))


def drop_low_confidence_words(utterance: Utterance, preprocessor: Preprocessor) -> Utterance:
    pairs = zip(utterance.words, utterance.word_confidences, strict=True)
    kept = tuple(word for word, confidence in pairs if confidence >= MIN_WORD_CONFIDENCE)
    return Utterance(kept, vector=preprocessor.encode_words(kept))


def evaluate_routing(
    algorithm: Algorithm,
    calls: list[LabelledUtterance],
    pruned: list[LabelledUtterance],
    examples: list[LabelledUtterance],
) -> list[str]:
    """Return top-1 accuracies in percent: all words, pruned words, and three rejection criteria."""
    steps, pruned_steps = (
        list(replay_calls(RoutingModel(algorithm), c, 3, examples)) for c in (calls, pruned)
    )
    is_correct = np.array([step.correct for step in steps])
    routing_confidence = np.array([step.decision.confidence for step in steps])
    word_confidence = np.array([np.mean(utterance.word_confidences or 0) for utterance, _ in calls])
    rejected = int(REJECTION_RATE * len(calls))
    accuracies = [
        is_correct.mean(),
        np.mean([step.correct for step in pruned_steps]),
        *(
            is_correct[np.argsort(by)[rejected:]].mean()
            for by in (routing_confidence, word_confidence, routing_confidence * word_confidence)
        ),
    ]
    return [f"{100 * share:.1f}" for share in accuracies]


@app.command("routing")
def measure_routing(data: Path, vosk: str | None = None) -> None:
    rows, samples, _ = load_banking_data(data)
    preprocessor, semantics = Preprocessor(Encoder()), SemanticModel.train(samples, {})
    examples = [
        (preprocessor.process_text(" ".join(sample.words)).utterance, sample.destination)
        for sample in samples
    ]
    sources: tuple[str, ...] = "vosk-adaptive", "vosk"
    algorithms: tuple[Algorithm, ...] = "default", "modified_multiplicative"
    table = []
    for source in sources:
        recognized_calls = transcribe_calls(rows, source, build_adaptation_sentences(samples), vosk)
        calls = [
            (
                preprocessor.process_recognition(
                    to_word_recognition(call), source, semantics
                ).utterance,
                row.destination,
            )
            for call, row in zip(recognized_calls, rows, strict=True)
        ]
        pruned = [
            (drop_low_confidence_words(utterance, preprocessor), name) for utterance, name in calls
        ]
        table += [
            [source, name, *evaluate_routing(name, calls, pruned, examples)] for name in algorithms
        ]
    header = "Source", "Learner", "All words", "Without doubtful words"
    print(format_markdown_table((*header, "Rejecting by routing", "By words", "By both"), table))


@app.command("timing")
def measure_timing(data: Path, vosk: str | None = None, calls: int = 100) -> None:
    """CPU time on one thread. A call's cost is taken as its recognition and encoding alone."""
    rows, examples, sentences = load_banking_data(data)
    spec, encoder = find_vosk_model(vosk), Encoder()
    recognizer = VoskRecognizer(spec)
    recordings = [decode_recording(row.audio) for row in rows[:calls] if row.audio]
    with threadpool_limits(1), TemporaryDirectory() as directory:
        recognizer.build_language_model(
            spec, build_adaptation_sentences(examples), Path(directory), {}
        )
        recognizer.transcribe_audio(recordings[0], Path(directory))
        started = time.process_time()
        recognitions = [
            recognizer.transcribe_audio(samples, Path(directory)) for samples in recordings
        ]
        for recognition in recognitions:
            encoder.encode([word.text for word in recognition.words])
        call_ms = 1000 * (time.process_time() - started) / len(recognitions)

        # Worst case: with some recognized samples, scoring reads two sets of trigram models.
        mixed = [
            replace(sample, is_recognized=number % 5 == 0)
            for number, sample in enumerate(sentences)
        ]
        for training_samples in examples, mixed:
            started = time.process_time()
            semantics = SemanticModel.train(training_samples, {})
            trained = time.process_time()
            for recognition in recognitions:
                semantics.score(recognition.words, "vosk-adaptive")
            score_ms = 1000 * (time.process_time() - trained) / len(recognitions)
            print(
                f"{len(training_samples):,} samples: training {trained - started:.1f} s, scoring"
                f" {score_ms:.2f} ms, {score_ms / call_ms:.1%} of a call's {call_ms:.0f} ms"
            )


if __name__ == "__main__":
    app()
