"""How many callers' names are stored, and what removing introductions costs.

python -m bench.introductions DATA --model MODEL [--split dev]
"""

import argparse
import asyncio
import re
from collections import Counter
from pathlib import Path

from bench import phone_calls
from bench.redaction import print_routing_cost
from bench.regression.workloads import LARGE_DATASETS, load_rows
from bench.second_pass import open_offline_router, train_router
from callrouter.service.pipeline.examples import Example

MIN_NAME_COUNT = 10
"""The script assigns the names, so each is frequent. Rarer words after the opener are slips."""


def find_name_words(transcripts):
    """Return the first names and surnames that follow "my name is" in `transcripts`."""
    names = (re.search(r"my name is (\w+) (\w{4,}) i\b", text) for text in transcripts)
    counts = Counter(word for name in names if name for word in name.groups())
    return {word for word, count in counts.items() if count >= MIN_NAME_COUNT}


def print_name_counts(label, calls, results, name_words):
    counts = Counter()
    for call, result in zip(calls, results, strict=True):
        if said := name_words.intersection(call.transcript.split()):
            name = result.introduction.name if result.introduction else ""
            counts["with a name"] += 1
            counts["recognized"] += not said.isdisjoint(result.response.transcript.split())
            counts["stored"] += not said.isdisjoint(result.record.words)
            counts["passed to the agent"] += not said.isdisjoint(name.split())
    print(f"{label}: {', '.join(f'{name} {count}' for name, count in counts.items())}")


def print_false_introductions(arguments, redactor):
    """Print the typed requests that lose words. The router has no words of its own here."""
    for dataset in LARGE_DATASETS:
        rows = load_rows(arguments.data, dataset)[arguments.split == "test" :: 2]
        found = [row.text for row in rows if redactor.redact_text(row.text).introduction]
        print(f"{dataset}: an introduction in {len(found)} of {len(rows)} requests: {found}")


async def run_benchmark(arguments):
    calls = phone_calls.load_calls(arguments.data, arguments.split)[:: arguments.stride]
    all_calls = (
        c for split in ("dev", "test") for c in phone_calls.load_calls(arguments.data, split)
    )
    name_words = find_name_words(call.transcript for call in all_calls)
    examples = list(map(Example.from_row, phone_calls.load_examples(arguments.data)))
    async with open_offline_router(arguments.model, arguments.second_pass) as router:
        await train_router(router, examples)
        pipeline = router.pipeline
        inputs = {"reference transcripts": [call.transcript for call in calls]}
        if arguments.model:
            inputs["speech"] = [call.read_recording() for call in calls]
        for label, caller_inputs in inputs.items():
            labelled = list(zip(caller_inputs, (call.label for call in calls), strict=True))
            results = await print_routing_cost(label, pipeline, labelled, arguments.show)
            print_name_counts(label, calls, results, name_words)
        print_false_introductions(arguments, pipeline.models.preprocessor.redactor)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--model", help="a Vosk model directory; without it, text only")
    parser.add_argument("--stride", type=int, default=1, help="score every nth call")
    parser.add_argument("--second-pass", action="store_true")
    parser.add_argument("--show", action="store_true", help="print each call lost or gained")
    asyncio.run(run_benchmark(parser.parse_args()))


if __name__ == "__main__":
    main()
