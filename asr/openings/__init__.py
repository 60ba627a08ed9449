"""Call openings: the greetings, introductions and carrier phrases that precede a request.

Operators' examples leave them out, so recognizers add them to their language models. Each language
has a TOML file here, and a file of common requests, whose wording a few examples cannot cover.
Names and their frequencies come from Faker (MIT licence), which took the American ones from the
Social Security Administration and the Census Bureau.
"""

import importlib
import random
import tomllib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

NAME_CLASSES = {"<first_name>": "first_names", "<last_name>": "last_names"}
"""The word classes in openings, with the attribute of Faker's provider that lists the members."""


def generate_openings(language: str, count: int) -> list[list[str]]:
    """Return `count` openings, sampled with a fixed seed; none if `language` has no file."""
    if not (settings := read_opening_settings(language)):
        return []
    choose = random.Random(0).choice
    return [
        [word for part in settings["parts"] for word in choose(part["phrases"]).split()]
        for _ in range(count)
    ]


def load_names(language: str) -> dict[str, Mapping[str, float]]:
    """Return the relative frequency of each lower-case name, by word class."""
    if not (settings := read_opening_settings(language)):
        return {}
    provider = importlib.import_module(f"faker.providers.person.{settings['name_locale']}").Provider
    return {
        word_class: {
            name.lower(): frequency
            for name, frequency in Counter(getattr(provider, attribute)).items()
        }
        for word_class, attribute in NAME_CLASSES.items()
    }


def read_common_requests(language: str) -> list[list[str]]:
    """Return the words of each common request of `language`; none if it has no file."""
    path = Path(__file__).with_name(f"{language}_requests.txt")
    lines = path.read_text("utf-8").splitlines() if path.is_file() else []
    return [line.split() for line in lines if line and not line.startswith("#")]


def read_opening_settings(language: str) -> dict[str, Any]:
    """Return the parsed TOML file of `language`, or {} if it has none."""
    path = Path(__file__).with_name(f"{language}.toml")
    return tomllib.loads(path.read_text("utf-8")) if path.is_file() else {}
