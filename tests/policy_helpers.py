"""Runs the dialogue policy with an injected clock and no service."""

from datetime import UTC, datetime

from callrouter.service.dialogue import events, policy
from callrouter.service.dialogue.context import DialogueContext
from callrouter.service.dialogue.state import DialogueState
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.router_settings import RouterSettings

INITIAL_STATE = DialogueState(id="0" * 32, fallback="queue:anyone")
MONDAY_NOON = datetime(2026, 3, 23, 12, tzinfo=UTC)
TOKEN_KEY = b"key"
SALES = events.RoutingRequest("offer", ("sales",))
TWO_OPTIONS = events.RoutingRequest("offer", ("sales", "support"))
YES, NO = events.OptionSelected(0), events.OptionsRejected()


def build_config(settings=(), **destinations):
    specifications = destinations or {"sales": {}, "support": {}}
    destinations_by_id = {
        id: Destination(**{"name": id, "target": f"queue:{id}"} | details)
        for id, details in specifications.items()
    }
    return Config(settings=RouterSettings(**dict(settings)), destinations=destinations_by_id)


def build_context(configs, now=MONDAY_NOON, numbers=()):
    """Return a context for one config or a dict of them. The entry router is `a`."""
    configs = configs if isinstance(configs, dict) else {"a": configs}
    return DialogueContext("a", configs, now, TOKEN_KEY, dict(numbers))


def simulate_call(configs, *inputs, now=MONDAY_NOON):
    """Return the dialogue steps for `inputs`: events, DTMF keys, or a datetime to set the clock."""
    steps, numbers = [policy.start_dialogue(INITIAL_STATE, build_context(configs, now))], {}
    for item in inputs:
        if isinstance(item, datetime):
            now = item
            continue
        event = events.DtmfInput(item) if isinstance(item, str) else item
        context = build_context(configs, now, numbers)
        transition = policy.advance_dialogue(steps[-1].state, event, context)
        steps.append(transition.step)
        numbers = transition.numbers
    return steps
