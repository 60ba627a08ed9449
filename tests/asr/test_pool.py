import asyncio
import os
import signal
import subprocess
import sys
import tempfile

import numpy as np
import psutil
import pytest
import pytest_asyncio

from callrouter.asr import language_model_cache, worker
from callrouter.asr import pool as pool_module
from callrouter.asr.audio import decode
from callrouter.asr.pool import RecognizerPool
from callrouter.asr.recognition import SAMPLE_RATE, Recognition, RecognizerFailed, RecognizerSpec
from callrouter.asr.temporary_directory import PREFIX, create_temporary_directory
from harness.speech import synthesize_speech

pytestmark = pytest.mark.asyncio(loop_scope="module")

SENTENCE = "i would like to open a new account"
# Homophones: only an adapted language model makes the recognizer choose the rare spelling.
COMMON, RARE = "i need some flowers", "i need some flours"


def synthesize_samples(text=SENTENCE):
    return decode(synthesize_speech(text, "rms"))


def get_transcript(recognition):
    return " ".join(word.text for word in recognition.words)


def get_worker_process(pool):
    (worker,) = pool._workers
    return psutil.Process(worker.process.pid)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def pool(vosk_model):
    pool = RecognizerPool(RecognizerSpec("vosk", str(vosk_model)), workers=1)
    await pool.start()
    yield pool
    await pool.close()


async def test_pool_queues_jobs_and_returns_matching_results(pool):
    assert (pool.idle_count, pool.waiting_count, pool.capability_warnings) == (1, 0, [])
    texts = [SENTENCE, COMMON, SENTENCE]
    calls = [asyncio.create_task(pool.transcribe_audio(synthesize_samples(text))) for text in texts]
    await asyncio.sleep(0)
    assert (pool.idle_count, pool.waiting_count) == (0, 2)
    assert [get_transcript(recognition) for recognition in await asyncio.gather(*calls)] == texts
    assert (pool.idle_count, pool.waiting_count) == (1, 0)


@pytest.mark.parametrize("level, length", [(0, 0), (0, 10), (0, 32_000), (0.05, 32_000)])
async def test_pool_returns_empty_result_for_silence_and_noise(pool, level, length):
    samples = level * np.random.default_rng(0).standard_normal(length, dtype=np.float32)
    assert await pool.transcribe_audio(samples) == Recognition(recognizer="vosk")


async def test_pool_timestamps_refer_to_original_audio(pool):
    pause, first, second = (
        np.zeros(3 * SAMPLE_RATE, np.float32),
        synthesize_samples(),
        synthesize_samples(COMMON),
    )
    recognition = await pool.transcribe_audio(np.concatenate([pause, first, pause, second]))
    assert get_transcript(recognition) == f"{SENTENCE} {COMMON}"
    resumes = 6 + len(first) / SAMPLE_RATE
    for items in (recognition.words, recognition.phones):
        assert items[0].start == pytest.approx(3.2, abs=0.3)
        assert items[-1].end == pytest.approx(resumes + len(second) / SAMPLE_RATE, abs=0.4)
        assert all(item.end < resumes - 2.7 or item.start > resumes - 0.3 for item in items)


async def test_pool_discards_results_of_cancelled_jobs(pool):
    running, queued = (
        asyncio.create_task(pool.transcribe_audio(synthesize_samples())) for _ in range(2)
    )
    while not pool._running:
        await asyncio.sleep(0)
    running.cancel()
    queued.cancel()
    assert get_transcript(await pool.transcribe_audio(synthesize_samples(COMMON))) == COMMON
    assert (pool.idle_count, pool.waiting_count) == (1, 0)


async def test_language_model_is_built_replaced_and_deleted(pool):
    async def transcribe():
        return get_transcript(await pool.transcribe_audio(synthesize_samples(COMMON), "baker"))

    build = asyncio.create_task(pool.set_language_model("baker", [RARE.split(), ["жук"]] * 5))
    await asyncio.sleep(0)
    assert await transcribe() == RARE
    assert await build == ["жук"]
    rebuild = asyncio.create_task(pool.set_language_model("baker", [COMMON.split()]))
    assert await transcribe() == RARE
    await rebuild
    assert await transcribe() == COMMON
    assert len(list(pool._temporary_directory.iterdir())) == 1
    pool.delete_language_model("baker")
    assert not list(pool._temporary_directory.iterdir())


async def test_language_model_cache_evicts_unused_models(pool, monkeypatch):
    monkeypatch.setattr(language_model_cache, "MIN_CACHED_MODELS", 1)
    text = [RARE.split(), ["жук"]] * 5
    assert (
        await asyncio.gather(*(pool.set_language_model(key, text) for key in "abc"))
        == [["жук"]] * 3
    )
    assert len(list(pool._temporary_directory.iterdir())) == 1
    recognitions = await asyncio.gather(
        *(pool.transcribe_audio(synthesize_samples(COMMON), "c") for _ in range(2))
    )
    assert [
        (get_transcript(recognition), recognition.adaptive) for recognition in recognitions
    ] == [(RARE, True)] * 2
    assert list(pool._temporary_directory.iterdir()) == [
        pool._language_models._entries["c"].directory
    ]
    await pool.transcribe_audio(synthesize_samples(COMMON), "b")
    assert len(list(pool._temporary_directory.iterdir())) == 2
    monkeypatch.setattr(language_model_cache, "IDLE_TTL_SECONDS", 0)
    pool._language_models.evict_unused()
    assert list(pool._temporary_directory.iterdir()) == [
        pool._language_models._entries["b"].directory
    ]
    for key in "abc":
        pool.delete_language_model(key)


async def test_background_worker_is_reused_until_idle_timeout(pool, monkeypatch):
    builder = pool._language_models._builder
    await pool.set_language_model("baker", [RARE.split()])
    process = builder._worker.process
    monkeypatch.setattr(worker, "IDLE_TIMEOUT_SECONDS", 0.01)
    await pool.set_language_model("baker", [COMMON.split()])
    assert builder._worker.process is process
    await asyncio.wait_for(process.wait(), 60)
    pool.delete_language_model("baker")


async def test_delete_language_model_discards_running_build(pool):
    build = asyncio.create_task(pool.set_language_model("baker", [RARE.split()] * 5))
    while not list(pool._temporary_directory.iterdir()):
        await asyncio.sleep(0)
    pool.delete_language_model("baker")
    await build
    assert not list(pool._temporary_directory.iterdir())
    assert (
        get_transcript(await pool.transcribe_audio(synthesize_samples(COMMON), "baker")) == COMMON
    )


async def test_worker_crash_fails_only_running_job(pool):
    failing, following = (
        asyncio.create_task(pool.transcribe_audio(synthesize_samples())) for _ in range(2)
    )
    while not pool._running:
        await asyncio.sleep(0)
    get_worker_process(pool).kill()
    with pytest.raises(RecognizerFailed, match="ended with status -9"):
        await failing
    assert get_transcript(await following) == SENTENCE


async def test_idle_worker_crash_fails_no_job(pool):
    get_worker_process(pool).kill()
    while pool.idle_count:
        await asyncio.sleep(0.01)
    assert get_transcript(await pool.transcribe_audio(synthesize_samples())) == SENTENCE


async def test_pool_replaces_hung_worker(pool, monkeypatch):
    get_worker_process(pool).suspend()
    with monkeypatch.context() as patch:
        patch.setattr(pool_module, "CALL_TIMEOUT_SECONDS", 0.1)
        patch.setattr(pool_module, "CALL_TIMEOUT_PER_AUDIO_SECOND", 0)
        with pytest.raises(RecognizerFailed, match="timed out"):
            await pool.transcribe_audio(synthesize_samples())
    assert get_transcript(await pool.transcribe_audio(synthesize_samples())) == SENTENCE


async def test_worker_ignores_sigint_and_sigterm(pool):
    process = get_worker_process(pool)
    process.send_signal(signal.SIGINT)
    process.terminate()
    assert get_transcript(await pool.transcribe_audio(synthesize_samples())) == SENTENCE
    assert get_worker_process(pool) == process


async def test_pool_reports_load_failure_and_cleans_up(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    broken = RecognizerPool(RecognizerSpec("vosk", str(tmp_path / "absent")), workers=2)
    with pytest.raises(RecognizerFailed, match=r"cannot load the model in .*absent"):
        await broken.start()
    with pytest.raises(RecognizerFailed, match="not running"):
        await broken.transcribe_audio(synthesize_samples())
    assert not list(tmp_path.iterdir())


PARENT_SCRIPT = """
import asyncio, sys
from callrouter.asr.pool import RecognizerPool, RecognizerSpec

async def main():
    await RecognizerPool(RecognizerSpec("vosk", sys.argv[1]), 1).start()
    print(flush=True)
    await asyncio.Event().wait()

asyncio.run(main())
"""


async def test_worker_cleans_up_when_parent_is_killed(vosk_model, tmp_path):
    command, env = (
        [sys.executable, "-c", PARENT_SCRIPT, vosk_model],
        os.environ | {"TMPDIR": tmp_path},
    )
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as parent:
        parent.stdout.readline()
        entries_before = list(tmp_path.iterdir())
        parent.kill()
        parent.communicate(timeout=30)  # the worker holds the same stderr open until it exits
    assert entries_before
    assert not list(tmp_path.iterdir())


async def test_temporary_directory_deletes_only_stale_directories(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with create_temporary_directory() as in_use:
        abandoned = tmp_path / f"{PREFIX}abandoned"
        for directory in (in_use, abandoned):
            (directory / "vocabulary").mkdir(parents=True)
        with create_temporary_directory() as new:
            assert set(tmp_path.iterdir()) == {in_use, new}
