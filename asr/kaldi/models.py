"""Finds Vosk models."""

import hashlib
import os
import re
from pathlib import Path

from callrouter.asr.cache import MODEL_NAME_PATTERN, ModelError, get_cached_model, hash_files
from callrouter.asr.recognition import RecognizerSpec, get_language_code

VOSK_SITE = "https://alphacephei.com/vosk/models"
SMALL_MODELS = {
    "ca": "vosk-model-small-ca-0.4",
    "cs": "vosk-model-small-cs-0.4-rhasspy",
    "de": "vosk-model-small-de-0.15",
    "en": "vosk-model-small-en-us-0.15",
    "eo": "vosk-model-small-eo-0.42",
    "es": "vosk-model-small-es-0.42",
    "fa": "vosk-model-small-fa-0.42",
    "fr": "vosk-model-small-fr-0.22",
    "gu": "vosk-model-small-gu-0.42",
    "hi": "vosk-model-small-hi-0.22",
    "it": "vosk-model-small-it-0.22",
    "ja": "vosk-model-small-ja-0.22",
    "kk": "vosk-model-small-kz-0.15",
    "ko": "vosk-model-small-ko-0.22",
    "nl": "vosk-model-small-nl-0.22",
    "pl": "vosk-model-small-pl-0.22",
    "pt": "vosk-model-small-pt-0.3",
    "ru": "vosk-model-small-ru-0.22",
    "sv": "vosk-model-small-sv-rhasspy-0.15",
    "te": "vosk-model-small-te-0.42",
    "tg": "vosk-model-small-tg-0.22",
    "tr": "vosk-model-small-tr-0.3",
    "uk": "vosk-model-small-uk-v3-nano",
    "uz": "vosk-model-small-uz-0.22",
    "vi": "vosk-model-small-vn-0.4",
    "zh": "vosk-model-small-cn-0.22",
}
"""By ISO 639-1 code, from Vosk's own list. All are under the Apache 2.0 or the MIT licence."""
DEFAULT_VOSK = SMALL_MODELS["en"]

CHECKSUMS = {
    DEFAULT_VOSK: {
        "30f26242c4eb449f948e42cb302dd7a686cb29a3423a8367f99ff41780942498",  # the published zip
        "54b215bce59bf3dedab452ff41e2f38c812627251e9cfa0d63eb2e52735809bb",  # its contents
    }
}
"""A download must match by its SHA-256 or, if a mirror has repacked it, by `compute_checksum`.

Other models are pinned by their names alone.
"""

_WEIGHTS = ("am/final.mdl", "final.mdl")
"""In the usual layout, and in the flat one of older models."""


def find_vosk_model(
    name: str | None, site: str | None = None, language: str = "en"
) -> RecognizerSpec:
    """Return the spec of model `name` (a name or a directory), downloading it from `site`.

    The default is the small model for `language`.
    """
    name = name or _get_small_model_name(language)
    directory = Path(name).expanduser()
    if directory.is_dir():
        _find_model_directory([directory], name)
    elif re.fullmatch(MODEL_NAME_PATTERN, name):
        site = site or os.environ.get("CALLROUTER_MODEL_SITE") or VOSK_SITE
        url = f"{site.rstrip('/')}/{name}.zip"
        directory = get_cached_model(
            "vosk",
            name,
            lambda temporary_directory: _download_model(name, url, temporary_directory),
        )
    else:
        raise ModelError(f"{name} is neither a directory nor a model name such as {DEFAULT_VOSK}.")
    return RecognizerSpec("vosk", str(directory.absolute()), language)


def compute_fingerprint(directory: Path) -> str:
    """Return an identifier from the SHA-256 of the acoustic model in `directory`."""
    with min(directory.rglob("final.mdl")).open("rb") as file:
        return f"vosk-{hashlib.file_digest(file, 'sha256').hexdigest()[:12]}"


def compute_checksum(directory: Path) -> str:
    """Return a checksum of the acoustic model, i-vector extractor and graphs in `directory`."""
    patterns = ("final.*", "*/final.*", "*.fst", "*/*.fst")
    return hash_files(path for pattern in patterns for path in directory.glob(pattern))


def parse_model_language(directory: Path) -> str | None:
    """Return the language in the name of `directory`, or None if it is not a Vosk name."""
    languages = {_parse_language_tag(name): language for language, name in SMALL_MODELS.items()}
    return languages.get(tag) if (tag := _parse_language_tag(directory.name)) else None


def _parse_language_tag(name: str) -> str | None:
    match = re.match(r"vosk-model-(?:small-)?([a-z]{2})-", name)
    return match[1] if match else None


def _get_small_model_name(language: str) -> str:
    if name := SMALL_MODELS.get(get_language_code(language)):
        return name
    raise ModelError(
        f"Vosk has no small model for the language {language!r}. Name a model, use Whisper, or "
        f"choose one of {' '.join(SMALL_MODELS)}."
    )


def _download_model(name: str, url: str, temporary_directory: Path) -> Path:
    from callrouter.asr.download import download_and_extract  # a cached start needs no HTTP client

    unpacked, archive_checksum = download_and_extract(url, temporary_directory)
    directory = _find_model_directory([unpacked, *sorted(unpacked.glob("*"))], url)
    if name in CHECKSUMS and not CHECKSUMS[name] & {archive_checksum, compute_checksum(directory)}:
        raise ModelError(
            f"{url} is not the published {name}: its checksum is {archive_checksum}. To use it "
            "anyway, unpack it and pass the directory as --model."
        )
    return directory


def _find_model_directory(directories: list[Path], source: str) -> Path:
    for directory in directories:
        if any((directory / weights).is_file() for weights in _WEIGHTS):
            return directory
    raise ModelError(f"{source} is not a Vosk model: it has no {' or '.join(_WEIGHTS)}.")
