"""Text-to-speech (TTS) for platforms that take audio prompts, with the best installed voice."""

import asyncio
import shlex
import subprocess
import tempfile
import wave
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import soxr

from callrouter.asr import audio
from callrouter.asr.cache import get_cache_directory
from callrouter.asr.recognition import SAMPLE_RATE
from callrouter.service.domain.errors import Unavailable

if TYPE_CHECKING:
    from piper import PiperVoice

TTS_SAMPLE_RATE = 8000
COMMAND_TIMEOUT_SECONDS = 20
FLITE_COMMAND = "flite -voice slt -f {text} -o {wav}"  # English only
ESPEAK_COMMAND = "espeak-ng -v {language} -f {text} -w {wav}"

_executor = ThreadPoolExecutor(4, "voice")


async def synthesize_speech(
    command: str | None, locale: str, sentences: Iterable[str], is_private: bool = False
) -> bytes:
    """Return `sentences` as 16-bit little-endian PCM at `TTS_SAMPLE_RATE`.

    `command` is the operator's TTS command, or None to select a voice for `locale`. With
    `is_private`, for a caller's own data, the sentences are not cached.
    """
    loop, voice = asyncio.get_running_loop(), select_voice(command, locale)
    synthesize = _synthesize_sentence.__wrapped__ if is_private else _synthesize_sentence
    parts = [loop.run_in_executor(_executor, synthesize, voice, text) for text in sentences if text]
    return b"".join(await asyncio.gather(*parts))


def get_duration_seconds(speech: bytes) -> float:
    return len(speech) / 2 / TTS_SAMPLE_RATE


def select_voice(command: str | None, locale: str) -> Path | str:
    """Return `command` if set, else an installed Piper model for `locale`, else a default command.

    Piper models are named like en_US-ljspeech-medium.onnx.
    """
    language = locale.partition("-")[0]
    if command is None:
        for prefix in (locale.replace("-", "_"), language):
            if models := sorted((get_cache_directory() / "voices").glob(f"{prefix}[-_]*.onnx")):
                return models[0]
        command = FLITE_COMMAND if language == "en" else ESPEAK_COMMAND
    return command.replace("{language}", language)


@lru_cache(maxsize=1024)
def _synthesize_sentence(voice: Path | str, text: str) -> bytes:
    with tempfile.TemporaryDirectory() as temporary_directory:
        wav_path = Path(temporary_directory, "prompt.wav")
        try:
            if isinstance(voice, Path):
                _run_piper(voice, text, wav_path)
            else:
                _run_command(voice, text, wav_path)
            samples = audio.decode(wav_path.read_bytes())
        except Exception as error:  # an operator's model or command can raise anything
            raise Unavailable(
                f"Text-to-speech with `{voice}` failed. Install it, or name another --voice: "
                f"{error}"
            ) from None
    pcm = soxr.resample(samples, SAMPLE_RATE, TTS_SAMPLE_RATE).clip(-1, 1) * 32767
    return bytes(pcm.astype("<i2").tobytes())


def _run_command(command: str, text: str, wav_path: Path) -> None:
    """Run `command`, passing `text` in a file so that it cannot be parsed as an option."""
    text_path = wav_path.with_suffix(".txt")
    text_path.write_text(text + "\n", "utf-8")
    arguments = [
        argument.replace("{text}", str(text_path)).replace("{wav}", str(wav_path))
        for argument in shlex.split(command)
    ]
    subprocess.run(
        arguments, input=b"", capture_output=True, check=True, timeout=COMMAND_TIMEOUT_SECONDS
    )


def _run_piper(model: Path, text: str, wav_path: Path) -> None:
    piper = _load_piper(model)
    with wave.open(str(wav_path), "wb") as file:
        file.setparams((1, 2, piper.config.sample_rate, 0, "NONE", ""))
        for sentence in piper.synthesize(text):
            file.writeframes(sentence.audio_int16_bytes)
            # Piper adds no pause
            file.writeframes(bytes(2 * (piper.config.sample_rate // 4)))


@cache
def _load_piper(model: Path) -> "PiperVoice":
    from piper import PiperVoice  # under the GPL, so the operator installs it

    return PiperVoice.load(model)
