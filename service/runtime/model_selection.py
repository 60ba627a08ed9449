"""Selects a replica's recognizer and encoder from its options and the stored fingerprint."""

import sys
from pathlib import Path

from callrouter.asr import models
from callrouter.asr.recognition import RecognizerSpec
from callrouter.asr.recognizers import DEFAULT_RECOGNIZER, RECOGNIZERS
from callrouter.service.domain.errors import Conflict
from callrouter.service.domain.fingerprint import ModelFingerprint, get_language_code
from callrouter.service.domain.options import ServeOptions
from callrouter.service.pipeline.encoders import get_default_encoder_name


def select_models(
    options: ServeOptions, stored: ModelFingerprint | None
) -> tuple[RecognizerSpec, ModelFingerprint]:
    """Return the recognizer spec and fingerprint for `options`, with defaults from `stored`.

    Downloads the recognizer model if needed.
    """
    kind = options.recognizer or (stored.recognizer if stored else DEFAULT_RECOGNIZER)
    language = options.language or (stored.language if stored else "en")
    encoder = options.encoder or (
        stored.encoder if stored else get_default_encoder_name(get_language_code(language))
    )
    source = options.model or (stored.source if stored and stored.recognizer == kind else None)
    if stored and kind != stored.recognizer and not options.switch:
        raise _build_mismatch_error([f"recognizer {stored.recognizer!r}, not {kind!r}"])
    if source and Path(source).expanduser().is_dir():
        source = str(Path(source).expanduser().resolve())

    try:
        spec = models.find_model(kind, source, language, options.model_site)
    except models.ModelUnreachable:
        fallback = RECOGNIZERS[kind].fallback
        if stored or options.recognizer or options.model or not fallback:
            raise
        print(
            f"{RECOGNIZERS[kind].title}'s download site cannot be reached, so this store will use "
            f"{RECOGNIZERS[fallback].title}.",
            file=sys.stderr,
        )
        spec = models.find_model(fallback, None, language)

    fingerprint = ModelFingerprint(
        recognizer=spec.kind,
        model=models.compute_fingerprint(spec),
        model_checksum=models.compute_checksum(spec),
        source=source,
        language=language,
        encoder=encoder,
    )
    if stored and not options.switch:
        require_matching_fingerprint(stored, fingerprint)
    return spec, fingerprint


def require_matching_fingerprint(stored: ModelFingerprint, current: ModelFingerprint) -> None:
    """Raise `Conflict` if `stored` and `current` specify different models."""
    if differences := stored.list_differences(current):
        raise _build_mismatch_error(differences)


def _build_mismatch_error(differences: list[str]) -> Conflict:
    return Conflict(
        f"This store was made with {'; '.join(differences)}. Leave those options out, or stop "
        "all replicas and start one with --switch to change it."
    )
