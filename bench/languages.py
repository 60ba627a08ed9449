"""Word error rate and digit redaction on human Spanish or French recordings."""

import argparse
import asyncio
import gzip
import random
from pathlib import Path

import numpy as np

from bench.second_pass import format_word_error_rate, open_offline_router
from callrouter.asr.audio import decode
from callrouter.asr.recognition import SAMPLE_RATE
from callrouter.asr.text_normalization import normalize_text
from callrouter.service.redaction import MASK

PROMPT_COUNT, NUMBER_COUNT = 60, 20
REQUEST_SECONDS = (2, 8)


def iter_prompts(share_directory, voice, language):
    """Yield (words, samples) for each recording whose duration is within `REQUEST_SECONDS`."""
    transcript_path = (
        share_directory / f"doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz"
    )
    for line in gzip.decompress(transcript_path.read_bytes()).decode(errors="replace").splitlines():
        name, _, text = line.partition(": ")
        if text[:1].isalpha() and (path := voice / f"{name}.wav").is_file():
            samples = decode(path.read_bytes(), max_seconds=600)
            if REQUEST_SECONDS[0] <= len(samples) / SAMPLE_RATE <= REQUEST_SECONDS[1]:
                yield normalize_text(text, language), samples


async def measure_language(share_directory, language, model):
    rng, voice = random.Random(0), min(share_directory.glob(f"asterisk/sounds/{language}_*"))
    digits = [decode((voice / f"digits/{digit}.wav").read_bytes()) for digit in range(10)]
    async with open_offline_router(model, second_pass=bool(model), language=language) as router:
        pairs, redacted_count = [], 0
        for words, samples in rng.sample(
            list(iter_prompts(share_directory, voice, language)), PROMPT_COUNT
        ):
            pairs.append(
                (
                    words,
                    (await router.pipeline.route_utterance(samples)).response.transcript.split(),
                )
            )
        for _ in range(NUMBER_COUNT):
            result = await router.pipeline.route_utterance(np.hstack(rng.choices(digits, k=4)))
            redacted_count += MASK in result.record.words
    print(f"| {voice.name} | {format_word_error_rate(pairs)} | {redacted_count} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("languages", nargs="+")
    parser.add_argument("--share", type=Path, default=Path("/usr/share"), help="data directory")
    parser.add_argument("--model", help="the language's Vosk model; defaults to Whisper")
    arguments = parser.parse_args()
    print(f"| voice | word errors in {PROMPT_COUNT} prompts | masked, of {NUMBER_COUNT} numbers |")
    for language in arguments.languages:
        asyncio.run(measure_language(arguments.share, language, arguments.model))
