"""Dialogue prompts and timeouts of a router.

Default prompts are stored in English and localized to the router's language when used.
"""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from callrouter.service.domain.names import Name, SingleLineText
from callrouter.service.domain.platform_settings import TwilioSettings, VoiceXmlSettings
from callrouter.service.domain.prompts import DEFAULT_PROMPTS
from callrouter.service.languages import load_language_data

_ENGLISH_DEFAULTS = DEFAULT_PROMPTS["en"]

_REQUIRED_PLACEHOLDERS = {
    "option": ("{prompt}", "{number}"),
    "option_by_key": ("{prompt}", "{number}"),
    "confirm": ("{prompt}",),
    "confirm_by_key": ("{prompt}",),
    "read_back": ("{digits}",),
    "number_in_request": ("{digits}",),
    "either": ("{first}", "{last}"),
    "confirm_person": ("{prompt}",),
    "either_person": ("{first}", "{last}"),
    "person_in": ("{name}",),
    "extension": ("{digits}",),
}


def drop_echoed_locale(values: dict[str, Any]) -> dict[str, Any]:
    """Return a client's dialogue settings `values` without a locale that it only read back.

    A language's default locale is such an echo if it comes with that language's default prompts.
    """
    is_echo = any(
        values.get("locale") == defaults["locale"] and _list_default_prompts(values, defaults)
        for defaults in DEFAULT_PROMPTS.values()
    )
    return values | {"locale": None} if is_echo else values


def _list_default_prompts(values: dict[str, Any], defaults: Mapping[str, Any]) -> list[str]:
    return [name for name in defaults if name != "locale" and values.get(name) == defaults[name]]


class PromptSettings(BaseModel):
    """What the dialogue says, and how long it waits, on every platform."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    greeting: SingleLineText = _ENGLISH_DEFAULTS["greeting"]
    """The first thing a caller hears."""
    ask_again: SingleLineText = _ENGLISH_DEFAULTS["ask_again"]
    """Said before another try."""
    after_silence: SingleLineText = _ENGLISH_DEFAULTS["after_silence"]
    """Said before another try, if the caller said nothing."""
    after_refusal: SingleLineText = _ENGLISH_DEFAULTS["after_refusal"]
    """Said before another try, if the caller turned the options down."""
    after_key: SingleLineText = _ENGLISH_DEFAULTS["after_key"]
    """Said before another try, if the caller pressed a key that means nothing."""
    hint: SingleLineText = _ENGLISH_DEFAULTS["hint"]
    """Said to a vague caller. {topics} are the line's commonest."""
    waiting: SingleLineText = _ENGLISH_DEFAULTS["waiting"]
    """Said to a caller who asks for a moment."""
    confirm: SingleLineText = _ENGLISH_DEFAULTS["confirm"]
    """Said when there is only one option."""
    either: SingleLineText = _ENGLISH_DEFAULTS["either"]
    """Asks about two or three options, {first} and {last}. If empty, they are numbered."""
    option: SingleLineText = _ENGLISH_DEFAULTS["option"]
    """Said for each option of a numbered list, with {prompt} and {number} filled in."""
    none_of_these: SingleLineText = _ENGLISH_DEFAULTS["none_of_these"]
    """Said after a numbered list."""
    option_by_key: SingleLineText = _ENGLISH_DEFAULTS["option_by_key"]
    """Said for each option where only keys can answer, and in the keypad menu."""
    confirm_by_key: SingleLineText = _ENGLISH_DEFAULTS["confirm_by_key"]
    """Said for a single option where only keys can answer, or after an unclear answer."""
    not_understood: SingleLineText = _ENGLISH_DEFAULTS["not_understood"]
    """Said before the options are repeated."""
    which: SingleLineText = _ENGLISH_DEFAULTS["which"]
    """Said before the options are repeated, if the caller said yes to them all."""
    menu: SingleLineText = _ENGLISH_DEFAULTS["menu"]
    """Said before the keypad menu."""
    menu_end: SingleLineText = _ENGLISH_DEFAULTS["menu_end"]
    """Said after the keypad menu."""
    transferring: SingleLineText = _ENGLISH_DEFAULTS["transferring"]
    """Said before a transfer. May hold {prompt}."""
    to_fallback: SingleLineText = _ENGLISH_DEFAULTS["to_fallback"]
    """Said before a transfer to the fallback target."""
    closed_fallback: SingleLineText = _ENGLISH_DEFAULTS["closed_fallback"]
    """Said in place of `to_fallback` outside the router's hours."""
    emergency: SingleLineText = _ENGLISH_DEFAULTS["emergency"]
    """Said of a threat to life that fits no priority destination. Name your emergency number."""
    closed: SingleLineText = _ENGLISH_DEFAULTS["closed"]
    """Said of a destination outside its hours. May hold {prompt}."""
    paused: SingleLineText = _ENGLISH_DEFAULTS["paused"]
    """Said of a paused destination. May hold {prompt}."""
    instead: SingleLineText = _ENGLISH_DEFAULTS["instead"]
    """Said before a transfer to an alternative. May hold {prompt}."""
    line_closed: SingleLineText = _ENGLISH_DEFAULTS["line_closed"]
    """Said outside the router's hours to a caller who needs a person."""
    overflow: SingleLineText = _ENGLISH_DEFAULTS["overflow"]
    """Said before a destination's overflow is tried."""
    hold: SingleLineText = _ENGLISH_DEFAULTS["hold"]
    """Said before a busy fallback target is tried again."""
    nobody_free: SingleLineText = _ENGLISH_DEFAULTS["nobody_free"]
    """Said before hanging up on a caller whom nobody takes."""
    anything_else: SingleLineText = _ENGLISH_DEFAULTS["anything_else"]
    """Asked after a message, if the destination's outcome is to ask again."""
    go_ahead: SingleLineText = _ENGLISH_DEFAULTS["go_ahead"]
    """Said if there is something else."""
    goodbye: SingleLineText = _ENGLISH_DEFAULTS["goodbye"]
    """Said before hanging up."""
    still_transfer: SingleLineText = _ENGLISH_DEFAULTS["still_transfer"]
    """Asked after a destination's announcement."""
    collect: SingleLineText = _ENGLISH_DEFAULTS["collect"]
    """Asks for a number that has no prompt of its own. May hold {name}."""
    collect_by_key: SingleLineText = _ENGLISH_DEFAULTS["collect_by_key"]
    """Said after a second request for a number, or where only keys can answer."""
    read_back: SingleLineText = _ENGLISH_DEFAULTS["read_back"]
    """Reads back the {digits} of a spoken number. May hold {name}."""
    number_in_request: SingleLineText = _ENGLISH_DEFAULTS["number_in_request"]
    """Reads back {digits} that were in the caller's request. May hold {name}."""
    is_that_right: SingleLineText = _ENGLISH_DEFAULTS["is_that_right"]
    """Asked after a number is read back."""
    yes_or_no_by_key: SingleLineText = _ENGLISH_DEFAULTS["yes_or_no_by_key"]
    """Said after that question or `still_transfer`, if repeated or only keys can answer."""
    confirm_person: SingleLineText = _ENGLISH_DEFAULTS["confirm_person"]
    """Confirms a person in the directory, or an extension, as {prompt}."""
    either_person: SingleLineText = _ENGLISH_DEFAULTS["either_person"]
    """Asks which of two or three people is meant, {first} or {last}."""
    person_in: SingleLineText = _ENGLISH_DEFAULTS["person_in"]
    """How a person with a department is named. Holds {name}, and may hold {department}."""
    ask_full_name: SingleLineText = _ENGLISH_DEFAULTS["ask_full_name"]
    """Asked when more than three people fit a name."""
    extension: SingleLineText = _ENGLISH_DEFAULTS["extension"]
    """How the extension with these {digits} is named."""
    ask_extension: SingleLineText = _ENGLISH_DEFAULTS["ask_extension"]
    """Asks for an extension."""

    spoken_answers: bool = True
    """Whether callers may say their choice as well as press it."""
    yes_words: list[Name] = Field(default=_ENGLISH_DEFAULTS["yes_words"], max_length=50)
    """Answers that accept a single option."""
    no_words: list[Name] = Field(default=_ENGLISH_DEFAULTS["no_words"], max_length=50)
    """Answers that turn all options down."""
    person_words: list[Name] = Field(default=_ENGLISH_DEFAULTS["person_words"], max_length=50)
    """Words with which a caller asks for a person."""

    wait_seconds: int = Field(default=6, ge=1, le=30)
    """How long a caller may take to begin, after a prompt."""
    end_ms: int | None = Field(default=None, ge=300, le=5000)
    """The end-of-speech timeout in milliseconds. If unset, streams set it by what was said."""
    ring_seconds: int = Field(default=30, ge=5, le=600)
    """How long a transfer rings before it counts as unanswered."""
    hold_seconds: int = Field(default=600, ge=5, le=7200)
    """How long a caller holds in a queue, or for a busy fallback target."""
    whisper: SingleLineText = ""
    """Said to the agent who answers. May hold {prompt}, {transcript}, {fields}."""
    locale: str | None = Field(default=None, pattern=r"^[a-z]{2,3}(-[A-Za-z0-9]{2,8}){0,2}$")
    """In which Twilio and VoiceXML platforms speak and listen. By default the language's own."""

    def localize_prompts(self, language: str) -> Self:
        """Return a copy with default prompts replaced by those of `language`, if it has any."""
        defaults = DEFAULT_PROMPTS.get(language, {}).items()
        prompts = {k: v for k, v in defaults if getattr(self, k) == _ENGLISH_DEFAULTS[k]}
        return self.model_copy(update=prompts | {"locale": self.get_locale(language)})

    def get_locale(self, language: str) -> str:
        """Return `locale`, or else the default of `language`."""
        return self.locale or str(DEFAULT_PROMPTS.get(language, _ENGLISH_DEFAULTS)["locale"])

    def is_customized(self, name: str) -> bool:
        """Return whether the prompt `name` differs from the default of every language."""
        return all(getattr(self, name) != defaults[name] for defaults in DEFAULT_PROMPTS.values())

    def build_agent_request_phrases(self, language: str) -> list[str]:
        """Return phrases in `language` that request an agent, for the adapted language model."""
        requests = load_language_data(language, "dialogue").get("agent_requests")
        templates = "{}", *(requests.split(", ") if requests else ())
        words = self.localize_prompts(language).person_words
        return [template.format(word) for word in words for template in templates]

    @model_validator(mode="before")
    @classmethod
    def _normalize_defaults(cls, values: Any) -> Any:
        """Replace localized default prompts in `values` with the English ones.

        Settings that a client reads and writes back then still follow the router's language.
        """
        if not isinstance(values, dict):
            return values
        return values | {
            name: _ENGLISH_DEFAULTS[name]
            for defaults in DEFAULT_PROMPTS.values()
            for name in _list_default_prompts(values, defaults)
        }

    @field_validator(*_REQUIRED_PLACEHOLDERS)
    @classmethod
    def _validate_placeholders(cls, text: str, info: ValidationInfo) -> str:
        required = _REQUIRED_PLACEHOLDERS[str(info.field_name)]
        is_disabled = info.field_name == "either" and not text
        if not is_disabled and not all(placeholder in text for placeholder in required):
            raise ValueError(f"must hold {' and '.join(required)}")
        return text


class DialogueSettings(VoiceXmlSettings, TwilioSettings, PromptSettings):
    """A router's `dialogue` setting: one flat object in the API and in storage."""
