"""Unit tests of the dialogue policy, with an injected clock and no service."""

import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import get_args

import pytest

from callrouter.service.dialogue import events, policy
from callrouter.service.dialogue.feedback import ChoiceFeedback
from callrouter.service.dialogue.prompts import render_step
from callrouter.service.dialogue.state import Stage
from callrouter.service.dialogue.steps import HOLD_PAUSE_SECONDS, QuestionStep
from callrouter.service.dialogue.tokens import decode_token
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination, DestinationOutcome
from callrouter.service.domain.dialogue_settings import DialogueSettings, drop_echoed_locale
from callrouter.service.domain.directory import DirectoryEntry, pack_entries, unpack_directory
from callrouter.service.domain.prompts import DEFAULT_PROMPTS
from callrouter.service.domain.router_settings import RouterSettings
from tests.policy_helpers import (
    INITIAL_STATE,
    MONDAY_NOON,
    SALES,
    TOKEN_KEY,
    TWO_OPTIONS,
    YES,
    build_config,
    build_context,
    simulate_call,
)

OFFICE_HOURS = "Mon-Fri 09:00-17:00"
ROUTERS, IDS = ["a", "b", "c"], ["d1", "d2", "d3", "d4"]
MAX_HOLD_SECONDS = 30
DIRECTORY = pack_entries(
    DirectoryEntry(name=f"Person {digits}", extension=digits, target=f"queue:{digits}")
    for digits in ("1234", "51234", "52", "9")
)
PERSON_IDS = [person.id for person in unpack_directory(DIRECTORY).people]


def generate_config(rng):
    def sample_optional(value, probability=0.3):
        return value if rng.random() < probability else None

    destinations = {
        id: Destination(
            name=id,
            target=sample_optional(f"queue:{id}", 0.8),
            overflow=sample_optional("queue:overflow"),
            paused=rng.random() < 0.15,
            priority=rng.random() < 0.15,
            key=sample_optional(id[1]),
            outcome=rng.choice([*get_args(DestinationOutcome), "router", "ask_again"]),
            message=sample_optional("A message.") or "",
            next_router=rng.choice([*ROUTERS, "gone"]),
            alternative=sample_optional(rng.choice(IDS), 0.6),
            hours=sample_optional("Sat 09:00-12:00", 0.15),
            collect=sample_optional([{"name": id, "min_digits": 4}]) or (),
            announcements=sample_optional([{"text": "News.", "ends_at": "2099-01-01T00:00Z"}])
            or (),
        )
        for id in IDS
        if rng.random() < 0.9
    }
    settings = RouterSettings(
        fallback=sample_optional("queue:desk", 0.7),
        hours=sample_optional(rng.choice([OFFICE_HOURS, "Sun 09:00-12:00"]), 0.5),
        after_hours=sample_optional(rng.choice(IDS), 0.7),
        dialogue=DialogueSettings(hold_seconds=MAX_HOLD_SECONDS),
    )
    directory = sample_optional(DIRECTORY, 0.5) or ""
    return Config(settings=settings, destinations=destinations, directory=directory)


def generate_event(rng):
    destination_ids = tuple(rng.sample(IDS, rng.randint(1, 3)))
    reason = rng.choice(["off_topic", "vague", "person", "closed", "unsure", "emergency"])
    flags = [rng.random() < 0.4 for _ in range(3)]
    simple_event_types = (
        events.OptionsRejected,
        events.RepeatRequest,
        events.WaitRequest,
        events.NoInput,
        events.NoMatch,
    )
    return rng.choice(
        [
            *[events.RoutingRequest("offer", destination_ids, None, *flags)] * 4,
            events.RoutingRequest("route", destination_ids[:1]),
            events.RoutingRequest("reject", destination_ids, reason),
            events.RoutingRequest("no_speech"),
            events.NumberGiven("1234", rng.random() < 0.3),
            events.BackRequest(rng.randrange(3)),
            events.PersonRequest(tuple(rng.sample(PERSON_IDS, rng.randint(0, len(PERSON_IDS))))),
            events.ExtensionRequest(rng.choice(["", "52", "53"])),
            events.DtmfInput(rng.choice(["52", "1234#", "*9", "77"])),
            *[events.DtmfInput(rng.choice("0123459*#"))] * 2,
            *[events.OptionSelected(rng.randrange(4))] * 2,
            *(kind() for kind in (*simple_event_types, events.AmbiguousYes)),
            rng.choice([events.TurnFailed("overloaded"), events.TransferFailed()]),
        ]
    )


def test_policy_always_terminates():
    """Random events on linked routers, with config changes and transfers that always fail."""
    rng, stages, reasons = random.Random(1), set(), Counter()
    configs = [generate_config(rng) for _ in range(200)]
    max_steps = policy.MAX_TURNS + 12 + MAX_HOLD_SECONDS // HOLD_PAUSE_SECONDS
    for _ in range(600):
        context = build_context({name: rng.choice(configs) for name in ROUTERS}, MONDAY_NOON)
        event_pool = [generate_event(rng) for _ in range(rng.choice([1, 2, 3, 30]))]
        step = policy.start_dialogue(INITIAL_STATE, context)
        for _ in range(max_steps):
            stages.add(step.state.stage)
            assert render_step(decode_token(step.token, TOKEN_KEY), context) == step
            assert step.kind != "transfer" or step.target
            assert step.prompt_text or step.kind == "return"
            if step.kind in ("hang_up", "return"):
                break
            if step.state.stage == "transfer":
                config = context.get_config(step.state)
                assert config.is_open(config.resolve_id(step.state.offered_ids[0]), context.now)
            reasons[step.state.reason] += 1
            if rng.random() < 0.05:
                changed = {**context.configs, rng.choice(ROUTERS): rng.choice(configs)}
                changed.pop(rng.choice("bcxyz"), None)
                context = build_context(changed, context.now + timedelta(hours=rng.randint(-9, 9)))
            event = (
                rng.choice(event_pool)
                if isinstance(step, QuestionStep)
                else events.TransferFailed()
            )
            transition = policy.advance_dialogue(step.state, event, context)
            step, context = transition.step, replace(context, numbers=transition.numbers)
        else:
            pytest.fail(f"The call goes on at {step.state!r}")
    assert stages == set(get_args(Stage)) and reasons["loop"]


@pytest.mark.parametrize(("keys", "target"), [("5#", "queue:sales"), ("52", "queue:52")])
def test_menu_key_can_also_start_extension(keys, target):
    config = build_config(sales={"key": "5"}).model_copy(update={"directory": DIRECTORY})
    greeting, transfer = simulate_call(config, keys)
    assert ("5" in greeting.extension_keys, transfer.target) == (True, target)


def test_policy_tries_overflow_then_bounded_hold():
    config = build_config({"dialogue": {"hold_seconds": 60}}, sales={"overflow": "queue:spare"})
    busy, later = events.TransferFailed(), MONDAY_NOON + timedelta(seconds=40)
    steps = simulate_call(
        config, SALES, YES, busy, busy, later, busy, later + timedelta(seconds=30), busy
    )
    assert [(step.target, step.queue_timeout_seconds) for step in steps[2:-1]] == [
        ("queue:sales", 60),
        ("queue:spare", 60),
        ("queue:anyone", 60),
        ("queue:anyone", 20),
    ]
    assert (steps[-1].kind, steps[-1].prompt_text) == ("hang_up", DialogueSettings().nobody_free)


@pytest.mark.parametrize(("day", "target"), [(27, "queue:sales"), (30, "queue:night")])
def test_policy_skips_destination_that_closes_during_prompt(day, target):
    """London's clocks go forward between the two days."""
    hours = {"hours": OFFICE_HOURS, "time_zone": "Europe/London", "after_hours": "night"}
    asked = datetime(2026, 3, day, 15, 59, 58, tzinfo=UTC)
    answered = asked + timedelta(seconds=4)
    last = simulate_call(build_config(hours, sales={}, night={}), SALES, answered, YES, now=asked)[
        -1
    ]
    assert (last.target, "closed" in last.prompt_text) == (target, target == "queue:night")


def test_closed_router_prompts_only_if_destination_is_open():
    hours = {"hours": "Sun 09:00-12:00", "after_hours": "night"}
    night = {"outcome": "hang_up", "message": "We open on Sunday."}
    [closed_step] = simulate_call(build_config(hours, sales={}, night=night))
    assert closed_step.kind == "hang_up" and closed_step.sentences[:2] == [
        DialogueSettings().line_closed,
        night["message"],
    ]
    greeting, person = simulate_call(
        build_config(hours, leak={"priority": True}, night=night), events.DtmfInput("0")
    )
    assert (greeting.kind, person.prompt_text) == ("listen", closed_step.prompt_text)


@pytest.mark.parametrize("event", [events.NoInput(), events.NoMatch()])
def test_unconfirmed_emergency_transfers_without_feedback(event):
    context = build_context({"a": (config := build_config(sales={"priority": True}))}, MONDAY_NOON)
    transition = policy.advance_dialogue(simulate_call(config, SALES)[-1].state, event, context)
    assert (transition.step.target, transition.feedback) == ("queue:sales", ())


def test_wait_and_repeat_do_not_consume_attempt():
    interruptions = events.WaitRequest(), events.NoInput(), events.RepeatRequest()
    _, offer, waiting, again, repeated, transfer = simulate_call(
        build_config(), TWO_OPTIONS, *interruptions, events.DtmfInput("2")
    )
    assert (waiting.prompt_text, waiting.no_input_timeout_seconds) == (
        DialogueSettings().waiting,
        20,
    )
    assert (
        offer.prompt_text
        == again.prompt_text
        == repeated.prompt_text
        == "Is that about sales, or support?"
    )
    assert transfer.target == "queue:support"


@pytest.mark.parametrize(
    ("overrides", "inputs", "expected_prefix"),
    [
        ({"ask_again": "Eh?"}, [events.NoInput()], "Eh?"),
        ({"ask_again": "Eh?", "after_silence": "Hello?"}, [events.NoInput()], "Hello?"),
        ({"confirm": "{prompt}?", "not_understood": ""}, [SALES, events.NoMatch()], "sales?"),
        (
            {"option": "{number} {prompt}", "none_of_these": "9"},
            [TWO_OPTIONS],
            "1 sales 2 support 9",
        ),
        (
            {"either": ""},
            [TWO_OPTIONS],
            "For sales, press or say 1. For support, press or say 2. For",
        ),
        ({"spoken_answers": False}, [TWO_OPTIONS], "For sales, press 1. For support, press 2. For"),
        ({"transferring": "To {prompt}."}, [SALES, YES], "To sales."),
    ],
)
def test_custom_prompts_override_defaults(overrides, inputs, expected_prefix):
    assert simulate_call(build_config({"dialogue": overrides}), *inputs)[-1].prompt_text.startswith(
        expected_prefix
    )


@pytest.mark.parametrize("language", DEFAULT_PROMPTS)
def test_default_prompts_are_complete_for_each_language(language):
    assert DEFAULT_PROMPTS[language].keys() == DEFAULT_PROMPTS["en"].keys()
    localized = DialogueSettings(hold="One second.").localize_prompts(language).model_dump()
    assert (localized["greeting"], localized["hold"]) == (
        DEFAULT_PROMPTS[language]["greeting"],
        "One second.",
    )
    assert DialogueSettings(**drop_echoed_locale(localized)) == DialogueSettings(hold="One second.")
    for name, text in DEFAULT_PROMPTS[language].items():
        assert str(text).count("{") == str(DEFAULT_PROMPTS["en"][name]).count("{"), name


def test_explicit_locale_overrides_language_but_echoed_locale_does_not():
    explicit = DialogueSettings(locale="en-US").localize_prompts("es").model_dump()
    assert DialogueSettings(**drop_echoed_locale(explicit)).get_locale("es") == "en-US"
    echoed = DialogueSettings().localize_prompts("en").model_dump()
    assert DialogueSettings(**drop_echoed_locale(echoed)).get_locale("es") == "es-ES"


def test_menu_omits_paused_destination():
    config = build_config(sales={"key": "1", "paused": True}, support={"key": "2"})
    menu = simulate_call(config, events.NoInput(), events.NoInput())[-1]
    assert (menu.kind, menu.valid_digits) == (
        "menu",
        ["2", "0"],
    ) and "sales" not in menu.prompt_text


@pytest.mark.parametrize(("digit", "kind"), [("1", "listen"), ("2", "hang_up"), ("3", "transfer")])
def test_closing_question_takes_yes_and_no_before_menu_digits(digit, kind):
    message = {"outcome": "ask_again", "message": "At nine."}
    config = build_config(sales=message, a={"key": "1"}, b={"key": "2"}, c={"key": "3"})
    assert simulate_call(config, SALES, YES, digit)[-1].kind == kind


def test_message_is_available_while_line_is_closed():
    hours = {"outcome": "ask_again", "message": "At nine."}
    config = build_config({"hours": "Sun 09:00-12:00"}, sales=hours, support={})
    *_, message, closed = simulate_call(config, SALES, YES, events.AgentRequest())
    defaults = DialogueSettings()
    assert message.sentences[0] == "At nine."
    assert closed.sentences == [defaults.line_closed, defaults.closed_fallback]


def test_closed_routers_that_link_to_each_other_say_so_once():
    def build_closed_router(next_router):
        link = {"outcome": "router", "next_router": next_router}
        return build_config({"hours": "Sun 09:00-12:00", "after_hours": "night"}, night=link)

    [step] = simulate_call({"a": build_closed_router("b"), "b": build_closed_router("a")})
    assert (step.prompt_text.count("closed"), step.state.reason) == (1, "loop")


def test_emergency_gets_advice_and_person_instead_of_after_hours_message():
    night = {"outcome": "hang_up", "message": "Bye."}
    settings = {
        "hours": "Sun 09:00-12:00",
        "after_hours": "night",
        "dialogue": {"emergency": "112!"},
    }
    config = build_config(settings, leak={"priority": True}, night=night)
    last = simulate_call(config, events.RoutingRequest("reject", reason="emergency"))[-1]
    assert (last.sentences[0], last.target) == ("112!", INITIAL_STATE.fallback)


def test_new_request_for_presented_option_does_not_transfer():
    asked = simulate_call(build_config(), SALES)[-1]
    transition = policy.advance_dialogue(
        asked.state, TWO_OPTIONS, build_context({"a": build_config()}, MONDAY_NOON)
    )
    assert (transition.step.kind, transition.feedback) == ("offer", ())


@pytest.mark.parametrize(
    "event", [SALES, events.RoutingRequest("route", ("sales",)), events.DtmfInput("1")]
)
def test_shadow_router_listens_once_then_uses_fallback(event):
    config = build_config({"shadow": True, "hours": "Sun 09:00-12:00"}, sales={"key": "1"})
    greeting, last = simulate_call(config, event)
    assert (greeting.kind, last.target, last.state.reason) == (
        "listen",
        INITIAL_STATE.fallback,
        "shadow",
    )


@pytest.mark.parametrize(("answer", "chosen"), [(YES, "support"), (events.OptionsRejected(), None)])
def test_dominant_option_is_presented_before_others(answer, chosen):
    context = build_context({"a": build_config()}, MONDAY_NOON)
    first = simulate_call(build_config(), replace(TWO_OPTIONS, has_dominant_option=True))[-1]
    second = policy.advance_dialogue(first.state, events.OptionsRejected(), context)
    assert (first.prompt_text, second.step.prompt_text) == (
        "Is that about sales?",
        "Is that about support?",
    )
    last = policy.advance_dialogue(second.step.state, answer, context)
    assert (second.feedback, last.feedback) == (
        (),
        (ChoiceFeedback(INITIAL_STATE.derive_call_id(1), chosen, 2),),
    )


def test_negated_runner_up_is_not_presented():
    context = build_context({"a": build_config()}, MONDAY_NOON)
    first = simulate_call(build_config(), replace(TWO_OPTIONS, has_dominant_option=True))[-1]
    refusal = events.OptionsRejected(frozenset({"support"}))
    transition = policy.advance_dialogue(first.state, refusal, context)
    assert transition.step.state.stage == "listen"
    assert set(transition.step.state.rejected_ids) == set(TWO_OPTIONS.destinations)
    assert transition.feedback == (ChoiceFeedback(INITIAL_STATE.derive_call_id(1), None, 2),)


def test_priority_option_is_presented_in_first_prompt():
    config = build_config(sales={}, support={"priority": True})
    assert (
        len(simulate_call(config, replace(TWO_OPTIONS, has_dominant_option=True))[-1].options) == 2
    )


@pytest.mark.parametrize(("priority", "target"), [(True, "queue:sales"), (False, "")])
def test_after_hours_hold_applies_only_to_priority_destination(priority, target):
    config = build_config(
        {"hours": "Sun 09:00-12:00"}, sales={"priority": priority, "hours": OFFICE_HOURS}
    )
    steps = simulate_call(config, SALES, YES, events.TransferFailed(), events.TransferFailed())
    assert [getattr(step, "target", "") for step in steps[2:]] == [
        "queue:sales",
        INITIAL_STATE.fallback,
        target,
    ]
