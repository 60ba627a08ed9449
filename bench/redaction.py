"""Redaction accuracy: the secrets that leak, the harmless text that is lost, and routing cost."""

import argparse
import asyncio
import random
import re
import tomllib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from unittest.mock import patch

import numpy as np

from bench.cold_start import sample_per_destination
from bench.nlu_data import read_rows
from bench.regression.simulation import create_router, score_call
from bench.regression.workloads import EXAMPLES_PER_DESTINATION, LARGE_DATASETS, load_rows
from bench.review import simulate_review
from bench.second_pass import open_offline_router, train_router
from callrouter.asr.audio import decode
from callrouter.asr.recognition import SAMPLE_RATE
from callrouter.asr.text_normalization import normalize_text
from callrouter.learner.trial import Utterance
from callrouter.service.domain.config import Config
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.importers import read_path
from callrouter.service.languages.phrases import compute_match_score
from callrouter.service.pipeline.allowlist import build_allowlist
from callrouter.service.pipeline.examples import Example
from callrouter.service.pipeline.preprocessing import Preprocessor
from callrouter.service.pipeline.routing_policy import TurnContext
from callrouter.service.redaction import MASK, RedactionContext, contains_cue
from callrouter.service.redaction.hypothesis import RedactionInput
from callrouter.service.redaction.redactor import RedactionResult, Redactor
from callrouter.service.redaction.typed_text import tokenize_text
from harness.speech import synthesize_speech

VOICES = ("slt", "rms", "awb", "kal16")
RANGES = {"N": (1000, 9999), "D": (0, 9), "T": (21, 99)}
# Not sensitive, even inside a sensitive span.
STOP_WORDS = {"the", "of", "and", "a", "at", "um", "uh"}
CARRIER_PHRASES = ("my pin is [] thanks", "i lost my card []", "it is about [] please")
# The Banking77 destinations whose requests most often have a cue.
CUE_TOPICS = (
    "change_pin",
    "pin_blocked",
    "passcode_forgotten",
    "get_physical_card",
    "verify_top_up",
)
REVIEW_CALLS = 2_000
OUTCOMES = ("clean", "other words", "sound-alike", "leaked")
MIN_SOUND_ALIKE_SCORE = 0.6
"""The fraction of a secret's phones, in order, from which it could be guessed."""


@dataclass(frozen=True)
class Case:
    """One turn, after redaction."""

    words: list[str]
    sensitive_indices: set[int]
    secret_words: list[str]
    """What was really said in the sensitive spans."""
    stored_words: tuple[str, ...]
    stored_phones: tuple[str, ...] = ()
    pronunciations: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Those of `words` and `secret_words`. Empty for typed text."""

    def classify_outcome(self):
        """Return one of `OUTCOMES`. Harmless text is "leaked" if any of it was redacted."""
        if not self.secret_words:
            return "leaked" if MASK in self.stored_words else "clean"
        matcher = SequenceMatcher(None, self.words, self.stored_words, autojunk=False)
        kept = {block.a + i for block in matcher.get_matching_blocks() for i in range(block.size)}
        remnants = [self.words[index] for index in sorted(kept & self.sensitive_indices)]
        if set(remnants).intersection(self.secret_words) - STOP_WORDS:
            return "leaked"
        if (secret_phones := self.get_phones(self.secret_words)) and any(
            compute_match_score(secret_phones, phones) >= MIN_SOUND_ALIKE_SCORE
            for phones in (self.get_phones(remnants), self.stored_phones)
        ):
            return "sound-alike"
        return "other words" if set(remnants) - STOP_WORDS else "clean"

    def get_phones(self, words):
        return [phone for word in words for phone in self.pronunciations.get(word, ())]


def load_templates(set_name):
    """Return the templates of `set_name` in redaction.toml, by kind."""
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))[set_name]


def expand_template(template, rng):
    """Return the turns of `template`, each as parts of which every second one is a secret."""
    turns = [re.split(r"[\[\]]", turn) for turn in template.split(" / ")]
    for parts in turns:
        for index in range(1, len(parts), 2):
            if not re.search("[a-z], [a-z],", parts[index]):
                parts[index] = re.sub(
                    r"\b[NDT]\b(?! \d)", lambda m: str(rng.randint(*RANGES[m[0]])), parts[index]
                )
    return turns


def build_typed_case(parts, stored_words, language="en"):
    part_words = [normalize_text(part, language) for part in parts]
    labels = [index % 2 for index, words in enumerate(part_words) for _ in words]
    words = [word for words in part_words for word in words]
    indices = {index for index, is_secret in enumerate(labels) if is_secret}
    return Case(words, indices, [words[index] for index in sorted(indices)], stored_words)


async def route_turns(pipeline, inputs):
    """Return the routing result of the last of `inputs`, which are turns of one phone call."""
    turn = TurnContext()
    for caller_input in inputs:
        result = await pipeline.route_utterance(caller_input, turn=turn)
        turn = TurnContext(follows_cue=result.record.has_cue)
    return result


def redact_other_language(encoder, template, rng):
    """Return the case for a `template` with a language prefix, on a router without examples."""
    language, template = template.split(": ", 1)
    redactor, has_cue = Preprocessor(encoder, language).redactor, False
    allowlist = build_allowlist((), (), Config(), language)
    for parts in expand_template(template, rng):
        result = redactor.redact_text("".join(parts), RedactionContext(allowlist, has_cue))
        has_cue = result.has_cue
    return build_typed_case(parts, result.words, language)


def synthesize_audio(text, voice):
    # Flite would read a PIN as thousands, and skip the symbols in an address.
    text = re.sub(r"\S+@\S+", lambda address: address[0].replace(".", " dot "), text)
    normalized_text = ", ".join(" ".join(normalize_text(clause)) for clause in text.split(", "))
    return (
        decode(synthesize_speech(normalized_text, voice))
        if normalized_text.strip(", ")
        else np.zeros(0, np.float32)
    )


def find_secret_indices(words, audio_parts):
    """Return the indices of the recognized `words` that lie in every second of `audio_parts`."""
    ends = np.cumsum([len(part) for part in audio_parts]) / SAMPLE_RATE
    return {i for i, w in enumerate(words) if np.searchsorted(ends, (w.start + w.end) / 2) % 2}


async def redact_audio(pipeline, turns, secret_text):
    """Return the case for the last of `turns`, each a list of samples as in `expand_template`."""
    result = await route_turns(pipeline, map(np.concatenate, turns))
    words = result.response.words
    indices = find_secret_indices(words, turns[-1])
    texts, secret_words, record = (
        [w.word for w in words],
        normalize_text(secret_text),
        result.record,
    )
    pronunciations = await pipeline.get_pronunciations(texts + secret_words)
    return Case(texts, indices, secret_words, record.words, record.phones, pronunciations)


async def generate_cases(arguments, pipeline):
    """Yield (report row, case) for each call."""
    rng = random.Random(arguments.set)
    templates = load_templates(arguments.set)
    for template in templates.pop("other_languages", ()):
        encoder = pipeline.models.preprocessor.encoder
        yield "typed other_languages", redact_other_language(encoder, template, rng)
    for kind in templates:
        is_spoken = arguments.model and kind in (arguments.spoken_kinds or templates)
        for template in templates[kind]:
            turns = expand_template(template, rng)
            result = await route_turns(pipeline, map("".join, turns))
            yield f"typed {kind}", build_typed_case(turns[-1], result.record.words)
            for voice in rng.sample(VOICES, 2)[: arguments.voices] if is_spoken else ():
                audio = [[synthesize_audio(part, voice) for part in parts] for parts in turns]
                secret_text = " ".join(turns[-1][1::2])
                yield f"spoken {kind}", await redact_audio(pipeline, audio, secret_text)
    for directory in arguments.digits:
        for carrier in CARRIER_PHRASES * 6:
            before, _, after = (
                synthesize_audio(part, "slt") for part in expand_template(carrier, rng)[0]
            )
            digits = [str(rng.randrange(10)) for _ in range(4)]
            audio = np.hstack([decode((directory / f"{d}.wav").read_bytes()) for d in digits])
            language = directory.parent.name.partition("_")[0]  # as in es_MX_f_Allison
            secret_text = " ".join(normalize_text(digit, language)[0] for digit in digits)
            case = await redact_audio(pipeline, [[before, audio, after]], secret_text)
            yield f"digits of {directory.parent.name}", case


async def print_leaks(arguments):
    counts = defaultdict(Counter)
    examples = read_path(arguments.data / "spoken-banking" / "examples.csv").rows
    async with open_offline_router(arguments.model, arguments.second_pass) as router:
        await train_router(router, list(map(Example.from_row, examples)))
        async for row, case in generate_cases(arguments, router.pipeline):
            counts[row][outcome := case.classify_outcome()] += 1
            if arguments.show and outcome != "clean":
                print(f"{row}, {outcome}: {' '.join(case.words)} -> {' '.join(case.stored_words)}")
        print(f"| calls | {' | '.join(OUTCOMES)} |\n|---|---|---|---|")
        for row, outcome_counts in sorted(counts.items()):
            print(f"| {row} | {' | '.join(str(outcome_counts[name]) for name in OUTCOMES)} |")
        if arguments.model:
            await print_spoken_cost(arguments, router.pipeline)


def encode_utterance(preprocessor, words):
    return Utterance(tuple(words), vector=preprocessor.encode_words(words))


class NullRedactor(Redactor):
    """Keeps every word and phone: the baseline of the routing cost."""

    def redact_text(self, text, context=None, correct_spelling=list):
        words = correct_spelling(tokenize_text(text, self.language))
        return self.redact_speech(RedactionInput.from_text(words, self.language))

    def redact_speech(self, selected, alternatives=(), context=None):
        parts = selected.texts, selected.phone_symbols, selected.confidences
        return RedactionResult(*map(tuple, parts), None, has_cue=False, is_sensitive=False)


async def print_routing_cost(name, pipeline, calls, show=False, call_count=None):
    """Route `calls`, each (input, destination), with and without redaction, and print the cost.

    `call_count` includes calls that were left out as unchanged. Return the results with redaction.
    """
    preprocessor, results, counts = pipeline.models.preprocessor, [], Counter()
    null_redactor = NullRedactor(preprocessor.language, preprocessor.redactor.name_classifier)
    turn = TurnContext(is_regression_test=True)
    for caller_input, expected in calls:
        results.append(result := await pipeline.route_utterance(caller_input, turn=turn))
        if not (result.is_sensitive or result.introduction):
            continue
        with patch.object(preprocessor, "redactor", null_redactor):  # it ignores any disclosure
            baseline = await pipeline.route_utterance(caller_input, turn=turn)
        was_correct, is_correct = (
            score_call(each.response, expected).is_correct for each in (baseline, result)
        )
        counts["changed"] += baseline.record.words != result.record.words
        counts["lost"] += was_correct and not is_correct
        counts["gained"] += is_correct and not was_correct
        if show and was_correct != is_correct:
            texts = (" ".join(each.record.words) for each in (baseline, result))
            print(f"{name}, {'gained' if is_correct else 'lost'}: {' -> '.join(texts)}")
    call_count, net_loss = call_count or len(calls), counts["lost"] - counts["gained"]
    print(
        f"{name}: {call_count} calls, {counts['changed']} changed, {counts['lost']} lost, "
        f"{counts['gained']} gained: {100 * net_loss / call_count:.2f} points of accuracy lost"
    )
    return results


async def print_spoken_cost(arguments, pipeline):
    """Print the cost on the calls of spoken-banking that have a cue, where it is largest."""
    directory = arguments.data / "spoken-banking"
    calls = [
        (decode((directory / row["audio"]).read_bytes()), row["destination"])
        for row in read_rows(directory / "calls.csv")[arguments.set == "score" :: 2]
        if contains_cue(normalize_text(row["text"]), (), "en")
    ]
    await print_routing_cost("spoken-banking, with a cue", pipeline, calls, arguments.show)


async def print_typed_cost(arguments):
    """Print the cost on new routers, whose allowlists are the smallest."""
    for dataset in LARGE_DATASETS:
        rows = load_rows(arguments.data, dataset)
        examples = sample_per_destination(rows, EXAMPLES_PER_DESTINATION, 0)
        pipeline = (await create_router(examples, RouterSettings())).pipeline
        example_texts = {row.text for row in examples}
        rows = [row for row in rows[arguments.set == "score" :: 2] if row.text not in example_texts]
        preprocessor = pipeline.models.preprocessor
        changed_calls = [
            (row.text, row.destination)
            for row in rows
            if preprocessor.build_text_utterance(row.text, pipeline.allowlist).words
            != tuple(preprocessor.tokenize_text(row.text))
        ]
        await print_routing_cost(dataset, pipeline, changed_calls, arguments.show, len(rows))


async def print_review_scores(arguments):
    """Print how many withheld topics with cues Review finds. Their words are not allowlisted."""
    train_rows = load_rows(arguments.data, "banking77", "train")
    known_rows = [row for row in train_rows if row.destination not in CUE_TOPICS]
    examples = sample_per_destination(known_rows, EXAMPLES_PER_DESTINATION, 0)
    pipeline = (await create_router(examples, RouterSettings())).pipeline
    preprocessor, rows = (
        pipeline.models.preprocessor,
        load_rows(arguments.data, "banking77", "test"),
    )
    variants = {
        "unredacted": preprocessor.tokenize_text,
        "redacted": lambda text: preprocessor.build_text_utterance(text, pipeline.allowlist).words,
    }
    for name, get_words in variants.items():
        data = [(encode_utterance(preprocessor, get_words(r.text)), r.destination) for r in rows]
        runs = (simulate_review(data, seed, [REVIEW_CALLS], CUE_TOPICS) for seed in range(3))
        print(f"Review, {name}: {[run[REVIEW_CALLS].found_count for run in runs]} topics found")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", choices=("tune", "score"), default="score")
    parser.add_argument("--only", choices=("leaks", "cost", "review"))
    parser.add_argument("--spoken-kinds", nargs="*", help="keys of the set in redaction.toml")
    parser.add_argument("--model", help="a Vosk model directory; without it, text only")
    parser.add_argument("--voices", type=int, choices=(1, 2), default=2, help="per phrasing")
    parser.add_argument("--digits", type=Path, nargs="*", default=(), help="0-9.wav directories")
    parser.add_argument("--second-pass", action="store_true")
    parser.add_argument("--show", action="store_true", help="print each mistake")
    arguments = parser.parse_args()
    if arguments.only in (None, "leaks"):
        asyncio.run(print_leaks(arguments))
    if arguments.only in (None, "cost"):
        asyncio.run(print_typed_cost(arguments))
    if arguments.only in (None, "review"):
        asyncio.run(print_review_scores(arguments))


if __name__ == "__main__":
    main()
