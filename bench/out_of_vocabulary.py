"""Recall of out-of-vocabulary brands and surnames, by pronunciation source. Synthetic speech.

    python -m bench.out_of_vocabulary EXAMPLES_CSV MODEL_DIR

The router has the examples, in which no name occurs. Callers say each name in three noisy voices,
and the operator who speaks it has a fourth.
"""

import subprocess
import tempfile
import tomllib
from functools import cache
from pathlib import Path

import numpy as np
import typer

from bench.asr_harness import build_trained_router, make_blocking, open_vosk_models
from bench.learning_data import format_percent, print_row
from callrouter.asr.audio import decode, to_wav
from callrouter.asr.recognition import Samples
from callrouter.service.importers import read_path

NAMES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
CALLER_VOICES, OPERATOR_VOICE = ("slt", "rms", "awb"), "kal16"
REQUESTS = {
    "brands": ("I am calling about {}", "I need a refill of {} please", "is {} covered"),
    "surnames": ("I want to see doctor {}", "is mister {} in today", "my last name is {}"),
}
NOISE_DB = 20


@cache
def synthesize_request(request: str, phones: str, voice: str) -> Samples:
    text = request.format(f'<phoneme ph="{phones}">name</phoneme>')
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        subprocess.run(["flite", "-ssml", "-voice", voice, "-t", text, "-o", file.name], check=True)
        speech = decode(Path(file.name).read_bytes())
    noise = np.random.default_rng(0).standard_normal(len(speech), np.float32)
    return decode(to_wav(speech + noise * speech.std() / 10 ** (NOISE_DB / 20)))


@make_blocking
async def main(examples: Path, model: Path) -> None:
    all_names = {name: variants for group in NAMES.values() for name, variants in group.items()}
    print_row(["taught", *NAMES], header=True)
    async with open_vosk_models(model) as models:
        pronunciations = {}
        for name, (phones, _) in all_names.items():
            recognition = await models.recognizers.transcribe_audio(
                synthesize_request("{}", phones, OPERATOR_VOICE)
            )
            pronunciations[name] = (
                [f"/{' '.join(p.symbol for p in recognition.phones)}/"]
                if recognition.phones
                else []
            )
        variants = {
            "not at all": {},
            "as a term": {"terms": {kind: list(group) for kind, group in NAMES.items()}},
            "by speaking it": {"pronunciations": pronunciations},
            "by a respelling": {"pronunciations": {n: [w[1]] for n, w in all_names.items()}},
        }
        for variant, settings in variants.items():
            pipeline = (
                await build_trained_router(models, read_path(examples).rows, **settings)
            ).pipeline
            recalls = []
            for kind, group in NAMES.items():
                hits = []
                for name_index, (name, (phones, _)) in enumerate(group.items()):
                    for voice_index, voice in enumerate(CALLER_VOICES):
                        speech = synthesize_request(
                            REQUESTS[kind][(name_index + voice_index) % 3], phones, voice
                        )
                        recognition = await pipeline.transcribe_audio(
                            speech, pipeline.language_model_key
                        )
                        hits.append(name.lower() in (word.text for word in recognition.words))
                recalls.append(format_percent(np.mean(hits)))
            print_row([variant, *recalls])


if __name__ == "__main__":
    typer.run(main)
