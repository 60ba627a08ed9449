"""The registry of recognizer implementations."""

import pkgutil
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Registration:
    """A recognizer's properties and entry points.

    Entry points are import paths, so that a process loads only what it uses.
    """

    title: str
    """Its name in messages."""
    recognizer: str
    """A class that implements `Recognizer`."""
    find: str
    """A function from a model's `name`, `language` and `site` to a `RecognizerSpec`."""
    fingerprint: str
    """A function from a model directory to a path-independent identifier."""
    checksum: str
    """A function from a model directory to a checksum of its weights, or None if unknown."""
    cache_subdirectory: str
    """Its directory in the cache. Increment the version when the contents' format changes."""
    fallback: str | None = None
    """The recognizer whose default model is used when this one has none for a language."""
    second_pass: str | None = None
    """The recognizer that transcribes this one's uncertain calls again."""
    is_multilingual: bool = False
    """Whether the service's model may also serve routers in other languages."""


DEFAULT_RECOGNIZER = "vosk"
RECOGNIZERS = {
    "vosk": Registration(
        title="Vosk",
        recognizer="kaldi.recognizer:VoskRecognizer",
        find="kaldi.models:find_vosk_model",
        fingerprint="kaldi.models:compute_fingerprint",
        checksum="kaldi.models:compute_checksum",
        cache_subdirectory="vosk-v1",
        fallback="whisper",
        second_pass="whisper",
    ),
    "whisper": Registration(
        title="Whisper",
        recognizer="whisper.recognizer:WhisperRecognizer",
        find="whisper.models:find_whisper_model",
        fingerprint="whisper.models:compute_fingerprint",
        checksum="whisper.models:read_checksum",
        cache_subdirectory="whisper-v2",
        fallback="whisper",  # the service's model may be English-only
        is_multilingual=True,
    ),
}


def import_object(name: str) -> Any:
    """Import and return the object `name`, given as "module:attribute" relative to this package."""
    return pkgutil.resolve_name(f"{__package__}.{name}")
