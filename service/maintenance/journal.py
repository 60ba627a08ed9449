"""Journal replay: keeps a model in sync with a router's event log."""

import asyncio
from dataclasses import dataclass
from typing import Self, cast

from callrouter.learner.model import Algorithm, CheckpointError
from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import ServiceError
from callrouter.service.domain.records import Record
from callrouter.service.pipeline.encoders import reencode_stale_records
from callrouter.service.pipeline.model import RouterModel
from callrouter.service.store.meta import Checkpoint
from callrouter.service.store.router import RouterStore, Snapshot

REPLAY_BATCH_SIZE = 50  # a waiting call can be ranked between batches


class UnusableCheckpoint(ServiceError):
    """The checkpoint must be rebuilt from the router's records."""


@dataclass
class JournalFollower:
    """A model and the position of the last journal entry applied to it."""

    model: RouterModel
    generation: int
    sequence_number: int
    transaction_id: str
    encoder: str
    """The model's encoder. It differs from the config's while a rebuild for a switch is pending."""

    @classmethod
    async def from_checkpoint(cls, store: RouterStore) -> Self:
        try:
            if (saved := await store.get_checkpoint()) is None:
                await store.read_snapshot()  # raises if the router itself is gone
                raise CheckpointError("a part is missing")
            algorithm = cast(Algorithm, saved.algorithm)
            model = await asyncio.to_thread(RouterModel.from_bytes, saved.model, algorithm)
            if model.migrated:
                raise CheckpointError("an older release saved it")
        except ValueError as error:
            raise UnusableCheckpoint(f"The checkpoint cannot be used: {error}.") from None
        return cls(
            model, saved.generation, saved.sequence_number, saved.transaction_id, saved.encoder
        )

    def to_checkpoint(self) -> Checkpoint:
        position = self.generation, self.sequence_number, self.transaction_id
        return Checkpoint(self.model.to_bytes(), self.model.algorithm, *position, self.encoder)


async def train_model(
    model: RouterModel, encoder: str, records: list[Record], config: Config
) -> None:
    """Train `model` on `records` in a worker thread, re-encoding them with `encoder` if needed."""
    await asyncio.to_thread(
        lambda: model.learn_records(reencode_stale_records(encoder, records), config)
    )


async def replay_journal(
    store: RouterStore, follower: JournalFollower | None
) -> tuple[JournalFollower, Snapshot]:
    """Advance `follower` to the journal head, and return it with the latest snapshot.

    Restarts from the checkpoint if `follower` is None or stale.
    """
    loaded_position = None
    while True:
        if follower is None:
            follower = await JournalFollower.from_checkpoint(store)
            if loaded_position == (
                loaded_position := (
                    follower.sequence_number,
                    follower.transaction_id,
                    follower.generation,
                )
            ):
                raise UnusableCheckpoint("The journal does not continue the checkpoint.")
        snapshot = await store.read_snapshot(follower.sequence_number, REPLAY_BATCH_SIZE + 1)
        # Redis does not notify a reader when a stream is trimmed, rolled back by a failover or
        # recreated. In each case the last applied entry is missing.
        first_position = [
            (entry.sequence_number, entry.transaction_id) for entry in snapshot.entries[:1]
        ]
        if (
            first_position != [(follower.sequence_number, follower.transaction_id)]
            or follower.generation != snapshot.meta.checkpoint_generation
        ):
            follower = None
            continue
        if records := [entry.record for entry in snapshot.entries if entry.record]:
            await train_model(follower.model, follower.encoder, records, snapshot.config)
        follower.sequence_number, follower.transaction_id = (
            snapshot.entries[-1].sequence_number,
            snapshot.entries[-1].transaction_id,
        )
        if follower.sequence_number == snapshot.meta.head:
            return follower, snapshot
