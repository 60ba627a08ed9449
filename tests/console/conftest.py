import io
import shutil

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from harness.speech import synthesize_speech
from tests.console.driver import MICROPHONE_TEXT, ConsoleDriver

expect.set_options(timeout=30_000)

BROWSER_PROGRAMS = "chromium-headless-shell", "chromium", "google-chrome"  # the fastest first
OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
]


# Not for the whole session: Playwright holds this thread's event loop, which async tests need.
@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    """Chromium, whose microphone says `MICROPHONE_TEXT` once each time that it is opened."""
    chromium = next(filter(None, map(shutil.which, BROWSER_PROGRAMS)), None)
    assert chromium, "the console's tests need Chromium on PATH"
    microphone = tmp_path_factory.mktemp("browser") / "microphone.wav"
    microphone.write_bytes(to_microphone_wav(synthesize_speech(MICROPHONE_TEXT)))
    flags = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}%noloop",
        "--use-fake-ui-for-media-stream",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS + flags)


def to_microphone_wav(wav):
    """Chromium takes linear PCM only, and drops the start of the recording."""
    samples, rate = soundfile.read(io.BytesIO(wav))
    pcm = io.BytesIO()
    soundfile.write(pcm, np.pad(samples, (rate // 2, 0)), rate, "PCM_16", format="WAV")
    return pcm.getvalue()


@pytest.fixture(scope="package")
def context(browser):
    # Far from UTC, so that a time read in the wrong zone shows.
    return browser.new_context(locale="en-US", timezone_id="Asia/Kolkata")


@pytest.fixture
def console(context, server):
    """A new tab, in which no script may fail and no other origin may be requested."""
    console = ConsoleDriver(context.new_page(), server)
    yield console
    injected = console.page.locator("#injected").count()
    console.page.close()
    assert not injected
    assert console.errors == []
