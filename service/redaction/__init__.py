"""PII redaction: long numbers, passwords, birth dates, e-mail addresses and callers' names."""

from callrouter.service.redaction.allowlist import Allowlist
from callrouter.service.redaction.biasing import build_trigger_sentences
from callrouter.service.redaction.cues import contains_cue
from callrouter.service.redaction.redactor import Introduction, RedactionContext
from callrouter.service.redaction.spans import find_allowlisted_numbers
from callrouter.service.redaction.token_sequence import MASK

__all__ = [
    "MASK",
    "Allowlist",
    "Introduction",
    "RedactionContext",
    "build_trigger_sentences",
    "contains_cue",
    "find_allowlisted_numbers",
]
