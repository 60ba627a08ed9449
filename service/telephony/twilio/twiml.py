"""Renders dialogue steps as TwiML."""

import math
import re
from dataclasses import dataclass
from typing import assert_never
from urllib.parse import parse_qsl, urlencode
from xml.etree.ElementTree import Element

from callrouter.service.dialogue.answer_grammar import build_answer_grammar
from callrouter.service.dialogue.steps import (
    FINISH_KEY,
    CollectStep,
    DialogueStep,
    HangUpStep,
    ListenStep,
    MenuStep,
    OfferStep,
    QuestionStep,
    ReadBackStep,
    ReturnStep,
    TransferStep,
)
from callrouter.service.dialogue_manager.agent_context import AgentContext
from callrouter.service.dialogue_manager.manager import DialogueManager
from callrouter.service.domain.callers import is_withheld
from callrouter.service.domain.targets import split_extension, split_target
from callrouter.service.telephony.markup import add_element, serialize_xml
from callrouter.service.telephony.transfer_headers import (
    SIP_HEADERS,
    build_transfer_headers,
    encode_query,
    render_whisper,
)

EMPTY_RESPONSE = serialize_xml(Element("Response"))
MAX_SIP_HEADER_BYTES = 1023
MAX_CLIENT_PARAMETER_BYTES = 800  # for all of a client's parameters
HOLD_PROMPT_INTERVAL_SECONDS = 10

_PUBLIC_NUMBER = re.compile(r"\+1[2-9]\d{9}|\+[2-9]\d{6,14}")


@dataclass(frozen=True)
class CallLeg:
    """The inbound call leg, as described in each Twilio request."""

    webhook_url: str
    """The public URL that Twilio calls, without a query."""
    return_url: str | None
    """The redirect URL for a call that is returned to the platform."""
    caller: str
    called: str

    def build_action_url(self, step: DialogueStep, **extra_parameters: object) -> str:
        return_parameter = {"return": self.return_url} if self.return_url else {}
        query = urlencode({"state": step.token, **return_parameter, **extra_parameters})
        return f"{self.webhook_url}?{query}"


async def build_step_twiml(
    step: DialogueStep, manager: DialogueManager, leg: CallLeg, is_prompt_played: bool = False
) -> bytes:
    """Return the TwiML for `step` on `leg`.

    `is_prompt_played` omits a prompt that a stream has already played.
    """
    response = Element("Response")
    closing_prompt = "" if is_prompt_played else step.prompt_text
    match step:
        case ListenStep() | OfferStep() | MenuStep() | CollectStep() | ReadBackStep():
            _add_question(response, step, leg)
        case TransferStep():
            _add_say(response, closing_prompt, step)
            if step.pause_seconds:
                add_element(response, "Pause", length=step.pause_seconds)
            headers = build_transfer_headers(await manager.get_agent_context(step))
            action = leg.build_action_url(step)
            _add_transfer(response, step, step.target, leg, headers, action)
            add_element(response, "Redirect", action)  # reached if the transfer cannot start
        case ReturnStep():
            _add_say(response, closing_prompt, step)
            headers = build_transfer_headers(await manager.get_agent_context(step))
            if leg.return_url:
                query = urlencode({name: headers[name] for name in ("call_id", "destination")})
                add_element(response, "Redirect", _append_query(leg.return_url, query))
            else:
                _add_transfer(response, step, step.fallback, leg, headers, None)
        case HangUpStep():
            _add_say(response, closing_prompt, step)
            add_element(response, "Hangup")
        case _:
            assert_never(step)
    return serialize_xml(response)


def build_whisper_twiml(step: DialogueStep, agent_context: AgentContext) -> bytes:
    """Return the TwiML that is played to the agent who answers."""
    response = Element("Response")
    _add_say(response, render_whisper(step.settings.whisper, agent_context), step)
    return serialize_xml(response)


def build_queue_wait_twiml(step: DialogueStep, remaining_seconds: int) -> bytes:
    """Return one round of hold TwiML, which leaves the queue after `remaining_seconds`.

    Twilio requests it again when it ends.
    """
    response = Element("Response")
    if remaining_seconds > 0:
        add_element(response, "Pause", length=min(remaining_seconds, HOLD_PROMPT_INTERVAL_SECONDS))
    if remaining_seconds > HOLD_PROMPT_INTERVAL_SECONDS:
        _add_say(response, step.settings.hold, step)
    else:
        add_element(response, "Leave")
    return serialize_xml(response)


def _add_question(response: Element, step: QuestionStep, leg: CallLeg) -> None:
    if step.settings.twilio_hearing == "duplex":
        _add_stream(response, step, leg)
    elif step.settings.twilio_hearing == "stream" and _can_stream_after_prompt(step):
        # Not in a <Gather>, whose minimum timeout would lose the first second of speech.
        _add_say(response, step.prompt_text, step)
        _add_stream(response, step, leg)
    else:
        _add_gather(response, step, leg)


def _can_stream_after_prompt(step: QuestionStep) -> bool:
    """Keys pressed during the prompt are lost, which only a number of fixed length reveals."""
    if isinstance(step, CollectStep):
        return step.accepts_speech and len(step.field.lengths) == 1
    return isinstance(step, ListenStep)


def _add_stream(response: Element, step: QuestionStep, leg: CallLeg) -> None:
    url = f"ws{leg.webhook_url.removeprefix('http')}/stream/{step.token}"
    add_element(add_element(response, "Connect"), "Stream", url=url)
    add_element(response, "Redirect", leg.build_action_url(step, streamed=1))


def _add_gather(response: Element, step: QuestionStep, leg: CallLeg) -> None:
    is_number = isinstance(step, CollectStep)
    takes_several_keys = is_number or (isinstance(step, ListenStep) and step.max_key_count > 1)
    gather = add_element(
        response,
        "Gather",
        input="dtmf speech" if step.accepts_speech else "dtmf",
        action=leg.build_action_url(step),
        numDigits=None if takes_several_keys else 1,
        finishOnKey=FINISH_KEY if takes_several_keys else "",
        timeout=step.no_input_timeout_seconds,
    )
    if step.accepts_speech:
        pause_seconds = math.ceil(step.end_of_speech_timeout_ms / 1000)
        gather.set("speechTimeout", str(pause_seconds) if is_number else "auto")
        gather.set("language", step.locale)
        gather.set("profanityFilter", "false")
        if step.options or isinstance(step, ReadBackStep):
            answers = build_answer_grammar(step)
            gather.set("hints", ",".join(phrase for phrase in answers if len(phrase) <= 100))
    _add_say(gather, step.prompt_text, step)
    add_element(response, "Redirect", leg.build_action_url(step))  # reached after a timeout


def _add_say(parent: Element, text: str, step: DialogueStep) -> None:
    if text:
        add_element(parent, "Say", text, voice=step.settings.twilio_voice, language=step.locale)


def _add_transfer(
    response: Element,
    step: DialogueStep,
    target: str,
    leg: CallLeg,
    transfer_headers: dict[str, str],
    action: str | None,
) -> None:
    """Add a `Dial` or `Enqueue` for `target`. Twilio reports the outcome to the URL `action`."""
    scheme, address = split_target(target)
    if scheme == "queue":
        wait_url = action and leg.build_action_url(step, hold=step.queue_timeout_seconds)
        add_element(response, "Enqueue", address, action=action, waitUrl=wait_url)
        return
    dial = add_element(response, "Dial", action=action, timeout=step.settings.ring_seconds)
    whisper_url = leg.build_action_url(step, whisper=1) if step.settings.whisper else None
    if scheme in ("sip", "sips"):
        headers = {SIP_HEADERS[name]: value for name, value in transfer_headers.items()}
        max_bytes = MAX_SIP_HEADER_BYTES - len(target.partition("?")[2]) - 1
        add_element(
            dial, "Sip", _append_query(target, encode_query(headers, max_bytes)), url=whisper_url
        )
    elif scheme == "client":
        client = add_element(dial, "Client", url=whisper_url)
        add_element(client, "Identity", address)
        for name, value in parse_qsl(encode_query(transfer_headers, MAX_CLIENT_PARAMETER_BYTES)):
            add_element(client, "Parameter", name=name, value=value)
    else:
        if caller_id := _select_caller_id(leg, step.settings.twilio_caller_id):
            dial.set("callerId", caller_id)
        number, extension = split_extension(address)
        digits = f"ww{extension}" if extension else None  # each w waits half a second
        add_element(dial, "Number", number, sendDigits=digits, url=whisper_url)


def _select_caller_id(leg: CallLeg, own_number: str | None) -> str | None:
    """Return the caller's number if it is public, else `own_number` or the called number.

    Networks reject a client name, SIP address or withheld number as caller ID.
    """
    if _PUBLIC_NUMBER.fullmatch(leg.caller) and not is_withheld(leg.caller):
        return leg.caller
    return own_number or (leg.called if re.fullmatch(r"\+\d+", leg.called) else None)


def _append_query(url: str, query: str) -> str:
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url
