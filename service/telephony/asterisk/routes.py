"""HTTP routes for the Asterisk dialplan in examples/asterisk/."""

import io
import math
import uuid
import wave
from typing import Any, assert_never

from fastapi import Response
from fastapi.responses import PlainTextResponse

from callrouter.service.dialogue.steps import (
    EXTENSION_KEY_TIMEOUT_SECONDS,
    CollectStep,
    DialogueStep,
    HangUpStep,
    ListenStep,
    MenuStep,
    OfferStep,
    OutcomeStep,
    QuestionStep,
    ReadBackStep,
    ReturnStep,
    TransferStep,
)
from callrouter.service.dialogue_manager.manager import DialogueManager
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.targets import is_well_formed, split_extension, split_target
from callrouter.service.telephony import tts
from callrouter.service.telephony.duplex import synthesize_prompt
from callrouter.service.telephony.forms import FormFieldsDependency, ManagerDependency, process_form
from callrouter.service.telephony.lookup import build_key_value_response
from callrouter.service.telephony.transfer_headers import build_transfer_headers, render_whisper
from callrouter.service.web.routing import ROUTER_PATH, create_authenticated_routes

routes = create_authenticated_routes(
    "ivr", "Carriers", f"{ROUTER_PATH}/asterisk", needs_redis=False
)

RECORD_SILENCE_SECONDS = 2  # as in the dialplan's Record()

_WAV_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"audio/wav": {}}}}


@routes.post("", response_class=PlainTextResponse)
async def process_asterisk_turn(
    manager: ManagerDependency, fields: FormFieldsDependency
) -> Response:
    """Return the first step of the dialogue or, given `state`, the next, as `k=v` pairs."""
    return await _build_step_response(await process_form(manager, fields, keys_only=True), manager)


@routes.post("/audiosocket", response_class=PlainTextResponse)
async def register_audiosocket(
    manager: ManagerDependency, fields: FormFieldsDependency
) -> Response:
    """Return a step as `k=v` pairs, with an `id` that authorizes one AudioSocket connection."""
    step, id = await process_form(manager, fields), uuid.uuid4()
    registration = f"{manager.replica.name} {step.token}"
    await manager.service.store.session_state.set_value(f"audiosocket:{id.hex}", registration)
    return await _build_step_response(step, manager, id=id)


@routes.get("/prompt", response_class=Response, responses=_WAV_RESPONSES)
async def get_prompt(manager: ManagerDependency, state: str) -> Response:
    """Return the prompt for `state` as a WAV file for `Playback()`."""
    return _build_wav_response(
        await synthesize_prompt(manager, manager.get_step(await manager.load_state(state)))
    )


@routes.get("/whisper", response_class=Response, responses=_WAV_RESPONSES)
async def get_whisper(manager: ManagerDependency, state: str) -> Response:
    """Return the whisper for `state` as a WAV file, played to the agent who answers."""
    step = manager.get_step(await manager.load_state(state))
    if not isinstance(step, OutcomeStep):
        raise InvalidInput("Only the `state` of a transfer has a whisper.")
    text = render_whisper(step.settings.whisper, await manager.get_agent_context(step))
    return _build_wav_response(
        await tts.synthesize_speech(
            manager.service.options.voice, step.locale, [text], is_private=True
        )
    )


def _build_wav_response(speech: bytes) -> Response:
    file = io.BytesIO()
    with wave.open(file, "wb") as wav:
        wav.setparams((1, 2, tts.TTS_SAMPLE_RATE, 0, "NONE", ""))
        wav.writeframes(speech)
    return Response(file.getvalue(), media_type="audio/wav")


async def _build_step_response(
    step: DialogueStep, manager: DialogueManager, **extra_fields: object
) -> Response:
    fields: dict[str, object] = {
        "step": step.kind,
        "state": step.token,
        "asks": int(isinstance(step, QuestionStep)),
        "wait": step.no_input_timeout_seconds,
        "silences": math.ceil(step.no_input_timeout_seconds / RECORD_SILENCE_SECONDS),
        "ring": step.settings.ring_seconds,
        "pause": step.pause_seconds,
        "hold": max(step.queue_timeout_seconds, 1),  # to Queue(), 0 is no limit
        "whisper": int(bool(step.settings.whisper)),
        **build_dial_fields(step.target if isinstance(step, TransferStep) else ""),
    }
    match step:
        case OfferStep() | MenuStep() | ReadBackStep():
            fields["step"] = "offer"  # the dialplan reads one DTMF digit
        case TransferStep() | ReturnStep():
            fields |= build_transfer_headers(await manager.get_agent_context(step))
        case ListenStep():
            fields["extension_keys"] = "".join(step.extension_keys)
            fields["key_wait"] = EXTENSION_KEY_TIMEOUT_SECONDS
        case CollectStep() | HangUpStep():
            pass
        case _:
            assert_never(step)
    return build_key_value_response(fields | extra_fields)


def build_dial_fields(target: str) -> dict[str, str]:
    """Return the dialplan variables for `target`.

    No value contains "&" or ",", which would add a callee or an option to `Dial()`.
    """
    defaults = {"scheme": "none", "address": "", "extension": "", "uri": ""}
    if not is_well_formed(target):
        return defaults
    scheme, address = split_target(target.partition("?")[0])
    if scheme == "tel":
        number, extension = split_extension(address)
        return defaults | {"scheme": scheme, "address": number, "extension": extension}
    if scheme in ("sip", "sips"):
        defaults["uri"] = f"{scheme}:{address}"
    return defaults | ({"scheme": scheme, "address": address} if scheme in ("sip", "queue") else {})
