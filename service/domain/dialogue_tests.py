"""A scripted dialogue and its expected ending, as part of a regression test."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from callrouter.service.domain import limits
from callrouter.service.domain.targets import Target

MAX_TURNS = 20

DialogueEnding = Literal["transfer", "fallback", "hang_up", "return", "question"]
"""`transfer` is to a destination. `question` means that the router still waits for an answer."""


class KeypadTurn(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    keys: str = Field(pattern="^[0-9*#]{1,32}$")
    """The key of a choice, or the digits of a collected value."""


ScriptedTurn = Annotated[str, StringConstraints(max_length=limits.MAX_TEXT_LENGTH)] | KeypadTurn
ScriptedTurns = Annotated[tuple[ScriptedTurn, ...], Field(max_length=MAX_TURNS)]


class DialogueTest(BaseModel):
    model_config = ConfigDict(frozen=True)

    turns: ScriptedTurns
    ending: DialogueEnding
    target: Target | None = None


def format_turns(turns: ScriptedTurns) -> str:
    """Return `turns` on one line, such as "my card / [1]"."""
    return " / ".join(
        f"[{turn.keys}]" if isinstance(turn, KeypadTurn) else turn or "(silence)" for turn in turns
    )
