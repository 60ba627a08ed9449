"""Offline replay and the recognition cache."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from callrouter.asr.models import find_model
from callrouter.asr.recognition import Recognition
from callrouter.learner.encoder import Encoder
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.importers import Row
from callrouter.service.importers.storage import wrap_bytes
from callrouter.service.offline.experiment import replay_calls
from callrouter.service.offline.memoization import MemoizedPreprocessor, MemoizedRecognizer
from callrouter.service.offline.recognition_cache import (
    CACHE_FILENAME,
    DiskCachedRecognizer,
    transcribe_recordings,
)
from callrouter.service.offline.router import OfflineRouter
from callrouter.service.pipeline.adaptation import MIN_NEW_CALLS
from callrouter.service.pipeline.examples import Example, prepare_examples
from callrouter.service.pipeline.model_bundle import ModelBundle
from callrouter.service.pipeline.preprocessing import Preprocessor
from harness.routers import BANK_EXAMPLES
from harness.speech import synthesize_speech
from tests.commands import run_cli, write_examples_csv


def test_replay_writes_tables_and_plots(tmp_path):
    calls, output_directory = (
        write_examples_csv(tmp_path / "a.csv", BANK_EXAMPLES),
        tmp_path / "out",
    )
    options = "--algorithm", "default,additive", "-k", "1,K", "--orders", 2, "--last", 12
    output = run_cli("replay", calls, *options, "--out", output_directory)
    results = json.loads((output_directory / "results.json").read_text())["results"]
    assert [(r["algorithm"], r["k"]) for r in results] == [
        (algorithm, k) for algorithm in ("default", "additive") for k in (1, None)
    ]
    summary = results[1]["summary"]
    # Only each destination's first call cannot be offered.
    assert summary["last_offered"] == pytest.approx(8 / 12)
    assert results[1]["curve"][-1] == [12, pytest.approx(summary["whole"])]
    for text in output, (output_directory / "tables.md").read_text():
        assert f"{100 * summary['whole']:.1f}" in text
    assert {path.name for path in output_directory.glob("*.png")} == {
        "curves-k1.png",
        "curves-k-all.png",
    }


@pytest.mark.parametrize("invalid_option", [("-k", "0"), ("--algorithm", "best")])
def test_replay_rejects_invalid_option(invalid_option):
    with pytest.raises(InvalidInput, match="takes"):
        run_cli("replay", "a.csv", *invalid_option)


def test_recognition_cache_reuses_results_and_excludes_pii(tmp_path, monkeypatch, vosk_model):
    # The phone graph stays in its usual cache.
    monkeypatch.setattr(
        "callrouter.service.offline.recognition_cache.get_cache_directory", lambda: tmp_path
    )
    spec = find_model("vosk", str(vosk_model))
    card = wrap_bytes("1.wav", synthesize_speech("I lost my card"))
    pin = wrap_bytes("2.wav", synthesize_speech("my account is seven nine five six seven nine"))
    recognitions = transcribe_recordings([card, pin, card], spec, worker_count=1)
    assert recognitions[0] == recognitions[2] and "card" in [
        word.text for word in recognitions[0].words
    ]

    for phones in True, False:
        utterance = (
            MemoizedPreprocessor(Encoder(), "en", phones)
            .process_recognition(recognitions[0], "vosk")
            .utterance
        )
        assert "card" in utterance.words and bool(utterance.phones) == phones

    with closing(sqlite3.connect(tmp_path / CACHE_FILENAME, isolation_level=None)) as cache:
        assert cache.execute("UPDATE hearings SET hearing = '{}'").rowcount == 1
    assert transcribe_recordings([card], spec) == [Recognition()]


def test_replay_matches_live_service(router, vosk_model):
    """Covers a new destination, a second recognition pass and language model adaptation."""
    examples = [Row("", name, text) for name, texts in BANK_EXAMPLES.items() for text in texts]
    typed = [Row("", row.destination, f"please {row.text}") for row in examples * 3]

    def build_audio_row(name, text):
        return Row("", name, audio=wrap_bytes("call.wav", synthesize_speech(text)))

    calls = [
        build_audio_row("lost_card", "my card is gone"),
        build_audio_row("hours", "purple elephants"),
    ]
    calls += [
        build_audio_row("pets", "insurance for my dog"),
        build_audio_row("balance", "my balance"),
    ]
    calls += typed[: MIN_NEW_CALLS - 1]
    calls += [
        build_audio_row("pets", "insure my dog please"),
        build_audio_row("balance", "what is left"),
    ]

    def summarize_call(call):
        return call["action"], call["words"], call["options"]

    async def replayed():
        async with DiskCachedRecognizer(lambda: find_model("vosk", str(vosk_model)), 1) as cached:
            models = ModelBundle(Preprocessor(Encoder()), MemoizedRecognizer(cached), 1)
            offline = OfflineRouter(models, RouterSettings())
            prepared_examples = await prepare_examples(
                offline.pipeline, list(map(Example.from_row, examples))
            )
            return [
                summarize_call(result.response.model_dump())
                async for _, result in replay_calls(offline, prepared_examples, calls)
            ]

    live, known = [], set(BANK_EXAMPLES)
    router.add_examples()
    for row in calls:
        utterance = row.audio.read() if row.audio else row.text
        if row.audio:
            router.wait_until_idle()
        if row.destination in known:
            live.append(summarize_call(router.complete_call(utterance, row.destination)))
        else:
            live.append(summarize_call(router.post_call(utterance)))
            router.add_example(row.destination, utterance)
            known.add(row.destination)
    for offline_result, live_result in zip(asyncio.run(replayed()), live, strict=True):
        assert offline_result[0] == live_result[0]
        for actual, expected in zip(
            offline_result[1] + offline_result[2], live_result[1] + live_result[2], strict=True
        ):
            assert actual == pytest.approx(expected, abs=1e-3)
