"""Whisper's tokenizer, with case and punctuation normalization of token ids."""

import re
import string
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

PUNCTUATION_ID = -1
"""The normalized id of every punctuation token."""

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_SPACE = "Ġ"
_PUNCTUATION = re.compile(f'{_SPACE}?[-.,?!;:"]*')


class WhisperTokenizer:
    def __init__(self, directory: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json")).compile()
        self._ids: dict[str, int] = self._tokenizer.get_vocab()
        self.end = self._ids["<|endoftext|>"]
        """Text tokens come before this one, and control tokens after."""
        self.no_speech = self._ids["<|notimestamps|>"] - 1  # its name differs between models
        spellings = sorted(self._ids, key=self._ids.__getitem__)[: self.end + 1]
        self.starts_word = [spelling.startswith(_SPACE) for spelling in spellings]
        self.normalized_ids = np.array([self._normalize_token(spelling) for spelling in spellings])
        """For each token, its lower-case token's id if one exists, or `PUNCTUATION_ID`."""

    def build_prompt(self, language: str | None) -> list[int]:
        """Return the transcription prompt tokens. `language` is None for English-only models."""
        task = [language, "transcribe"] if language else []
        return [self._ids[f"<|{name}|>"] for name in ("startoftranscript", *task, "notimestamps")]

    def encode(self, words: Sequence[str]) -> list[int]:
        return list(self._tokenizer.encode(" " + " ".join(words), add_special_tokens=False).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    def _normalize_token(self, spelling: str) -> int:
        if _PUNCTUATION.fullmatch(spelling):
            return PUNCTUATION_ID
        return self._ids.get(spelling.translate(_ASCII_LOWER), self._ids[spelling])


@cache
def load_tokenizer(directory: Path) -> WhisperTokenizer:
    """Return the tokenizer in `directory`. Loading it takes longer than building a bias model."""
    return WhisperTokenizer(directory)
