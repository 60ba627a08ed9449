"""NLU accuracy on answers to prompts, and on vague or agent requests.

python -m bench.nlu_answers DATA [--use tuning] [--voices MODEL] [--misses]
"""

import argparse
import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import soxr

from bench.learning_data import print_row
from bench.nlu import format_hit_rate, route_texts
from bench.nlu_data import (
    NluDataset,
    load_clinic_dataset,
    load_public_dataset,
    load_written_datasets,
    read_dataset,
    read_rows,
    split_alternatives,
    strip_punctuation,
)
from callrouter.asr.models import find_model
from callrouter.asr.recognition import SAMPLE_RATE
from callrouter.service.offline.memoization import MemoizedRecognizer
from callrouter.service.offline.recognition_cache import DiskCachedRecognizer
from callrouter.service.pipeline.pipeline import CallerInput, Pipeline, Recording
from callrouter.service.pipeline.routing_policy import TurnContext
from harness.synthesize import TELEPHONE_SAMPLE_RATE, apply_telephone_channel, synthesize_with_flite

VOICES = ("slt", "rms", "awb", "kal16")
COLUMNS = ["answers", "number", "understood", "taken for a wrong choice"]
DIGITS = {"one": "1", "two": "2", "three": "3", "four": "4", "five": "5"}
WORDS = DIGITS | {
    "nine": "refusal",
    "zero": "person",
    "yes": "1",
    "no": "refusal",
    "repeat": "repeat",
}


@dataclass(frozen=True)
class AnswerCase:
    caller_input: CallerInput
    presented: list[str]
    expected: str
    """An option's number, a meaning, or the destination of a new request."""
    text: str = ""


def load_answer_phrases(dataset: NluDataset, split: str) -> dict[str, dict[str, str]]:
    suffix = "" if dataset.language == "en" else f"-{dataset.language}"
    return read_dataset(f"answers{suffix}")[split]


def generate_text_cases(dataset: NluDataset, split: str) -> Iterator[AnswerCase]:
    """Yield one case per answer phrase, rotating through the destinations."""
    names = [name for name in dataset.examples if name != dataset.priority]
    for question in "one", "three":
        for expected, texts in load_answer_phrases(dataset, split)[question].items():
            for text in split_alternatives(texts):
                names = [*names[1:], names[0]]
                text = text.format(
                    name=dataset.get_prompt(names[1]), other=dataset.get_prompt(names[3])
                )
                presented = names[1:2] if question == "one" else names[:3]
                yield AnswerCase(
                    text, presented, names[3] if expected == "request" else expected, text
                )


def load_clinic_cases(data: Path) -> Iterator[AnswerCase]:
    for row in read_rows(data / "hard-callers" / "answers.csv"):
        presented = ["pharmacy", "billing", "insurance"][: 1 if row["question"] == "confirm" else 3]
        expected = {"yes": "1", "no": "refusal"} | {
            name: str(n) for n, name in enumerate(presented, 1)
        }
        yield AnswerCase(
            row["answer"], presented, expected.get(row["meaning"], row["meaning"]), row["answer"]
        )


def load_human_cases(data: Path, dataset: NluDataset) -> Iterator[AnswerCase]:
    """Digits answer a list of five. Six, seven, eight and "help" must choose nothing."""
    directory, names = data / "short-answers", list(dataset.examples)[1:6]
    for row in read_rows(directory / "calls.csv"):
        presented = names[:1] if row["text"] in ("yes", "no") else names
        recording = Recording((directory / row["audio"]).read_bytes())
        yield AnswerCase(recording, presented, WORDS.get(row["text"], "nothing"), row["text"])


def synthesize_case(case: AnswerCase, index: int) -> AnswerCase:
    speech, rate = synthesize_with_flite(case.text, VOICES[index % len(VOICES)])
    audio = apply_telephone_channel(speech, rate, np.random.default_rng(index))
    return replace(
        case,
        caller_input=soxr.resample(audio, TELEPHONE_SAMPLE_RATE, SAMPLE_RATE).astype(np.float32),
    )


async def score_cases(
    title: str, router: Pipeline, cases: list[AnswerCase], show_errors: bool
) -> None:
    correct, false_selections = [], []
    for case in cases:
        turn = TurnContext(
            presented_ids=[router.config.get_destination_id(name) for name in case.presented]
        )
        result = await router.route_utterance(case.caller_input, turn=turn)
        answer, call = result.answer, result.response
        is_clear = answer and answer.answer_type != "ambiguous_yes"
        predicted = answer.answer_type if is_clear else "unclear"
        if answer and answer.option_index is not None:
            predicted = str(answer.option_index + 1)
        elif answer and answer.is_new_request and call.action != "reject":
            predicted = call.options[0].destination
        correct.append(
            predicted == case.expected or (case.expected == "nothing" and not predicted.isdigit())
        )
        false_selections.append(predicted.isdigit() and predicted != case.expected)
        if show_errors and not correct[-1]:
            print(f"{case.text!r}, read as {call.transcript!r}: {predicted}, not {case.expected}")
    print_row([title, len(cases), format_hit_rate(correct), format_hit_rate(false_selections)])


async def measure_text_answers(data: Path, split: str, show_errors: bool) -> None:
    routers = [
        (dataset, await dataset.build_pipeline()) for dataset in load_written_datasets(split)
    ]
    print_row(COLUMNS, True)
    for dataset, router in routers:
        await score_cases(
            dataset.name, router, list(generate_text_cases(dataset, split)), show_errors
        )
    if split == "scoring":
        routers.append(
            (dataset := load_clinic_dataset(data), router := await dataset.build_pipeline())
        )
        cases = [
            replace(case, caller_input=strip_punctuation(case.text))
            for case in load_clinic_cases(data)
        ]
        await score_cases(dataset.name, router, cases, show_errors)
    for name in "banking77", "hwu64":
        routers.append(
            (dataset := load_public_dataset(data, name, split), await dataset.build_pipeline())
        )

    print_row(
        ["router", "vague", "found", "for a person", "found", "ordinary", "taken for either"], True
    )
    for dataset, router in routers:
        cells = []
        for kind in "vague", "person":
            texts = [text for text, _ in dataset.calls[kind]]
            calls = await route_texts(
                router,
                texts or split_alternatives(load_answer_phrases(dataset, split)["opening"][kind]),
            )
            cells += [len(calls), format_hit_rate(call.reason == kind for call in calls)]
            if show_errors:
                print(
                    kind, [(call.transcript, call.reason) for call in calls if call.reason != kind]
                )
        calls = await route_texts(router, [text for text, _ in dataset.calls["plain"][:600]])
        predicted = format_hit_rate(call.reason in ("vague", "person") for call in calls)
        print_row([dataset.name, *cells, len(calls), predicted])


async def measure_audio_answers(data: Path, split: str, show_errors: bool, model: str) -> None:
    dataset = load_written_datasets(split)[0]
    humans = list(load_human_cases(data, dataset))[split == "scoring" :: 2]
    cases = [synthesize_case(case, n) for n, case in enumerate(generate_text_cases(dataset, split))]
    groups = {
        "human voices": [case for case in humans if case.expected != "nothing"],
        "human voices, no answer": [case for case in humans if case.expected == "nothing"],
        "synthetic speech": [case for case in cases if case.expected not in dataset.examples],
        "synthetic, new requests": [case for case in cases if case.expected in dataset.examples],
    }
    async with (
        DiskCachedRecognizer(partial(find_model, "vosk", model), 1) as vosk,
        DiskCachedRecognizer(partial(find_model, "whisper"), 1) as whisper,
    ):
        print_row(COLUMNS, True)
        for configuration, second_pass_recognizer in (
            ("Vosk alone", None),
            ("two hearings", MemoizedRecognizer(whisper)),
        ):
            router = await dataset.build_pipeline(vosk, second_pass_recognizer)
            for title, subset in groups.items():
                await score_cases(f"{title}, {configuration}", router, subset, show_errors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--use", choices=("scoring", "tuning"), default="scoring")
    parser.add_argument("--voices", metavar="MODEL", help="score audio, with this Vosk model")
    parser.add_argument("--misses", action="store_true", help="list what was misunderstood")
    given = parser.parse_args()
    shared = given.data, given.use, given.misses
    asyncio.run(
        measure_audio_answers(*shared, given.voices)
        if given.voices
        else measure_text_answers(*shared)
    )
