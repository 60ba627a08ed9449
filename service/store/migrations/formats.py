"""Converts the values of formats 1 and 2 to the current format, before they are validated.

Format 1 has one language and encoder for the whole service. Format 2 has them per router, and
omits the encoder's name wherever it equals the config's `first_encoder`. The current format always
names the encoder.
"""

from collections.abc import Mapping
from typing import Any

Fields = dict[str, Any]

_FORMAT_1_CONFIRM_PROMPT = "Are you calling about {prompt}? Press 1 or say yes. Press 2 or say no."
_STORED_DIALOGUE_DEFAULTS = {"locale": "en-US", "end_ms": 800}


def upgrade_config(config: Fields, language: str, encoder: str) -> str:
    """Convert `config` in place, and return the encoder of the values that name none.

    `language` and `encoder` are those of the service that stored it.
    """
    settings = config["settings"]
    # Defaults were stored, and would now count as the operator's own choice.
    for name, default in _STORED_DIALOGUE_DEFAULTS.items():
        if settings["dialogue"].get(name) == default:
            del settings["dialogue"][name]
    if implicit_encoder := config.pop("first_encoder", ""):
        return str(implicit_encoder)
    settings.update(language=language, encoder=encoder)
    if settings["dialogue"]["confirm"] == _FORMAT_1_CONFIRM_PROMPT:
        del settings["dialogue"]["confirm"]
    return encoder


def upgrade_history_details(details: Fields) -> None:
    """Convert the edits in `details` as `upgrade_config` does, so that they can still be undone."""
    for edit in details["edits"]:
        (*section, name), *values = edit
        if section == ["settings", "dialogue"] and name in _STORED_DIALOGUE_DEFAULTS:
            edit[1:] = [None if v == _STORED_DIALOGUE_DEFAULTS[name] else v for v in values]


def upgrade_record(record: Fields, implicit_encoder: str) -> None:
    """Convert `record` in place. It may hold only the fields that a revision changed."""
    if "vector" in record and not record.get("encoder"):
        record["encoder"] = implicit_encoder


def upgrade_model_key(key: str, implicit_encoder: str) -> str:
    """Return the current key of the compacted model that was stored under `key`."""
    return f"default {implicit_encoder}" if key == "default" else key


def upgrade_compacted_models(
    models: Mapping[str, bytes], implicit_encoder: str
) -> dict[str, bytes]:
    return {upgrade_model_key(key, implicit_encoder): model for key, model in models.items()}


def upgrade_compaction_time(compacted_until: float | None, call_times: list[float]) -> float | None:
    """Return `compacted_until`, limited to the earliest of `call_times`.

    Format 1 stored the time of an expired call's last correction, which may be much later.
    """
    return compacted_until and min([compacted_until, *call_times])
