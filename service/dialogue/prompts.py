"""Prompt rendering: converts a dialogue state to a step with its sentences."""

import re
from collections.abc import Sequence
from typing import Any, assert_never

from callrouter.service.dialogue.context import DialogueContext
from callrouter.service.dialogue.people import add_people
from callrouter.service.dialogue.state import DialogueState, Notice
from callrouter.service.dialogue.steps import (
    AGENT_DIGIT,
    BACK_KEY,
    NO_DIGIT,
    YES_DIGIT,
    CollectStep,
    DialogueStep,
    HangUpStep,
    ListenStep,
    MenuStep,
    OfferStep,
    ReadBackStep,
    ReturnStep,
    TransferStep,
)
from callrouter.service.dialogue.tokens import encode_token
from callrouter.service.domain.announcements import list_active_texts
from callrouter.service.domain.collection import CollectField
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.dialogue_settings import DialogueSettings
from callrouter.service.domain.directory import is_directory_id

DIGIT_GROUP_SIZE = 3
MAX_UNNUMBERED_OPTIONS = 3
"""Longer lists are numbered, because callers cannot recall more options by name."""

_REPROMPT_SETTINGS = {
    "no_input": "after_silence",
    "rejection": "after_refusal",
    "invalid_digit": "after_key",
}


def render_step(state: DialogueState, context: DialogueContext) -> DialogueStep:
    """Return the step for `state`, with prompts from its router's settings.

    A state that references a deleted router or option yields a transfer to the fallback.
    """
    if context.has_stale_reference(state):  # a deleted option would shift the others' digits
        state = state.transition_to(
            "fallback", offered_ids=(), reason="no_target", is_waiting=False
        )
    if state.router and state.router not in context.configs:  # destination ids are per router
        state = state.copy_with(router=None, offered_ids=(), attempt_turns=())
    config = context.get_config(state)
    settings, fallback = _get_dialogue_settings(config), config.settings.fallback or state.fallback
    notice_sentences = [
        text for notice in state.notices for text in _render_notice(notice, context)
    ]
    offered_destinations = tuple(
        config.destinations[id] for id in map(config.resolve_id, state.offered_ids) if id
    )
    menu_destinations = context.list_menu_options(state)
    destination = offered_destinations[0] if offered_destinations else None

    def build_fields(*sentences: str) -> dict[str, Any]:
        """Return the fields that every step has, with `sentences` as the prompt."""
        prompt = [settings.waiting] if state.is_waiting else [*notice_sentences, *sentences]
        return {
            "state": state,
            "token": encode_token(state, context.token_key),
            "sentences": list(filter(None, prompt)),
            "router": context.get_router_name(state),
            "settings": settings,
            "language": config.settings.language,
            "fallback": fallback,
        }

    def build_outcome_fields(*sentences: str) -> dict[str, Any]:
        numbers = {name: context.get_number(each) for name, each in state.fields.items()}
        fields = {name: digits for name, digits in numbers.items() if digits}
        return build_fields(*sentences) | {"destination": destination, "fields": fields}

    match state.stage:
        case "listen":
            if state.prompt_variant == "anything_else":
                answers = (YES_DIGIT, NO_DIGIT)
                menu_destinations = tuple(d for d in menu_destinations if d.key not in answers)
            prompt = _render_open_prompt(state, offered_destinations, settings)
            return ListenStep(
                **build_fields(prompt),
                options=menu_destinations,
                extension_keys=_list_extension_keys(state, context),
                max_key_count=context.get_directory(state).max_extension_length,
            )
        case "extension":
            longest = context.get_directory(state).max_extension_length
            apology = settings.not_understood if state.prompt_variant == "again" else ""
            extension = CollectField(name="extension", max_digits=longest)
            return CollectStep(**build_fields(apology, settings.ask_extension), field=extension)
        case "offer":
            is_person = is_directory_id(state.offered_ids[0])
            offer_settings = _select_person_prompts(settings) if is_person else settings
            sentences = _render_offer(state, offered_destinations, offer_settings)
            return OfferStep(**build_fields(*sentences), options=offered_destinations)
        case "menu":
            sentences = _render_menu(state, menu_destinations, settings)
            return MenuStep(**build_fields(*sentences), options=menu_destinations)
        case "announcement":
            sentences = _render_yes_no_question(state, settings, settings.still_transfer)
            return OfferStep(**build_fields(*sentences), options=offered_destinations)
        case "collect" | "read_back":
            field, number = context.get_field(state), context.get_number(state.pending_number)
            assert field  # or the state would be stale
            if state.stage == "collect":
                sentences = _render_field_question(state, field, settings)
                return CollectStep(**build_fields(*sentences), field=field)
            sentences = _render_read_back(state, field, number, settings)
            return ReadBackStep(**build_fields(*sentences), field=field, number=number)
        case "transfer" | "overflow" if destination and (
            target := _get_transfer_target(state, destination)
        ):
            template = _get_transfer_template(state, settings)
            prompt = _fill_template(template, prompt=destination.spoken_prompt)
            return TransferStep(**build_outcome_fields(prompt), target=target)
        case "transfer" | "overflow" | "fallback":
            is_closed = not config.is_router_open(context.now)
            prompt = _select_prompt(settings, "to_fallback", "closed_fallback" if is_closed else "")
            return TransferStep(**build_outcome_fields(prompt), target=fallback)
        case "hold":
            urgent_target = destination.target if destination and context.is_urgent(state) else None
            target = urgent_target or fallback
            return TransferStep(**build_outcome_fields(settings.hold), target=target)
        case "hang_up":
            prompt = settings.nobody_free if state.reason == "nobody_free" else settings.goodbye
            return HangUpStep(**build_outcome_fields(prompt))
        case "return":
            return ReturnStep(**build_outcome_fields())
        case _:
            assert_never(state.stage)


def spell_digits(number: str) -> str:
    """Return `number` so that TTS says each digit, in groups: "1 2 3, 4 5 6 7"."""
    starts = range(0, max(len(number) - 1, 1), DIGIT_GROUP_SIZE)  # no group has a single digit
    ends = [*starts[1:], len(number)]
    return ", ".join(" ".join(number[start:end]) for start, end in zip(starts, ends, strict=True))


def _get_dialogue_settings(config: Config) -> DialogueSettings:
    return config.settings.dialogue.localize_prompts(config.settings.language)


def _list_extension_keys(state: DialogueState, context: DialogueContext) -> tuple[str, ...]:
    """Return the first digits of the extensions and "*", except the keys that act at once."""
    if not (digits := context.get_directory(state).first_digits):
        return ()
    taken = {AGENT_DIGIT, BACK_KEY} if state.parent_routers else {AGENT_DIGIT}
    return tuple(key for key in (*digits, BACK_KEY) if key not in taken)


def _select_person_prompts(settings: DialogueSettings) -> DialogueSettings:
    """Return `settings` with the questions about a topic replaced by those about a person."""
    return settings.model_copy(
        update={
            "confirm": settings.confirm_person,
            "confirm_by_key": f"{settings.confirm_person} {settings.yes_or_no_by_key}",
            "either": settings.either and settings.either_person,
        }
    )


def _get_transfer_target(state: DialogueState, destination: Destination) -> str | None:
    return destination.overflow if state.stage == "overflow" else destination.target


def _render_notice(notice: Notice, context: DialogueContext) -> list[str]:
    if config := context.configs.get(notice.router):
        config = add_people(config, [notice.destination])
    destination = config.destinations.get(notice.destination) if config else None
    if not config or (notice.destination and not destination):  # deleted during the call
        return []
    if notice.kind == "announcement":
        return list_active_texts((destination or config.settings).announcements, context.now)
    if notice.kind == "message" and destination:
        return [destination.message]
    template = getattr(_get_dialogue_settings(config), notice.kind)
    return [_fill_template(template, prompt=destination.spoken_prompt if destination else "")]


def _render_field_question(
    state: DialogueState, field: CollectField, settings: DialogueSettings
) -> list[str]:
    """Return the question, with instructions on a reprompt and where only DTMF can answer."""
    question = field.prompt or _fill_template(settings.collect, name=field.spoken_name)
    if state.prompt_variant != "first":
        apology = settings.not_understood if state.prompt_variant == "again" else ""
        return [apology, question, settings.collect_by_key]
    return [question, settings.collect_by_key if _is_dtmf_only(state, settings) else ""]


def _render_read_back(
    state: DialogueState, field: CollectField, number: str, settings: DialogueSettings
) -> list[str]:
    if state.prompt_variant == "again":
        return _render_yes_no_question(state, settings, settings.is_that_right)
    is_from_request = state.prompt_variant == "from_request"
    template = settings.number_in_request if is_from_request else settings.read_back
    statement = _fill_template(template, digits=spell_digits(number), name=field.spoken_name)
    return [statement, *_render_yes_no_question(state, settings, settings.is_that_right)]


def _render_yes_no_question(
    state: DialogueState, settings: DialogueSettings, question: str
) -> list[str]:
    if state.prompt_variant == "again":
        return [settings.not_understood, question, settings.yes_or_no_by_key]
    return [question, settings.yes_or_no_by_key if _is_dtmf_only(state, settings) else ""]


def _is_dtmf_only(state: DialogueState, settings: DialogueSettings) -> bool:
    return state.keys_only or not settings.spoken_answers


def _render_open_prompt(
    state: DialogueState, topics: Sequence[Destination], settings: DialogueSettings
) -> str:
    match state.prompt_variant:
        case "first":
            return settings.greeting
        case "anything_else":
            return settings.anything_else
        case "full_name":
            return settings.ask_full_name
        case "hint" if topics:
            return _fill_template(settings.hint, topics=_join_prompts(topics))
        case "hint" | "go_ahead":
            return settings.go_ahead
    return _select_prompt(settings, "ask_again", _REPROMPT_SETTINGS.get(state.prompt_variant, ""))


def _render_offer(
    state: DialogueState, options: Sequence[Destination], settings: DialogueSettings
) -> list[str]:
    """Return a short question for the first prompt, and add the DTMF digits on a reprompt."""
    is_reprompt = state.prompt_variant != "first"
    is_which = state.prompt_variant == "which" and _can_use_specific_prompt(
        settings, "which", "not_understood"
    )
    apology = [settings.which if is_which else settings.not_understood] if is_reprompt else []
    use_dtmf = _is_dtmf_only(state, settings)
    if len(options) == 1:
        use_dtmf |= is_reprompt and _can_use_specific_prompt(settings, "confirm_by_key", "confirm")
        question = settings.confirm_by_key if use_dtmf else settings.confirm
        return [*apology, _fill_template(question, prompt=options[0].spoken_prompt, number="1")]
    is_short = not (use_dtmf or is_reprompt) and len(options) <= MAX_UNNUMBERED_OPTIONS
    if (
        is_short
        and settings.either
        and _can_use_specific_prompt(settings, "either", "option", "none_of_these")
    ):
        return [
            _fill_template(
                settings.either, first=_join_prompts(options[:-1]), last=_join_prompts(options[-1:])
            )
        ]
    template = settings.option_by_key if use_dtmf else settings.option
    option_sentences = [
        _fill_template(template, prompt=o.spoken_prompt, number=str(n))
        for n, o in enumerate(options, 1)
    ]
    return [*apology, *option_sentences, settings.none_of_these]


def _render_menu(
    state: DialogueState, options: Sequence[Destination], settings: DialogueSettings
) -> list[str]:
    template = settings.option_by_key
    option_sentences = [
        _fill_template(template, prompt=o.spoken_prompt, number=o.key or "") for o in options
    ]
    return [
        settings.not_understood if state.prompt_variant == "again" else settings.menu,
        *option_sentences,
        settings.menu_end,
    ]


def _get_transfer_template(state: DialogueState, settings: DialogueSettings) -> str:
    if state.stage == "overflow":
        return settings.overflow
    return settings.instead if state.prompt_variant == "instead" else settings.transferring


def _select_prompt(settings: DialogueSettings, general: str, specific: str) -> str:
    """Return the prompt setting `specific` if it is given and usable, or else `general`."""
    is_usable = specific and _can_use_specific_prompt(settings, specific, general)
    return str(getattr(settings, specific if is_usable else general))


def _can_use_specific_prompt(settings: DialogueSettings, specific: str, *general: str) -> bool:
    """Return whether the prompt setting `specific` may be used instead of those in `general`.

    A default prompt never overrides a general prompt that the operator customized.
    """
    return settings.is_customized(specific) or not any(map(settings.is_customized, general))


def _join_prompts(destinations: Sequence[Destination]) -> str:
    return ", ".join(destination.spoken_prompt for destination in destinations)


def _fill_template(template: str, **values: str) -> str:
    """Substitute `values` into `template` in one pass, so that braces in a value stay literal."""
    return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), template)
