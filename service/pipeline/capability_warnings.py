"""Capability warnings: the features that are unavailable in a router's language."""

from callrouter.asr.text_normalization import has_number_words
from callrouter.learner.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.languages import LANGUAGES
from callrouter.service.pipeline.model_bundle import ModelRegistry


def get_capability_warnings(settings: RouterSettings, registry: ModelRegistry) -> list[str]:
    """Return operator-facing warnings for the language and encoder in `settings`."""
    language = settings.language
    warnings = registry.get_capability_warnings(language)
    if language != "en" and settings.encoder == DEFAULT_ENCODER:
        warnings.append(
            f"Its sentence encoder knows only English. Set `encoder` to {MULTILINGUAL_ENCODER}."
        )
    if language not in LANGUAGES:
        warnings += [
            "The default prompts and answer words are English. Write your own under `dialogue`.",
            "Long numbers are masked, but passwords and birth dates only after English cues.",
        ]
    if not has_number_words(language):
        warnings.append("Its number words are unknown, so a number said in them is not masked.")
    return warnings
