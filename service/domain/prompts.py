"""Default dialogue prompts for each language."""

from callrouter.service.languages import LANGUAGES, load_language_data

DEFAULT_PROMPTS = {language: load_language_data(language, "prompts") for language in LANGUAGES}
"""Language code -> `DialogueSettings` field name -> default value."""
