"""A regression test as an operator writes it, with a destination name in place of an id."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from callrouter.service.domain import limits
from callrouter.service.domain.config import Config, RegressionTest
from callrouter.service.domain.dialogue_tests import DialogueEnding, ScriptedTurns
from callrouter.service.domain.names import Name
from callrouter.service.domain.targets import Target


class CheckDefinition(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    text: str | None = Field(
        default=None, max_length=limits.MAX_TEXT_LENGTH, examples=["my card was stolen"]
    )
    """One request, which must have `destination` as its first option."""
    turns: ScriptedTurns = Field(default=(), examples=[[]])
    """In place of `text`: a caller's turns in a whole dialogue. An empty one is silence."""
    ending: DialogueEnding | None = Field(default=None, examples=[None])
    """How the dialogue must stand after `turns`. By default, a transfer."""
    destination: Name | None = Field(default=None, examples=["lost_card"])
    """With `text`, null means that the request must be rejected. With `turns`, it is optional."""
    target: Target | None = Field(default=None, examples=[None])
    """With `turns`: the number that must be dialled, which may be a linked router's."""

    @model_validator(mode="after")
    def _validate_input(self) -> Self:
        if self.count_inputs() != 1:
            raise ValueError("give one of `text`, `turns` and, over HTTP, `call_id`")
        if self.text is not None and "destination" not in self.model_fields_set:
            raise ValueError("give `destination`, or null if the request must be rejected")
        if not self.turns and (self.ending or self.target):
            raise ValueError("`ending` and `target` go with `turns`")
        return self

    def count_inputs(self) -> int:
        return (self.text is not None) + bool(self.turns)

    @classmethod
    def from_test(cls, test: RegressionTest, config: Config) -> Self | None:
        """Return the definition of `test`, or None if its destination was deleted."""
        destination = config.get_destination_name(test.destination)
        if test.destination and not destination:
            return None
        if not test.dialogue:
            return cls.model_construct(text=test.text, destination=destination)
        fields = dict(test.dialogue, destination=destination)
        return cls.model_validate({name: value for name, value in fields.items() if value})
