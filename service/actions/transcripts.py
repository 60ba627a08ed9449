"""Corrects an example's transcript, before or after it is stored."""

from collections.abc import Sequence
from dataclasses import replace

from callrouter.learner.trial import Utterance
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.errors import NotFound
from callrouter.service.domain.records import Record, to_record_fields
from callrouter.service.pipeline.examples import Example, PreparedExample, prepare_examples
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.redaction import MASK, find_allowlisted_numbers
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.router import Snapshot
from callrouter.service.store.transaction import Transaction


async def replace_transcript(
    pipeline: Pipeline, audio_example: PreparedExample, text: str
) -> PreparedExample:
    """Return `audio_example` with `text` as its transcript."""
    utterance = await _build_utterance(
        pipeline, audio_example.destination, text, audio_example.utterance.phones
    )
    return replace(audio_example, utterance=utterance, is_corrected=True)


async def correct_example(replica: RouterInstance, id: str, text: str) -> Record:
    """Replace the transcript of stored example `id` with `text`, and return its record."""

    async def plan(snapshot: Snapshot) -> tuple[Transaction | None, Record]:
        config, old = snapshot.config, await replica.store.get_record(id)
        if not (old and old.is_example and (chosen := config.resolve_id(old.chosen))):
            raise NotFound(f"There is no example {id!r}.")
        is_spoken = old.is_recognized or old.corrected
        phones = old.phones if is_spoken else ()
        utterance = await _build_utterance(
            replica.pipeline, config.destinations[chosen], text, phones
        )
        if utterance.words == old.words:
            return None, old
        allowlisted_numbers = tuple(
            sorted(find_allowlisted_numbers(utterance.words, config.settings.language))
        )
        fields = to_record_fields(utterance)
        new = old.copy_with(**fields, corrected=is_spoken, tree=None, numbers=allowlisted_numbers)
        transaction = snapshot.begin_transaction()
        transaction.kind = "correction"
        transaction.replace_record(old, new)
        return transaction, new

    record = await replica.store.run_transaction(plan)
    await replica.wait_for_rebuild()
    return record


async def _build_utterance(
    pipeline: Pipeline, destination: Destination, text: str, phones: Sequence[str]
) -> Utterance:
    """Return the utterance for `text`, with `phones` unless they could reveal redacted PII."""
    [text_example] = await prepare_examples(pipeline, [Example(destination, text)])
    keeps_phones = phones and MASK not in text_example.utterance.words
    return (
        replace(text_example.utterance, phones=tuple(phones))
        if keeps_phones
        else text_example.utterance
    )
