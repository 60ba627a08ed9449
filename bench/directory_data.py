"""A generated directory, and synthetic callers who ask for its people.

The names are the US census lists of Debian's `rig` package.
"""

import random
import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from bench.phone_calls import CallerTurn
from callrouter.asr.recognition import SAMPLE_RATE, Samples
from callrouter.asr.word_grammar import GrammarArc, WordGrammar
from callrouter.service.domain.directory import DirectoryEntry, pack_entries
from callrouter.service.pipeline.pipeline import Pipeline
from harness.synthesize import (
    PAUSE_SECONDS,
    PIPER_VOICES,
    TELEPHONE_SAMPLE_RATE,
    apply_telephone_channel,
    synthesize_with_flite,
    synthesize_with_piper,
)

DEPARTMENTS = "planning", "finance", "housing", "legal", "marketing", "engineering", "security"


class RequestSplit(NamedTuple):
    seed: int
    """Selects the people."""
    voices: Sequence[str]
    person_templates: Sequence[str]
    """Requests for a person."""
    other_templates: Mapping[str, Sequence[str]]
    """By kind: introductions, topics that mention a person, and topics that resemble a request."""


_WORDINGS = tomllib.loads(Path(__file__).with_name("directory_wordings.toml").read_text("utf-8"))
SPLITS = {name: RequestSplit(**fields) for name, fields in _WORDINGS.items()}


class Person(NamedTuple):
    name: str
    department: str


class NameRequest(NamedTuple):
    person_index: int
    template: str
    text: str
    voice: str


class CallParts(NamedTuple):
    """The parts of a human caller's opening."""

    name: Samples
    introduction: Samples
    request: Samples


@cache
def load_census_names(names_directory: Path) -> tuple[list[str], list[str]]:
    """Return the first names and the surnames."""
    female, male, surnames = (
        (names_directory / f"{letter}names.idx").read_text().title().split() for letter in "fml"
    )
    return female + male, surnames


def generate_people(names_directory: Path, count: int, seed: int = 0) -> list[Person]:
    """Return `count` people with distinct names. A shorter list is a prefix of a longer one."""
    first_names, surnames = load_census_names(names_directory)
    rng, people = random.Random(seed), {}
    while len(people) < count:
        name = f"{rng.choice(first_names)} {rng.choice(surnames)}"
        people.setdefault(name, Person(name, rng.choice(DEPARTMENTS)))
    return list(people.values())


def list_requests(
    people: Sequence[Person], templates: Sequence[str], voices: Sequence[str]
) -> list[NameRequest]:
    """Return a request about each of `people`. Each template rotates through `voices`."""
    requests = []
    for index, person in enumerate(people):
        cycle_count, template_index = divmod(index, len(templates))
        template = templates[template_index]
        voice = voices[(cycle_count + template_index) % len(voices)]
        text = template.format(surname=person.name.split()[-1], **person._asdict())
        requests.append(NameRequest(index, template, text, voice))
    return requests


def synthesize_request(request: NameRequest) -> Samples:
    """Return `request` spoken through a noisy telephone channel."""
    speech, rate = (
        synthesize_with_piper(request.text, request.voice, 0)
        if request.voice in PIPER_VOICES
        else synthesize_with_flite(request.text, request.voice)
    )
    speech = apply_telephone_channel(speech, rate, np.random.default_rng(request.person_index))
    return soxr.resample(speech, TELEPHONE_SAMPLE_RATE, SAMPLE_RATE).astype(np.float32)


def build_directory(people: list[Person]) -> str:
    """Return `people` as a packed directory. Person n has the extension 10000 + n."""
    return pack_entries(
        DirectoryEntry(**person._asdict(), extension=str(number), target=str(number))
        for number, person in enumerate(people, 10_000)
    )


def find_caller_name(call: CallerTurn, names_directory: Path) -> str | None:
    """Return the first name and surname after "my name is" in the transcript of `call`."""
    first_names, surnames = load_census_names(names_directory)
    match = re.search(r"name(?: is|'s) (\w+) (\w+)", call.transcript)
    parts = [part.title() for part in match.groups()] if match else ["", ""]
    return " ".join(parts) if parts[0] in first_names and parts[1] in surnames else None


async def split_call(pipeline: Pipeline, call: CallerTurn, name: str) -> CallParts | None:
    """Return the audio of `call`, cut at `name` by a forced alignment, or None if that fails."""
    words, name_words = call.transcript.split(), name.lower().split()
    arcs = [GrammarArc(index, word, 0.0, index + 1) for index, word in enumerate(words)]
    key, samples = f"({call.transcript})", await pipeline.decode_audio(call.read_recording())
    await pipeline.models.recognizers.set_language_model(key, WordGrammar(arcs, {len(words): 0}))
    aligned = {word.text: word for word in (await pipeline.transcribe_audio(samples, key)).words}
    pipeline.models.recognizers.delete_language_model(key)
    if not aligned.keys() >= set(name_words):
        return None
    start = int(aligned[name_words[0]].start * SAMPLE_RATE)
    stop = int(aligned[name_words[-1]].end * SAMPLE_RATE)
    parts = samples[start:stop], samples[:stop], samples[stop:]
    return CallParts(*(np.pad(part, int(PAUSE_SECONDS * SAMPLE_RATE)) for part in parts))
