"""Processes dialogue turns that arrive as HTTP forms, from VoiceXML platforms and Asterisk."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.datastructures import UploadFile

from callrouter.service.dialogue.steps import DialogueStep, QuestionStep
from callrouter.service.dialogue_manager.inputs import StreamEnded, build_answer
from callrouter.service.dialogue_manager.manager import DialogueManager
from callrouter.service.domain.attributes import read_attributes
from callrouter.service.pipeline.pipeline import Recording
from callrouter.service.web.forms import read_form
from callrouter.service.web.routing import RouterDependency, ServiceDependency

FormFields = Mapping[str, str | UploadFile]


async def _create_manager(service: ServiceDependency, replica: RouterDependency) -> DialogueManager:
    return await DialogueManager.from_router(service, replica)


async def _read_fields(request: Request) -> FormFields:
    form = await read_form(request)
    fields: dict[str, Any] = {**request.query_params, **form}
    return fields


ManagerDependency = Annotated[DialogueManager, Depends(_create_manager)]
FormFieldsDependency = Annotated[FormFields, Depends(_read_fields)]


def get_text_field(fields: FormFields, name: str) -> str:
    """Return the field `name`, or an empty string if it is absent or a file."""
    value = fields.get(name)
    return value if isinstance(value, str) else ""


async def process_form(
    manager: DialogueManager, fields: FormFields, keys_only: bool = False
) -> DialogueStep:
    """Return the next step for the form `fields`, or the first step if `state` is absent.

    A request after a transfer means that the transfer failed.
    """
    if "state" not in fields:
        return manager.start_dialogue(
            get_text_field(fields, "reference"),
            get_text_field(fields, "caller"),
            read_attributes(fields),
            keys_only,
        )
    state = await manager.load_state(get_text_field(fields, "state"))
    if caller := manager.service.call_service.hash_caller(
        manager.replica, get_text_field(fields, "caller")
    ):
        state = state.copy_with(caller=caller)  # VoiceXML sends it from turn 2
    if "streamed" in fields:
        return await manager.process_turn(state, StreamEnded())
    speech: Recording | str = get_text_field(fields, "text")
    file = next((part for part in fields.values() if isinstance(part, UploadFile)), None)
    step = manager.get_step(state)
    if file and file.size and isinstance(step, QuestionStep) and step.accepts_speech:
        speech = Recording(await file.read(), file.content_type, file.filename)
    return await manager.process_turn(state, build_answer(speech, get_text_field(fields, "digit")))
