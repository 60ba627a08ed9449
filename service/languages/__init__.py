"""Per-language data: one directory for each language code, with one TOML file for each subject."""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

LANGUAGES = ("en", "es", "fr", "de")


@cache
def load_language_data(language: str, subject: str) -> Mapping[str, Any]:
    """Return the contents of `language`/`subject`.toml. Empty if `language` has no directory."""
    if language not in LANGUAGES:
        return {}
    return tomllib.loads((files(__name__) / language / f"{subject}.toml").read_text("utf-8"))
