"""Model lookup: a local directory, else the cache, else a download."""

from dataclasses import dataclass
from pathlib import Path

from callrouter.asr.cache import ModelError as ModelError
from callrouter.asr.cache import ModelUnreachable as ModelUnreachable
from callrouter.asr.cache import get_cache_directory as get_cache_directory
from callrouter.asr.kaldi.models import DEFAULT_VOSK as DEFAULT_VOSK
from callrouter.asr.kaldi.models import VOSK_SITE as VOSK_SITE
from callrouter.asr.kaldi.models import find_vosk_model as find_vosk_model
from callrouter.asr.recognition import RecognizerSpec
from callrouter.asr.recognizers import RECOGNIZERS, import_object
from callrouter.asr.whisper.models import find_whisper_model as find_whisper_model


@dataclass(frozen=True)
class CachedModel:
    kind: str
    name: str
    directory: Path
    size_bytes: int


def find_model(
    kind: str, name: str | None = None, language: str = "en", site: str | None = None
) -> RecognizerSpec:
    """Return the spec of model `name` (a name or a directory) for recognizer `kind`.

    Without `name`, the default model for `language` is used. A missing model is downloaded, from
    `site` if the recognizer supports mirrors.
    """
    if kind not in RECOGNIZERS:
        raise ModelError(f"There is no recognizer {kind!r}. Choose {' or '.join(RECOGNIZERS)}.")
    spec: RecognizerSpec = import_object(RECOGNIZERS[kind].find)(
        name=name, language=language, site=site
    )
    return spec


def find_model_for_language(
    service_spec: RecognizerSpec, language: str, site: str | None
) -> RecognizerSpec:
    """Return a spec for `language` of the same kind as `service_spec`, else of its fallback."""
    registration = RECOGNIZERS[service_spec.kind]
    name = service_spec.directory if registration.is_multilingual else None
    try:
        return find_model(service_spec.kind, name, language, site)
    except ModelError:
        if not registration.fallback:
            raise
        return find_model(registration.fallback, None, language)


def find_second_pass_model(primary_kind: str, language: str) -> RecognizerSpec | None:
    """Return the spec of the second pass after recognizer `primary_kind`, if it has one."""
    kind = RECOGNIZERS[primary_kind].second_pass
    return find_model(kind, None, language) if kind else None


def compute_fingerprint(spec: RecognizerSpec) -> str:
    """Return a path-independent identifier of the model in `spec`.

    It is stored, so it must stay stable.
    """
    return str(import_object(RECOGNIZERS[spec.kind].fingerprint)(Path(spec.directory)))


def compute_checksum(spec: RecognizerSpec) -> str | None:
    """Return a checksum of the weights of the model in `spec`, or None if it is unknown."""
    checksum: str | None = import_object(RECOGNIZERS[spec.kind].checksum)(Path(spec.directory))
    return checksum


def list_cached_models() -> list[CachedModel]:
    """Return the models in the cache directory, with their sizes."""
    return [
        CachedModel(
            kind,
            directory.name.replace("+", "/"),
            directory,
            sum(file.stat().st_size for file in directory.rglob("*") if file.is_file()),
        )
        for kind, registration in RECOGNIZERS.items()
        for directory in sorted(
            (get_cache_directory() / registration.cache_subdirectory).glob("[!.]*")
        )
    ]
