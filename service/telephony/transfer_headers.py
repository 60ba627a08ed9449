"""Encodes the agent context as SIP headers, channel variables and whisper prompts."""

import re
import unicodedata
from collections.abc import Mapping
from urllib.parse import quote

from callrouter.service.dialogue.prompts import spell_digits
from callrouter.service.dialogue_manager.agent_context import AgentContext

# Percent-encoded sizes, which keep a step within Asterisk's limit for a variable.
MAX_DESTINATION_BYTES, MAX_CONCEPTS_BYTES, MAX_TRANSCRIPT_BYTES = 200, 200, 450
MAX_FIELDS_BYTES, MAX_ATTRIBUTES_BYTES = 400, 400
PAIR_SEPARATOR = " / "

SIP_HEADERS = {
    "call_id": "X-Callrouter-Call-Id",
    "fields": "X-Callrouter-Fields",
    "destination": "X-Callrouter-Destination",
    "attributes": "X-Callrouter-Attributes",
    "concepts": "X-Callrouter-Concepts",
    "transcript": "X-Callrouter-Transcript",
}


def build_transfer_headers(agent_context: AgentContext) -> dict[str, str]:
    """Return truncated `agent_context` values under the keys of `SIP_HEADERS`, by priority."""
    concepts = PAIR_SEPARATOR.join(
        f"{sanitize_text(concept.label)}={sanitize_text(concept.text)}"
        for concept in agent_context.concepts
    )
    return {
        "call_id": agent_context.call_id or "",
        "fields": format_pairs(agent_context.fields, MAX_FIELDS_BYTES),
        "destination": truncate_text(agent_context.destination or "", MAX_DESTINATION_BYTES),
        "attributes": format_pairs(agent_context.attributes, MAX_ATTRIBUTES_BYTES),
        "concepts": truncate_text(concepts, MAX_CONCEPTS_BYTES),
        "transcript": truncate_text(sanitize_text(agent_context.transcript), MAX_TRANSCRIPT_BYTES),
    }


def build_field_variables(agent_context: AgentContext) -> dict[str, str]:
    """Return each collected number as `field_NAME`, for flows that cannot split a string."""
    return {
        f"field_{re.sub(r'[^A-Za-z0-9]', '_', name)}": digits
        for name, digits in agent_context.fields.items()
    }


def format_pairs(values: Mapping[str, str], max_bytes: int) -> str:
    """Return `values` as sanitized `name=value` pairs, as many as fit in `max_bytes` encoded."""
    pairs = (
        f"{sanitize_text(name)}={sanitize_text(value, '+-@:')}" for name, value in values.items()
    )
    return _truncate_pairs(PAIR_SEPARATOR.join(pairs), max_bytes)


def _truncate_pairs(text: str, max_bytes: int) -> str:
    """Return the pairs of `text` that fit whole in `max_bytes`: part of a number is a wrong one."""
    kept: list[str] = []
    for pair in text.split(PAIR_SEPARATOR):
        if len(quote(PAIR_SEPARATOR.join([*kept, pair]), safe="")) <= max_bytes:
            kept.append(pair)
    return PAIR_SEPARATOR.join(kept)


def sanitize_text(text: str, extra_characters: str = "") -> str:
    """Return `text` without dialplan, shell, header or spreadsheet metacharacters."""
    kept = (
        char if char in f"#_.{extra_characters}" or unicodedata.category(char)[0] in "LMN" else " "
        for char in re.sub("['\u2019]", "", text)
    )
    return " ".join("".join(kept).split())


def truncate_text(text: str, max_bytes: int) -> str:
    """Return the longest prefix of `text` whose percent-encoding fits in `max_bytes`."""
    for index, char in enumerate(text):
        max_bytes -= len(quote(char, safe=""))
        if max_bytes < 0:
            return text[:index].rstrip()
    return text


def encode_query(fields: Mapping[str, str], max_bytes: int) -> str:
    """Return `fields` as `k=v&k=v` within `max_bytes`. Earlier fields take precedence."""
    query = ""
    for name, value in fields.items():
        prefix = f"{query}&{name}=".lstrip("&")
        truncate = (
            _truncate_pairs if name.lower().endswith(("fields", "attributes")) else truncate_text
        )
        if value := truncate(value, max_bytes - len(prefix)):
            query = prefix + quote(value, safe="")
    return query


def render_whisper(template: str, agent_context: AgentContext) -> str:
    """Return `template` filled from `agent_context`.

    Substitution takes one pass, so that braces in a value stay literal.
    """
    values = {
        "{prompt}": agent_context.prompt or "",
        "{transcript}": build_transfer_headers(agent_context)["transcript"],
        "{fields}": ". ".join(
            f"{name.replace('_', ' ')} {spell_digits(digits)}"
            for name, digits in agent_context.fields.items()
        ),
    }
    return re.sub(r"\{(prompt|transcript|fields)\}", lambda match: values[match[0]], template)
