"""Imports the intents of an Amazon Lex V2 export, of a bot or of one locale."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter
from pydantic.alias_generators import to_camel

from callrouter.service.importers.chatbots import parse_export_file, select_languages
from callrouter.service.importers.rows import (
    MAX_ROWS,
    ImportNote,
    ImportOptions,
    ReaderItem,
    Row,
    SourceFile,
)

T = TypeVar("T")

_EXPORT_FILE = re.compile(
    r"(?P<root>(?:.*/)?(?P<locale>[a-z]{2,3}_\w+))/(?:"
    r"Intents/(?P<intent>[^/]+)/(?:Intent|Slots/(?P<slot>[^/]+)/Slot)"
    r"|SlotTypes/(?P<slot_type>[^/]+)/SlotType)\.json"
)
_SLOT_REFERENCE = re.compile(r"\{([^{}]*)\}")


class _LexModel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _SampleUtterance(_LexModel):
    utterance: str


class _LexIntent(_LexModel):
    name: str
    parent_intent_signature: str | None = None
    """Set for a built-in intent, such as AMAZON.FallbackIntent."""
    input_contexts: list[object] | None = None
    sample_utterances: list[_SampleUtterance] | None = Field(default=None, max_length=MAX_ROWS)


class _Slot(_LexModel):
    name: str
    slot_type_name: str | None = None


class _SampleValue(_LexModel):
    value: str


class _SlotTypeValue(_LexModel):
    sample_value: _SampleValue


class _SlotType(_LexModel):
    name: str
    slot_type_values: list[_SlotTypeValue] | None = None


_INTENT, _SLOT, _SLOT_TYPE = TypeAdapter(_LexIntent), TypeAdapter(_Slot), TypeAdapter(_SlotType)


def is_bot_export(files: Sequence[SourceFile]) -> bool:
    return any(_EXPORT_FILE.fullmatch(file.name) for file in files)


def read_bot(files: Sequence[SourceFile], options: ImportOptions) -> Iterator[ReaderItem]:
    """Yield the sample utterances in `options.language` from an exported bot's `files`."""
    matches = [(file, match) for file in files if (match := _EXPORT_FILE.fullmatch(file.name))]
    locales = {match["locale"] for _, match in matches}
    selected = select_languages(locales, options.language)
    if others := locales - selected:
        yield ImportNote(f"Left out the utterances in {', '.join(sorted(others))}.")
    matches = [(file, match) for file, match in matches if match["locale"] in selected]

    values_by_type: dict[tuple[str, str | None], list[str]] = {}
    for file, match in matches:
        if match["slot_type"]:
            slot_type = _parse_file(file, _SLOT_TYPE, options)
            values = [each.sample_value.value for each in slot_type.slot_type_values or ()]
            values_by_type[match["root"], slot_type.name] = values
    slots_by_intent: dict[tuple[str, str], dict[str, list[str]]] = {}
    for file, match in matches:
        if match["slot"]:
            slot = _parse_file(file, _SLOT, options)
            slots = slots_by_intent.setdefault((match["root"], match["intent"]), {})
            slots[slot.name] = values_by_type.get((match["root"], slot.slot_type_name), [])
    for file, match in matches:
        if match["intent"] and not match["slot"]:
            slots = slots_by_intent.get((match["root"], match["intent"]), {})
            yield from read_intent(file, options, slots)


def read_intent(
    file: SourceFile, options: ImportOptions, slot_values: Mapping[str, Sequence[str]]
) -> Iterator[ReaderItem]:
    """Yield the sample utterances of the intent in `file`, filled in from `slot_values`."""
    intent = _parse_file(file, _INTENT, options)
    if intent.parent_intent_signature or intent.input_contexts:
        yield ImportNote(f"Left out {intent.name!r}: a built-in or follow-up is no destination.")
        return
    unfilled_slots: set[str] = set()
    for index, sample in enumerate(intent.sample_utterances or ()):
        # Odd parts are slot names. Successive utterances take a slot's values in rotation.
        parts = _SLOT_REFERENCE.split(sample.utterance)
        unfilled_slots.update(name for name in parts[1::2] if not slot_values.get(name))
        slots = (slot_values.get(name) or [""] for name in parts[1::2])
        parts[1::2] = [values[index % len(values)] for values in slots]
        yield Row(f"{file.name}, utterance {index + 1}", intent.name, "".join(parts))
    if unfilled_slots:
        yield ImportNote(
            f"In {intent.name!r}, slots without sample values were dropped from the utterances: "
            f"{', '.join(sorted(unfilled_slots))}."
        )


def _parse_file(file: SourceFile, adapter: TypeAdapter[T], options: ImportOptions) -> T:
    return parse_export_file(file, adapter, options, "Lex V2")
