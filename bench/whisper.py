"""The Whisper path: its speed versus faster-whisper, and its routing accuracy.

    python -m bench.whisper speed DATA/spoken-banking PEER/bin/python --calls 30
    python -m bench.whisper routing DATA/spoken-banking

PEER is a virtual environment that holds faster-whisper, which needs older `tokenizers` and `av`:
`python -m venv PEER && PEER/bin/pip install faster-whisper 'av<17'`.
"""

import json
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import typer
from threadpoolctl import threadpool_limits

from bench.confidence_calls import read_rows
from callrouter.asr.audio import decode
from callrouter.asr.models import find_whisper_model
from callrouter.asr.recognition import Recognition, RecognizerSpec, Sentences
from callrouter.asr.silence_removal import transcribe_speech
from callrouter.asr.text_normalization import normalize_text
from callrouter.asr.whisper.recognizer import WhisperRecognizer
from callrouter.learner.encoder import Encoder
from callrouter.learner.model import RoutingModel
from callrouter.learner.replay import (
    LabelledUtterance,
    ReplayOutcome,
    replay_calls,
    summarize_outcomes,
)
from callrouter.learner.trial import Utterance

PEERS = {
    "faster-whisper, defaults, word times": {"word_timestamps": True},
    "faster-whisper, greedy, no times": {"beam_size": 1, "without_timestamps": True},
}
REBUILD_INTERVAL_CALLS = 100

app = typer.Typer(add_completion=False)


@app.command("speed")
def measure_speed(
    directory: Path, peer_python: Path, calls: int = 30, model: str | None = None
) -> None:
    """CPU time from file to words, and word errors. Contenders take turns on each call."""
    spec = find_whisper_model(model)
    recognizer = WhisperRecognizer(spec)
    rows = read_rows(directory / "calls.csv")[:calls]
    seconds: dict[str, float] = {}
    errors: Counter[str] = Counter()
    command = [peer_python, "-I", Path(__file__).with_name("whisper_peer.py"), spec.directory]
    with (
        threadpool_limits(1),  # as in a worker. Spare threads would spin, and count as CPU time
        tempfile.TemporaryDirectory() as temporary_directory,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer,
    ):
        assert peer.stdin and peer.stdout
        examples = [normalize_text(row["text"]) for row in read_rows(directory / "examples.csv")]
        language_models = {
            "generic": None,
            "adaptive": _build_language_model(spec, examples, temporary_directory),
        }
        for index, row in enumerate([rows[0], *rows]):
            path, results = directory / row["audio"], {}
            for name, options in PEERS.items():
                print(json.dumps([str(path), options]), file=peer.stdin, flush=True)
                results[name] = json.loads(peer.stdout.readline())
            for name, vocabulary in language_models.items():
                started = time.process_time()
                words = _get_words(
                    transcribe_speech(recognizer, decode(path.read_bytes()), vocabulary)
                )
                results[f"callrouter, {name}"] = " ".join(words), time.process_time() - started
            if index:  # the first round only warms up
                for name, (text, cost) in results.items():
                    seconds[name] = seconds.get(name, 0) + cost
                    errors[name] += _compute_edit_distance(
                        normalize_text(text), normalize_text(row["text"])
                    )
    total = sum(len(normalize_text(row["text"])) for row in rows)
    print("| recognizer | CPU ms a call | speed | word errors |\n|---|---|---|---|")
    for name, cost in seconds.items():
        ratio, rate = seconds[next(iter(PEERS))] / cost, errors[name] / total
        print(f"| {name} | {1000 * cost / len(rows):.0f} | {ratio:.1f}x | {rate:.1%} |")


@app.command("routing")
def measure_routing(
    directory: Path,
    calls: int | None = None,
    adaptive: bool = True,
    model: str | None = None,
    hearings: Path | None = None,
) -> None:
    """First-option accuracy at k=3, learning from choices, after examples.csv if there is one.

    The language model adapts to transcripts of confirmed calls. `hearings` saves the words.
    """
    spec = find_whisper_model(model)
    recognizer, encoder = WhisperRecognizer(spec), Encoder()
    rows = read_rows(directory / "calls.csv")[:calls]
    example_rows = (
        read_rows(directory / "examples.csv") if (directory / "examples.csv").exists() else []
    )
    examples = [normalize_text(row["text"]) for row in example_rows]
    recognitions: list[Recognition] = []
    steps: list[ReplayOutcome] = []

    def build_utterance(words: Sequence[str], word_confidences: Sequence[float] = ()) -> Utterance:
        return Utterance(
            tuple(words), word_confidences=tuple(word_confidences), vector=encoder.encode(words)
        )

    def generate_calls(temporary_directory: str) -> Iterator[LabelledUtterance]:
        vocabulary = None
        for index, row in enumerate(rows):
            if adaptive and index % REBUILD_INTERVAL_CALLS == 0:
                past = zip(recognitions, steps, strict=True)
                confirmed = [
                    _get_words(item) for item, step in past if step.destination in step.offered
                ]
                vocabulary = _build_language_model(spec, examples + confirmed, temporary_directory)
            samples = decode((directory / row["audio"]).read_bytes())
            recognitions.append(transcribe_speech(recognizer, samples, vocabulary))
            word_confidences = [word.posterior for word in recognitions[-1].words]
            yield (
                build_utterance(_get_words(recognitions[-1]), word_confidences),
                row["destination"],
            )

    training_samples = [
        (build_utterance(w), row["destination"])
        for w, row in zip(examples, example_rows, strict=True)
    ]
    with tempfile.TemporaryDirectory() as temporary_directory:
        for step in replay_calls(
            RoutingModel(), generate_calls(temporary_directory), 3, training_samples
        ):
            steps.append(step)  # the generator reads the list as it grows
    summary = summarize_outcomes(steps, tail_size=100)
    print(f"{len(rows)} calls: {summary.whole:.1%} right, {summary.last:.1%} of the last 100")
    if "text" in rows[0]:
        references = [normalize_text(row["text"]) for row in rows]
        error_count = sum(map(_compute_edit_distance, map(_get_words, recognitions), references))
        print(f"word errors: {error_count / sum(map(len, references)):.1%}")
    if hearings:
        records = zip(rows, map(asdict, recognitions), strict=True)
        lines = (
            json.dumps({"audio": row["audio"], "words": item["words"]}) for row, item in records
        )
        hearings.write_text("\n".join(lines) + "\n")


def _build_language_model(
    spec: RecognizerSpec, sentences: Sentences, temporary_directory: str
) -> Path:
    directory = Path(tempfile.mkdtemp(dir=temporary_directory))
    WhisperRecognizer.build_language_model(spec, sentences, directory, {})
    return directory


def _get_words(recognition: Recognition) -> list[str]:
    return [word.text for word in recognition.words]


def _compute_edit_distance(hypothesis: Sequence[str], reference: Sequence[str]) -> int:
    row = list(range(len(reference) + 1))
    for word in hypothesis:
        above, row = row, [row[0] + 1]
        for index, expected in enumerate(reference):
            row.append(min(above[index] + (word != expected), above[index + 1] + 1, row[-1] + 1))
    return row[-1]


if __name__ == "__main__":
    app()
