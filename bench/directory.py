"""How often a spoken name finds its person, and what ordinary calls lose to the directory.

    python -m bench.directory DATA NAMES --model MODEL [--split dev] [--only names] [--second-pass]

NAMES is the data directory of Debian's `rig` package, /usr/share/rig. The requests for people are
synthetic. The ordinary calls, the names cut from them, and the "no" to a wrong offer are human.
"""

import argparse
import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from itertools import cycle
from pathlib import Path

from bench import directory_data, phone_calls
from bench.regression.workloads import LARGE_DATASETS, load_rows
from bench.second_pass import open_offline_router, train_router
from callrouter.service.dialogue.directory import MAX_OFFERED_PEOPLE
from callrouter.service.domain.directory import unpack_directory
from callrouter.service.pipeline.directory.grammar import add_speech_models
from callrouter.service.pipeline.directory.index import DirectoryIndex
from callrouter.service.pipeline.directory.lookup import look_up_people
from callrouter.service.pipeline.examples import Example
from callrouter.service.pipeline.routing_policy import TurnContext

SMALL_SIZE, LARGE_SIZE = 200, 5_000
NOT_LISTED = "not listed"
HUMAN_NAME_STRIDE = 3


async def build_index(pipeline, people, key):
    index = DirectoryIndex(unpack_directory(directory_data.build_directory(people)), "en")
    return await add_speech_models(index, pipeline.models.recognizers, key) if people else index


async def classify_request(pipeline, index, request, result, person, refusals):
    """Return the outcome of `request` for `person`, given its routing `result`.

    The caller gives the full name if too many fit, and the next of `refusals` to a wrong offer.
    """
    if result.record.reason == "emergency":
        return "agent"
    people = await look_up_people(pipeline, index, result)
    if people and len(people) > MAX_OFFERED_PEOPLE:
        speech = directory_data.synthesize_request(request._replace(text=person.name))
        result = await pipeline.route_utterance(speech)
        people = await look_up_people(pipeline, index, result, expects_name=True)
    if people is None and result.record.reason != "person":
        return "topic offered" if result.record.action in ("offer", "route") else "asked again"
    if not people or len(people) > MAX_OFFERED_PEOPLE:
        return "agent"
    if person.name in [each.name for each in people]:
        return "offered alone" if len(people) == 1 else "offered among others"
    turn = TurnContext(presented_ids=[each.id for each in people])
    answer = (await pipeline.route_utterance(next(refusals).read_recording(), turn=turn)).answer
    return "wrong transfer" if answer and answer.answer_type == "option" else "only others offered"


async def route_requests(pipeline, people, templates, voices):
    """Return the routing result of a synthetic request about each of `people`."""
    requests = directory_data.list_requests(people, templates, voices)
    return {
        request: await pipeline.route_utterance(directory_data.synthesize_request(request))
        for request in requests
    }


async def route_other_requests(pipeline, people, templates, voices):
    """Return the routing result of each of `templates` in each voice, with `people`'s names."""
    results = {}
    for offset, voice in enumerate(voices):
        named_people = people[offset * len(templates) :][: len(templates)]
        results |= await route_requests(pipeline, named_people, templates, [voice])
    return results


async def build_indices(pipeline, people):
    """Return directories by their labels. The requests are about the first `SMALL_SIZE` people."""
    listed_people = {
        f"{SMALL_SIZE} names": people[:SMALL_SIZE],
        f"{LARGE_SIZE} names": people,
        NOT_LISTED: people[SMALL_SIZE:],
        "no directory": [],
    }
    return {key: await build_index(pipeline, each, key) for key, each in listed_people.items()}


def load_named_calls(arguments):
    """Return the name in each human call that has one."""
    calls = phone_calls.load_calls(arguments.data, arguments.split)
    names = {call: directory_data.find_caller_name(call, arguments.names) for call in calls}
    return {call: name for call, name in names.items() if name}


async def build_namesake_index(pipeline, people, caller_names, size):
    """Return a directory of `size` people, with a namesake for each of `caller_names`."""
    namesakes = [directory_data.Person(name, "legal") for name in sorted(set(caller_names))]
    return await build_index(pipeline, (namesakes + people)[:size], f"{size} with namesakes")


async def count_diversions(pipeline, index, results):
    """Return how many of `results`, which ask for nobody, are taken for a request for a person."""
    outcomes = Counter({"offered a person": 0, "sent to an agent": 0})
    for result in results:
        if (found := await look_up_people(pipeline, index, result)) is not None:
            outcomes["offered a person" if found else "sent to an agent"] += 1
            print(f"  {result.response.transcript!r}: {[each.name for each in found]}")
    return dict(outcomes)


async def measure_name_requests(arguments, pipeline, people):
    split, indices = directory_data.SPLITS[arguments.split], await build_indices(pipeline, people)
    requested_people = people[: SMALL_SIZE : arguments.stride]
    results = await route_requests(pipeline, requested_people, split.person_templates, split.voices)
    answers = phone_calls.load_answers(arguments.data, arguments.split)
    refusals = cycle(each for each in answers if each.label == "no")
    for label, index in indices.items():
        outcomes, misses, totals = Counter(), Counter(), Counter()
        for request, result in results.items():
            if label == NOT_LISTED and "{name}" not in request.template:
                continue  # a surname alone also fits the listed people who share it
            person = requested_people[request.person_index]
            outcome = await classify_request(pipeline, index, request, result, person, refusals)
            outcomes[outcome] += 1
            misses[request.template] += not outcome.startswith("offered")
            totals[request.template] += 1
        print(f"{label}, {outcomes.total()} requests: {dict(outcomes)}")
        if label.endswith("names"):
            missed = {template: f"{misses[template]} of {n}" for template, n in totals.items()}
            print(f"  not offered: {missed}", flush=True)
    del indices[NOT_LISTED]
    for kind, templates in split.other_templates.items():
        results = await route_other_requests(pipeline, people, templates, split.voices)
        for label, index in indices.items():
            outcomes = await count_diversions(pipeline, index, results.values())
            print(f"{label}, {len(results)} of the kind {kind}: {outcomes}", flush=True)


async def measure_human_calls(arguments, pipeline, people):
    """Print the calls that are taken for a request for a person. Each caller has a namesake."""
    calls = phone_calls.load_calls(arguments.data, arguments.split)[:: arguments.stride]
    names = load_named_calls(arguments).values()
    index = await build_namesake_index(pipeline, people, names, LARGE_SIZE)
    results = [await pipeline.route_utterance(call.read_recording()) for call in calls]
    print(f"{len(calls)} calls: {await count_diversions(pipeline, index, results)}", flush=True)


async def measure_human_names(arguments, pipeline, people):
    """Print the outcomes for the parts of human calls: a name alone, and what surrounds it."""
    names, results = load_named_calls(arguments), {}
    for call, name in list(names.items())[:: HUMAN_NAME_STRIDE * arguments.stride]:
        if parts := await directory_data.split_call(pipeline, call, name):
            results[call] = [await pipeline.route_utterance(part) for part in parts]
    for size in SMALL_SIZE, LARGE_SIZE:
        index = await build_namesake_index(pipeline, people, names.values(), size)
        outcomes = Counter()
        for call, (result, *_) in results.items():
            found = [each.name for each in await look_up_people(pipeline, index, result) or ()]
            is_offered = names[call] in found[:MAX_OFFERED_PEOPLE]
            outcomes["offered" if is_offered else "only others" if found else "nobody"] += 1
        print(f"{size} names, {len(results)} human names: {dict(outcomes)}")
        for position, label in (1, "introductions"), (2, "requests"):
            parts = [each[position] for each in results.values()]
            print(f"  their {label}: {await count_diversions(pipeline, index, parts)}", flush=True)


async def measure_typed_requests(arguments, pipeline, people):
    """Print the ordinary requests that are taken for a name. The router lacks their topics."""
    directory = unpack_directory(directory_data.build_directory(people))
    indices = [DirectoryIndex(each, "en") for each in (unpack_directory(""), directory)]
    for dataset in LARGE_DATASETS:
        texts = [row.text for row in load_rows(arguments.data, dataset)[:: 4 * arguments.stride]]
        results = {text: await pipeline.route_utterance(text) for text in texts}
        for index in indices:
            diverted = [
                text
                for text, result in results.items()
                if await look_up_people(pipeline, index, result) is not None
            ]
            name_count = len(index.directory.people)
            print(f"{dataset}, {name_count} names: {len(diverted)} of {len(results)}: {diverted}")


MEASUREMENTS = {
    "names": measure_name_requests,
    "calls": measure_human_calls,
    "human-names": measure_human_names,
    "typed": measure_typed_requests,
}


@asynccontextmanager
async def open_bank_pipeline(arguments):
    async with open_offline_router(arguments.model, arguments.second_pass) as router:
        examples = phone_calls.load_examples(arguments.data)
        await train_router(router, list(map(Example.from_row, examples)))
        yield router.pipeline


async def run_benchmark(arguments):
    seed = directory_data.SPLITS[arguments.split].seed
    people = directory_data.generate_people(arguments.names, LARGE_SIZE, seed)
    async with open_bank_pipeline(arguments) as pipeline:
        for name, measure in MEASUREMENTS.items():
            if name in arguments.only:
                await measure(arguments, pipeline, people)


def build_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", type=Path)
    parser.add_argument("--model", required=True, help="a Vosk model directory")
    parser.add_argument("--second-pass", action="store_true", help="and rerank, as when idle")
    return parser


def main():
    parser = build_parser(__doc__)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--stride", type=int, default=1, help="score every nth call")
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=MEASUREMENTS)
    asyncio.run(run_benchmark(parser.parse_args()))


if __name__ == "__main__":
    main()
