"""Suites for answers to a confirmation question and to "anything else?"."""

from collections.abc import Iterable
from itertools import cycle
from typing import Literal

from bench.nlu_data import read_rows
from bench.phone_calls import load_answers, load_closings, load_examples
from bench.regression.metrics import NamedMetrics, estimate_proportion
from bench.regression.simulation import create_router
from bench.regression.speech_suite import RECOGNIZER_CONFIGURATIONS, open_bank_router
from bench.regression.workloads import Workloads
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.pipeline.answers.classifier import ParsedAnswer
from callrouter.service.pipeline.pipeline import CallerInput, Pipeline
from callrouter.service.pipeline.routing_policy import TurnContext

Interpretation = Literal["yes", "no", "other"]


async def measure_typed_answers(workloads: Workloads) -> NamedMetrics:
    """Yield the results for every second row of confirmations.csv. The others are for tuning."""
    router = await create_router(load_examples(workloads.data_directory), RouterSettings())
    rows = read_rows(workloads.data_directory / "confirmations.csv")[1::2]
    answers = [(row["text"], row["answer"]) for row in rows]
    async for item in _measure_confirmations(router.pipeline, answers):
        yield item


async def measure_spoken_answers(workloads: Workloads) -> NamedMetrics:
    """Yield the results for the test speakers' answers and closings."""
    turns = load_answers(workloads.data_directory, "test")
    answers = [(turn.read_recording(), turn.label) for turn in turns]
    for configuration, has_second_pass in RECOGNIZER_CONFIGURATIONS.items():
        async with open_bank_router(workloads, has_second_pass) as router:
            async for name, metric in _measure_confirmations(router.pipeline, answers):
                yield f"{configuration}, {name}", metric
            outcomes = [
                await _interpret_answer(router.pipeline, turn.read_recording(), []) == turn.label
                for turn in load_closings(workloads.data_directory, "test")
            ]
            yield f"{configuration}, closing understood", estimate_proportion(outcomes)


async def _measure_confirmations(
    pipeline: Pipeline, answers: Iterable[tuple[CallerInput, str]]
) -> NamedMetrics:
    """Ask about the router's destinations in rotation, one for each labelled answer."""
    by_label: dict[str, list[Interpretation]] = {"yes": [], "no": []}
    for (speech, label), option in zip(answers, cycle(pipeline.config.destinations)):
        by_label[label].append(await _interpret_answer(pipeline, speech, [option]))
    for label, interpretations in by_label.items():
        yield f"{label} understood", estimate_proportion([i == label for i in interpretations])
    for label, opposite in ("no", "yes"), ("yes", "no"):
        errors = [interpretation == opposite for interpretation in by_label[label]]
        yield f"{label} taken as {opposite}", estimate_proportion(errors, better="lower")


async def _interpret_answer(
    pipeline: Pipeline, speech: CallerInput, option_ids: list[str]
) -> Interpretation:
    """Interpret `speech` as the dialogue does. Empty `option_ids` stand for "anything else?"."""
    answer: ParsedAnswer | None = (
        await pipeline.route_utterance(speech, turn=TurnContext(presented_ids=option_ids))
    ).answer
    if answer is None:
        return "other"
    # A refusal with a new request still rejects an option, but it does not end a call.
    if answer.answer_type == "refusal" and (option_ids or not answer.is_new_request):
        return "no"
    return "yes" if answer.answer_type == "option" and not answer.is_new_request else "other"
