"""Operators' regression tests ("checks" in the API): requests with an expected destination."""

import asyncio

from callrouter.service.actions.choices import find_call
from callrouter.service.actions.editing import update_config
from callrouter.service.domain import limits
from callrouter.service.domain.check_definitions import CheckDefinition
from callrouter.service.domain.config import Config, RegressionTest
from callrouter.service.domain.dialogue_tests import DialogueTest, format_turns
from callrouter.service.domain.errors import InvalidInput, NotFound, TooLarge
from callrouter.service.pipeline.examples import compute_example_id
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.redaction import RedactionContext
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.transaction import Transaction


async def get_call_text_and_destination(
    replica: RouterInstance, call_id: str
) -> tuple[str, str | None]:
    """Return the transcript of call `call_id` and its destination name.

    The destination is the recorded one or, for an unanswered call, the first option.
    """
    call = await find_call(replica.store, call_id)
    is_offer = call.action in ("offer", "route") and not call.caller_answered
    id = call.chosen or (call.offered[0] if is_offer else None)
    return " ".join(call.words), (await replica.store.get_config()).get_destination_name(id)


def build_regression_test(
    pipeline: Pipeline, config: Config, definition: CheckDefinition
) -> tuple[str, RegressionTest]:
    """Return the id and the stored form of `definition`, redacted by `pipeline`.

    The id depends only on the caller's input. Raise `NotFound` if `config` lacks the destination.
    """

    def redact_text(text: str) -> tuple[str, ...]:
        preprocessor = pipeline.models.preprocessor
        return preprocessor.redactor.redact_text(text, RedactionContext(pipeline.allowlist)).words

    name = definition.destination
    destination_id = config.get_destination_id(name) if name else None
    if not definition.turns:
        if not (words := redact_text(definition.text or "")):
            raise InvalidInput("A check needs words.")
        test = RegressionTest(text=" ".join(words), destination=destination_id)
        return compute_example_id("check", words)[:16], test
    turns = tuple(
        " ".join(redact_text(turn)) if isinstance(turn, str) else turn for turn in definition.turns
    )
    dialogue = DialogueTest(
        turns=turns, ending=definition.ending or "transfer", target=definition.target
    )
    test = RegressionTest(text=format_turns(turns), destination=destination_id, dialogue=dialogue)
    return compute_example_id("dialogue", test.text)[:16], test


async def add_regression_test(
    replica: RouterInstance, definition: CheckDefinition, call_id: str | None = None
) -> str:
    """Store the test `definition`, and return its id.

    It replaces any test with the same words. `call_id` is the call that its text came from.
    """

    async def edit(config: Config, transaction: Transaction) -> str:
        id, test = await asyncio.to_thread(
            build_regression_test, replica.pipeline, config, definition
        )
        if id not in config.regression_tests and len(config.regression_tests) >= limits.MAX_CHECKS:
            raise TooLarge(f"A router holds at most {limits.MAX_CHECKS} checks.")
        config.regression_tests[id] = test.model_copy(update={"call_id": call_id})
        return id

    return await update_config(replica, edit)


async def remove_regression_test(replica: RouterInstance, id: str) -> None:
    """Delete regression test `id`. Raise `NotFound` if it does not exist."""

    async def edit(config: Config, transaction: Transaction) -> None:
        if not config.regression_tests.pop(id, None):
            raise NotFound(f"There is no check {id!r}.")

    await update_config(replica, edit)
