"""Imports Dialogflow intents: an ES agent, a CX JSON package, or a single JSON file."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, TypeVar

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, model_validator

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

# Each pattern captures the path of the intent's file and the language of the phrases.
_ES_PHRASES = re.compile(r"(?P<stem>.+)_usersays_(?P<language>[\w-]+)\.json")
_CX_PHRASES = re.compile(r"(?P<directory>.+)/trainingPhrases/(?P<language>[\w-]+)\.json")


class PhrasePart(BaseModel):
    text: str


class TrainingPhrase(BaseModel):
    parts: list[PhrasePart] = Field(validation_alias=AliasChoices("data", "parts"), fail_fast=True)
    template: bool = Field(default=False, validation_alias="isTemplate")


TrainingPhraseList = Annotated[list[TrainingPhrase], Field(fail_fast=True, max_length=MAX_ROWS)]


class Intent(BaseModel):
    name: str = Field(
        default="", validation_alias=AliasChoices("displayName", "display_name", "name")
    )
    phrases: TrainingPhraseList = Field(
        default=[], validation_alias=AliasChoices("userSays", "trainingPhrases", "training_phrases")
    )
    fallback: bool = Field(
        default=False, validation_alias=AliasChoices("fallbackIntent", "isFallback", "is_fallback")
    )
    parent: str | None = Field(
        default=None, validation_alias=AliasChoices("parentId", "parentFollowupIntentName")
    )


IntentList = Annotated[list[Intent], Field(fail_fast=True, max_length=10_000)]


class IntentOrList(Intent):
    intents: IntentList = []

    @model_validator(mode="before")
    @classmethod
    def _wrap_list(cls, value: object) -> object:
        return {"intents": value} if isinstance(value, list) else value


_INTENT = TypeAdapter(IntentOrList)
_PHRASES: TypeAdapter[list[TrainingPhrase]] = TypeAdapter(TrainingPhraseList)


def is_agent_export(files: Sequence[SourceFile]) -> bool:
    return any(_match_phrase_file(file) for file in files)


def read_agent(files: Sequence[SourceFile], options: ImportOptions) -> Iterator[ReaderItem]:
    """Yield the training phrases in `options.language` from an exported agent's `files`."""
    by_name = {file.name: file for file in files}
    phrase_files = [(file, match) for file in files if (match := _match_phrase_file(file))]
    languages = {match["language"] for _, match in phrase_files}
    selected = select_languages(languages, options.language)
    if others := languages - selected:
        yield ImportNote(f"Left out the phrases in {', '.join(sorted(others))}.")
    for file, match in phrase_files:
        if match["language"] not in selected:
            continue
        if match.re is _ES_PHRASES:
            stem, phrases = match["stem"], _parse_json(file, _PHRASES, options)
        else:
            stem = f"{match['directory']}/{match['directory'].rpartition('/')[2]}"
            phrases = _parse_json(file, _INTENT, options).phrases
        intent_file = by_name.get(f"{stem}.json")
        intent = _parse_json(intent_file, _INTENT, options) if intent_file else Intent()
        intent.name = intent.name or stem.rpartition("/")[2]
        intent.phrases = phrases
        yield from _build_rows(file.name, intent)


def read_intents(file: SourceFile, options: ImportOptions) -> Iterator[ReaderItem]:
    """Yield the phrases in `file`: one intent from the ES console, or a list from the API."""
    root = _parse_json(file, _INTENT, options)
    intents = root.intents or [root]
    if not any(intent.phrases for intent in intents):
        yield ImportNote(f"{file.name} holds no Dialogflow intent with training phrases.")
    for intent in intents:
        yield from _build_rows(f"{file.name}, intent {intent.name!r}", intent)


def _build_rows(source_location: str, intent: Intent) -> Iterator[ReaderItem]:
    if not intent.phrases:
        return
    if intent.fallback or intent.parent or intent.name == "Default Welcome Intent":
        yield ImportNote(
            f"Left out {intent.name!r}: a welcome, fallback or follow-up is no destination."
        )
        return
    for phrase_number, phrase in enumerate(intent.phrases, 1):
        text = "".join(part.text for part in phrase.parts)
        if phrase.template and "@" in text:
            yield ImportNote(
                f"Left out {source_location}, phrase {phrase_number}: it is a template."
            )
        else:
            yield Row(f"{source_location}, phrase {phrase_number}", intent.name, text)


def _match_phrase_file(file: SourceFile) -> re.Match[str] | None:
    return _ES_PHRASES.fullmatch(file.name) or _CX_PHRASES.fullmatch(file.name)


def _parse_json(file: SourceFile, adapter: TypeAdapter[T], options: ImportOptions) -> T:
    return parse_export_file(file, adapter, options, "Dialogflow")
