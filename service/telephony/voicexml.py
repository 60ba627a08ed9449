"""The dialogue as a VoiceXML 2.1 application."""

import json
from typing import Any, assert_never
from urllib.parse import urlencode
from xml.etree.ElementTree import Element

from fastapi import Response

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
from callrouter.service.dialogue_manager.manager import TURN_TIMEOUT_SECONDS
from callrouter.service.domain.targets import split_target
from callrouter.service.telephony.forms import (
    FormFieldsDependency,
    ManagerDependency,
    get_text_field,
    process_form,
)
from callrouter.service.telephony.markup import add_element, serialize_xml
from callrouter.service.telephony.transfer_headers import build_transfer_headers, encode_query
from callrouter.service.web.routing import create_authenticated_routes

routes = create_authenticated_routes("ivr", "Carriers", needs_redis=False)

MEDIA_TYPE = "application/voicexml+xml"
MAX_RECORDING_SECONDS = 30
MAX_AAI_BYTES = 128  # capacity of ISDN and SIP user-to-user information

_HAS_RECORDING = "application.lastresult$ && application.lastresult$.recording"
_UPLOAD_ATTRIBUTES = {"method": "post", "enctype": "multipart/form-data"}
_ROUTE_OPTIONS: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {MEDIA_TYPE: {}}}},
}


@routes.get("/voicexml", **_ROUTE_OPTIONS)
@routes.post("/voicexml", name="post_voicexml_turn", **_ROUTE_OPTIONS)
async def get_voicexml_document(
    manager: ManagerDependency, fields: FormFieldsDependency
) -> Response:
    """Return the first document of the dialogue or, given `state`, the next."""
    step = await process_form(manager, fields)
    forwarded_parameters = {
        name: value for name in ("key", "return") if (value := get_text_field(fields, name))
    }
    # A relative URL is valid behind any proxy.
    next_url = f"voicexml?{urlencode({'state': step.token, **forwarded_parameters})}"
    root = _build_root(step)
    form = add_element(root, "form", id="step")
    match step:
        case ListenStep():
            _add_record(form, step, next_url)
        case OfferStep() | MenuStep() | ReadBackStep():
            _add_field(form, step, next_url)
        case CollectStep():
            _add_digits_field(form, step, next_url)
        case TransferStep():
            _add_uninterruptible_prompt(form, step.prompt_text, step.pause_seconds)
            headers = build_transfer_headers(await manager.get_agent_context(step))
            _add_transfer(root, form, step, headers, next_url)
        case ReturnStep():
            block = _add_uninterruptible_prompt(form, step.prompt_text)
            headers = build_transfer_headers(await manager.get_agent_context(step))
            _add_return(block, headers, forwarded_parameters.get("return"))
        case HangUpStep():
            add_element(_add_uninterruptible_prompt(form, step.prompt_text), "disconnect")
        case _:
            assert_never(step)
    _add_fallback_form(root, step)
    return Response(
        serialize_xml(root), media_type=MEDIA_TYPE, headers={"Cache-Control": "no-store"}
    )


def _build_root(step: DialogueStep) -> Element:
    root = Element("vxml", xmlns="http://www.w3.org/2001/vxml", version="2.1")
    root.set("xml:lang", step.locale)
    add_element(root, "property", name="fetchtimeout", value=f"{TURN_TIMEOUT_SECONDS + 3}s")
    add_element(root, "property", name="timeout", value=f"{step.no_input_timeout_seconds}s")
    add_element(add_element(root, "catch", event="connection.disconnect"), "exit")
    add_element(add_element(root, "catch", event="error"), "goto", next="#rescue")
    return root


def _add_caller_variable(form: Element) -> None:
    add_element(form, "var", name="caller", expr="session.connection.remote.uri || ''")


def _add_record(form: Element, step: QuestionStep, next_url: str) -> None:
    _add_caller_variable(form)
    add_element(form, "property", name="inputmodes", value="dtmf")
    add_element(form, "var", name="digit", expr="''")
    for digit in step.valid_digits:
        add_element(form, "link", dtmf=digit, event="pressed", message=digit)
    dtmf_handler = add_element(form, "catch", event="pressed")
    add_element(dtmf_handler, "assign", name="digit", expr="_message")
    add_element(dtmf_handler, "submit", next=next_url, method="post", namelist="digit caller")
    record = add_element(
        form,
        "record",
        name="audio",
        type="audio/x-wav",
        modal="false",
        dtmfterm="true",
        maxtime=f"{MAX_RECORDING_SECONDS}s",
        finalsilence=f"{step.end_of_speech_timeout_ms}ms",
    )
    add_element(record, "prompt", step.prompt_text, bargein="true")
    _add_event_submit(record, "noinput nomatch", next_url)
    filled = add_element(record, "filled")
    add_element(filled, "assign", name="digit", expr="audio$.termchar || ''")
    add_element(
        filled, "submit", next=next_url, namelist="audio digit caller", **_UPLOAD_ATTRIBUTES
    )


def _add_field(form: Element, step: QuestionStep, next_url: str) -> None:
    """Add a `field` that uses the platform's recognizer, so that speech can barge in on `step`."""
    _add_caller_variable(form)
    field = add_element(form, "field", name="digit")
    add_element(
        field, "property", name="inputmodes", value="dtmf voice" if step.accepts_speech else "dtmf"
    )
    add_element(field, "prompt", step.prompt_text, bargein="true")
    for digit in step.valid_digits:
        add_element(field, "option", dtmf=digit, value=digit)
    if step.accepts_speech:
        _add_nomatch_upload(field, next_url)
        for phrase, digit in build_answer_grammar(step).items():
            add_element(field, "option", phrase, value=digit)
    _add_event_submit(field, "noinput nomatch", next_url)
    add_element(
        add_element(field, "filled"),
        "submit",
        next=next_url,
        method="post",
        namelist="digit caller",
    )


def _add_digits_field(form: Element, step: CollectStep, next_url: str) -> None:
    """Add a `field` for any digits, so that the service checks the length and 0 can skip.

    Speech is uploaded where the platform recorded it, and else sent as text to be read back.
    """
    _add_caller_variable(form)
    field = add_element(form, "field", name="digit", type="digits")
    properties = {
        "inputmodes": "dtmf voice" if step.accepts_speech else "dtmf",
        "termchar": FINISH_KEY,
        "interdigittimeout": f"{step.no_input_timeout_seconds}s",
        "completetimeout": f"{step.end_of_speech_timeout_ms}ms",
        "incompletetimeout": f"{step.end_of_speech_timeout_ms}ms",
    }
    for name, value in properties.items():
        add_element(field, "property", name=name, value=value)
    add_element(field, "prompt", step.prompt_text, bargein="true")
    if step.accepts_speech:
        _add_nomatch_upload(field, next_url)
    _add_event_submit(field, "noinput nomatch", next_url)
    filled = add_element(field, "filled")
    keyed = add_element(filled, "if", cond="digit$.inputmode == 'dtmf'")
    add_element(keyed, "submit", next=next_url, method="post", namelist="digit caller")
    _add_upload(add_element(filled, "if", cond=_HAS_RECORDING), next_url)
    add_element(filled, "var", name="text", expr="digit")
    add_element(filled, "submit", next=next_url, method="post", namelist="text caller")


def _add_nomatch_upload(field: Element, next_url: str) -> None:
    """Upload out-of-grammar speech to `next_url`: it may be a new request or an emergency."""
    add_element(field, "property", name="recordutterance", value="true")
    add_element(field, "property", name="recordutterancetype", value="audio/x-wav")
    _add_upload(add_element(field, "catch", event="nomatch", cond=_HAS_RECORDING), next_url)


def _add_upload(parent: Element, next_url: str) -> None:
    add_element(parent, "var", name="audio", expr="application.lastresult$.recording")
    add_element(parent, "submit", next=next_url, namelist="audio caller", **_UPLOAD_ATTRIBUTES)


def _add_transfer(
    root: Element,
    form: Element,
    step: TransferStep,
    transfer_headers: dict[str, str],
    next_url: str,
) -> None:
    aai, connect_timeout = (
        encode_query(transfer_headers, MAX_AAI_BYTES) or None,
        f"{step.settings.ring_seconds}s",
    )
    for transfer in _add_transfer_variants(
        root, form, step.target, step.settings.voicexml_transfer, aai
    ):
        if transfer.get("type") != "blind":
            transfer.set("connecttimeout", connect_timeout)
        _add_event_submit(transfer, "error.connection error.unsupported.uri", next_url)
        filled = add_element(transfer, "filled")
        failed = " || ".join(
            f"outcome == '{outcome}'" for outcome in ("busy", "network_busy", "noanswer")
        )
        add_element(
            add_element(filled, "if", cond=failed),
            "submit",
            next=next_url,
            method="post",
            namelist="outcome",
        )
        add_element(filled, "exit")


def _add_fallback_form(root: Element, step: DialogueStep) -> None:
    """Add a form that transfers to the fallback when the service is unreachable."""
    form = add_element(root, "form", id="rescue")
    _add_uninterruptible_prompt(form, step.settings.to_fallback)
    for transfer in _add_transfer_variants(root, form, step.fallback, "blind", None):
        add_element(add_element(transfer, "catch", event="error"), "exit")
    add_element(add_element(form, "catch", event="error"), "exit")


def _add_transfer_variants(
    root: Element, form: Element, target: str, type: str, aai: str | None
) -> list[Element]:
    """Add and return a `transfer` of `type`, and an alternate for platforms that lack that type.

    VoiceXML makes every transfer type optional.
    """
    scheme, address = split_target(target)
    attributes = {
        "name": "outcome",
        "dest": f"tel:{address}" if scheme == "tel" else target,
        "aai": aai,
    }
    alternate_id, alternate_type = (
        f"{form.get('id')}_spare",
        "bridge" if type == "blind" else "blind",
    )
    primary = add_element(form, "transfer", type=type, **attributes)
    add_element(
        add_element(primary, "catch", event="error.unsupported.transfer"),
        "goto",
        next=f"#{alternate_id}",
    )
    return [
        primary,
        add_element(
            add_element(root, "form", id=alternate_id),
            "transfer",
            type=alternate_type,
            **attributes,
        ),
    ]


def _add_return(
    block: Element, transfer_headers: dict[str, str], return_target: str | None
) -> None:
    for name, value in transfer_headers.items():
        add_element(block, "var", name=name, expr=json.dumps(value))
    names = " ".join(transfer_headers)
    if return_target in (None, "subdialog"):
        add_element(block, "return" if return_target else "exit", namelist=names)
    else:
        add_element(block, "submit", next=return_target, method="post", namelist=names)


def _add_uninterruptible_prompt(form: Element, text: str, pause_seconds: int = 0) -> Element:
    block = add_element(form, "block")
    prompt = add_element(block, "prompt", text, bargein="false")
    if pause_seconds:
        add_element(prompt, "break", time=f"{pause_seconds}s")
    return block


def _add_event_submit(item: Element, events: str, next_url: str) -> None:
    """Catch `events` and submit only `_event`.

    Without a `namelist`, `submit` would send the undefined variable of `item`.
    """
    catch = add_element(item, "catch", event=events)
    add_element(catch, "submit", next=next_url, method="post", namelist="_event")
