"""Reinterprets a turn as a request for a person or an extension, or as a choice among people."""

from dataclasses import replace

from callrouter.service.dialogue import events
from callrouter.service.dialogue.directory import MAX_OFFERED_PEOPLE
from callrouter.service.dialogue.numbers import count_digits, find_numbers
from callrouter.service.dialogue.phrases import split_words
from callrouter.service.dialogue.steps import OfferStep, QuestionStep
from callrouter.service.dialogue_manager.turn_recognition import TurnRecognition, is_emergency
from callrouter.service.domain.directory import PERSON_PREFIX, Directory
from callrouter.service.pipeline.directory.lexicon import load_directory_lexicon
from callrouter.service.pipeline.directory.lookup import look_up_people
from callrouter.service.pipeline.routing_result import RoutingResult
from callrouter.service.replica.instance import RouterInstance


async def recognize_directory_turn(
    replica: RouterInstance, step: QuestionStep, recognition: TurnRecognition
) -> TurnRecognition:
    """Return `recognition` with a directory event, if the utterance calls for one."""
    result, event, state = recognition.source, recognition.event, step.state
    if not result or state.stage == "announcement" or _may_be_urgent(replica, result):
        return recognition
    offers_people = isinstance(step, OfferStep) and state.offered_ids[0].startswith(PERSON_PREFIX)
    if offers_people and (index := _find_named_option(step, result)) is not None:
        return TurnRecognition(events.OptionSelected(index), transcript=recognition.transcript)
    if not isinstance(event, events.RoutingRequest | events.NoMatch | events.OptionsRejected):
        return recognition
    if isinstance(event, events.OptionsRejected) and len(result.record.words) == 1:
        return recognition
    if request := _detect_extension(replica.directory_index.directory, step.language, result):
        return _build_recognition(recognition, result, request)
    expects_name = offers_people or state.prompt_variant == "full_name"
    if result.is_sensitive and (state.follows_cue or result.record.has_cue):
        result = replace(result, unredacted_samples=None)  # the secret may be a surname
    people = await look_up_people(replica.pipeline, replica.directory_index, result, expects_name)
    ids = tuple(person.id for person in (people or ())[: MAX_OFFERED_PEOPLE + 1])
    if offers_people and isinstance(event, events.OptionsRejected):
        ids = tuple(id for id in ids if id not in state.offered_ids)
    if people is None or not (ids or isinstance(event, events.RoutingRequest)):
        return recognition
    return _build_recognition(recognition, result, events.PersonRequest(ids))


def _may_be_urgent(replica: RouterInstance, result: RoutingResult) -> bool:
    destinations = map(replica.config.destinations.get, result.required_options)
    return is_emergency(replica, result) or any(each and each.priority for each in destinations)


def _find_named_option(step: QuestionStep, result: RoutingResult) -> int | None:
    """Return the index of the only option that has every word of the answer but its fillers."""
    lexicon, words = load_directory_lexicon(step.language), split_words(result.response.transcript)
    phrase_sets = lexicon.answer_fillers, lexicon.titles, lexicon.personal_titles
    fillers = set().union(*(each.find_indices(words) for each in phrase_sets))
    named = {word for index, word in enumerate(words) if index not in fillers}
    indices = [
        index
        for index, option in enumerate(step.options)
        if named and named <= set(split_words(option.spoken_prompt))
    ]
    return indices[0] if len(indices) == 1 and not any(map(str.isdecimal, named)) else None


def _detect_extension(
    directory: Directory, language: str, result: RoutingResult
) -> events.ExtensionRequest | None:
    """Return a request if the utterance is about an extension of `directory`."""
    lexicon, words = load_directory_lexicon(language), split_words(result.response.transcript)
    spans = lexicon.extension_words.find_spans(words)
    if not (spans and directory.extension_lengths) or result.record.has_cue:
        return None
    following_text = " ".join(words[spans[0].stop :])
    numbers = find_numbers(following_text, language, directory.extension_lengths)
    # "A payment extension, two weeks" and "my extension is 4217" ask for no transfer.
    if count_digits(following_text.partition(" ")[0], language) and (numbers or not spans[0].start):
        return events.ExtensionRequest(numbers[0] if numbers else "")
    return None


def _build_recognition(
    recognition: TurnRecognition, result: RoutingResult, event: events.DialogueEvent
) -> TurnRecognition:
    """Return `event`, with `result` to be stored as a request for a person: it trains nothing."""
    fields = {"action": "reject", "reason": "person", "ask": 0, "closed": None}
    result = replace(
        result,
        record=result.record.copy_with(**fields, offered=(), probabilities=()),
        response=result.response.model_copy(update=fields | {"options": [], "alternative": None}),
    )
    return replace(recognition, event=event, routing_result=result)
