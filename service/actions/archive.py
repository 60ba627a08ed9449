"""Router export and import. An archive is a signature line followed by one MessagePack map."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager

import msgpack
from pydantic import BaseModel, TypeAdapter, ValidationError

from callrouter.confidence.semantics import SemanticModel
from callrouter.learner.encoder import Encoder
from callrouter.learner.model import RoutingModel
from callrouter.service.actions.editing import reserve_router_name
from callrouter.service.actions.model_settings import (
    resolve_archive_encoder,
)
from callrouter.service.domain.config import Config
from callrouter.service.domain.directory import unpack_directory
from callrouter.service.domain.errors import Conflict, InvalidInput, Unavailable
from callrouter.service.domain.records import Record
from callrouter.service.domain.references import authorize_links
from callrouter.service.domain.sessions import Session
from callrouter.service.domain.stored_names import map_stored_names
from callrouter.service.maintenance.checkpoints import (
    is_rebuild_due,
    replay_or_rebuild,
    write_checkpoint,
)
from callrouter.service.maintenance.journal import JournalFollower
from callrouter.service.pipeline.encoders import reencode_stale_records
from callrouter.service.pipeline.model import RouterModel
from callrouter.service.pipeline.model_bundle import ModelRegistry
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.replica.registry import RouterRegistry
from callrouter.service.store.keys import FORMAT_VERSION
from callrouter.service.store.meta import Artifact, RouterMeta
from callrouter.service.store.migrations.archives import upgrade_archive
from callrouter.service.store.router import RECORD_PAGE_SIZE
from callrouter.service.store.transaction import Transaction

SIGNATURE = b"callrouter archive "
MAX_EXPORT_ATTEMPTS = 3


class Archive(BaseModel):
    model_config = map_stored_names(compacted_models="base", artifacts="language")

    encoder: str
    config: Config
    meta: RouterMeta
    records: list[Record]
    """The trials in training order, then the unanswered calls."""
    model: bytes
    compacted_models: dict[str, bytes]
    artifacts: dict[Artifact, bytes]
    daily: dict[str, int]
    sessions: list[Session] = []

    def to_bytes(self) -> bytes:
        return SIGNATURE + b"%d\n" % FORMAT_VERSION + bytes(msgpack.packb(self.model_dump()))


async def export_router(replica: RouterInstance) -> bytes:
    """Return the archive of `replica`, with a model that is consistent with its records."""
    store = replica.store
    for _ in range(MAX_EXPORT_ATTEMPTS):
        if is_rebuild_due((await store.read_snapshot()).meta):
            await write_checkpoint(store)
        follower, snapshot = await replay_or_rebuild(store, None)
        records = await store.get_records(
            await store.list_ids("trials", until=follower.sequence_number)
        )
        calls = await store.get_records(await store.list_ids("calls"))
        tables = {
            "compacted_models": await store.scan_hash("base"),
            "artifacts": await store.scan_hash("language"),
            "daily": await store.scan_hash("daily"),
        }
        meta = (await store.read_snapshot()).meta
        # After a concurrent rebuild or compaction the model no longer matches the records.
        if (meta.requested_generation, meta.compaction_version) == (
            follower.generation,
            snapshot.meta.compaction_version,
        ):
            break
    else:
        raise Unavailable("The router kept being rebuilt during the export. Try again.")
    fields = {
        "encoder": follower.encoder,
        "config": snapshot.config,
        "meta": snapshot.meta,
        **tables,
    }
    fields["records"] = records + [call for call in calls if not call.is_trial]
    session_ids = await store.list_ids("session_times")
    fields["sessions"] = [session async for session in store.iter_sessions(session_ids)]
    fields["model"] = await asyncio.to_thread(follower.model.to_bytes)
    return await asyncio.to_thread(Archive.model_validate(fields).to_bytes)


async def load_archive(
    registry: ModelRegistry, data: bytes, forget_expired: bool
) -> tuple[Archive, RoutingModel | None]:
    """Parse and validate the archive in `data`, and adapt it to an encoder in `registry`.

    Return the archive and its model, or None if the model must be rebuilt. `forget_expired` allows
    an encoder that cannot use the compacted model.
    """
    archive = await asyncio.to_thread(_parse_archive, data, registry.language)
    archive.config = await resolve_archive_encoder(
        registry, archive.config, archive.compacted_models.keys(), forget_expired
    )
    encoder = await registry.load_encoder(archive.config.settings.encoder)
    return archive, await asyncio.to_thread(_adapt_to_encoder, archive, encoder)


async def import_router(
    routers: RouterRegistry, name: str, data: bytes, forget_expired: bool = False
) -> RouterInstance:
    """Create router `name` from the archive in `data`, and return it.

    Records are written in batches; the router becomes visible only with the last transaction.
    """
    archive, model = await load_archive(routers.model_registry, data, forget_expired)
    authorize_links(name, Config(), archive.config)  # before any record is written
    store = await reserve_router_name(routers, name)
    claim_transaction = Transaction(uid="")
    claim_transaction.delete_all_keys()
    claim_transaction.set_meta(importing=claim_transaction.transaction_id)
    if not await store.commit(claim_transaction):
        raise Conflict(
            f"Router {name!r} exists. Import under another name, or restore over it with `replace`."
        )

    async def commit(transaction: Transaction) -> None:
        transaction.expect_meta(importing=claim_transaction.transaction_id)
        if not await store.commit(transaction):
            raise Conflict(f"Router {name!r} was made by another request during the import.")

    for start in range(0, len(archive.records), RECORD_PAGE_SIZE):
        transaction = Transaction(uid="")
        await asyncio.to_thread(
            list, map(transaction.add_record, archive.records[start : start + RECORD_PAGE_SIZE])
        )
        await commit(transaction)
    for start in range(0, len(archive.sessions), RECORD_PAGE_SIZE):
        transaction = Transaction(uid="")
        for session in archive.sessions[start : start + RECORD_PAGE_SIZE]:
            transaction.save_session(session)
        await commit(transaction)
    publish_transaction = await asyncio.to_thread(_build_publish_transaction, archive, model)
    await store.history.record_transaction(publish_transaction, archive.config)
    await commit(publish_transaction)
    replica = await routers.get_instance(name)
    await replica.wait_for_rebuild()
    return replica


def _build_publish_transaction(archive: Archive, model: RoutingModel | None) -> Transaction:
    transaction = Transaction(uid="")
    transaction.initialize_meta(
        archive.meta.model_copy(
            update={
                "uid": transaction.transaction_id,
                "requested_generation": 0,
                "history_trimmed_at": None,
                "history_bytes": 0,
            }
        )
    )
    algorithm = archive.config.settings.algorithm
    sequence_number = sum(record.is_trial for record in archive.records) + 1
    transaction.kind = "creation"
    transaction.set_config(archive.config)
    encoder = archive.config.settings.encoder
    follower = JournalFollower(
        RouterModel(model or RoutingModel(algorithm)),
        0,
        sequence_number,
        transaction.transaction_id,
        encoder,
    )
    transaction.save_checkpoint(follower.to_checkpoint())
    transaction.trim_journal(sequence_number)
    for key, data in archive.compacted_models.items():
        transaction.save_compacted_model(key, data)
    for artifact, data in archive.artifacts.items():
        transaction.save_artifact(artifact, data)
    for day, count in archive.daily.items():
        transaction.increment_daily_counter(day, count)
    if model is None:
        transaction.request_rebuild()
    return transaction


def _parse_archive(data: bytes, default_language: str) -> Archive:
    line, _, body = data.partition(b"\n")
    if not line.startswith(SIGNATURE):
        raise InvalidInput("This is not a router archive, as `callrouter export` writes.")
    version = line.removeprefix(SIGNATURE)
    if version not in [b"%d" % known for known in range(1, FORMAT_VERSION + 1)]:
        raise InvalidInput(
            f"This archive is newer than version {FORMAT_VERSION}. Upgrade callrouter to import it."
        )
    with _translate_corruption_errors():
        fields = msgpack.unpackb(body)
        if int(version) < FORMAT_VERSION:
            upgrade_archive(fields, default_language)
        return Archive.model_validate(fields)


def _adapt_to_encoder(archive: Archive, encoder: Encoder) -> RoutingModel | None:
    """Re-encode `archive` for `encoder`. Return its model, or None if it must be rebuilt."""
    is_same_encoder = archive.encoder == encoder.name
    with _translate_corruption_errors():
        archive.records = reencode_stale_records(encoder.name, archive.records)
        _validate_archive(archive, encoder)
        model = RoutingModel.from_bytes(archive.model)
    return model if is_same_encoder and not model.migrated else None


@contextmanager
def _translate_corruption_errors() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"]))
        raise InvalidInput(f"The archive is damaged: {location}: {first_error['msg']}.") from None
    except ValueError as error:
        raise InvalidInput(f"The archive is damaged or cut short: {error}") from None


def _validate_archive(archive: Archive, encoder: Encoder) -> None:
    """Raise `ValueError` for inconsistencies in `archive` that would fail a background job."""
    vector_size_bytes = 2 * len(encoder.encode(["hello"]))
    config, records = archive.config, archive.records
    if len({record.id for record in records}) < len(records):
        raise ValueError("two records have the same id")
    if len({session.id for session in archive.sessions if session.turns}) < len(archive.sessions):
        raise ValueError("a session has no turns, or the id of another")
    if any(len(record.vector) != vector_size_bytes for record in records):
        raise ValueError("a record's vector has the wrong size")
    if any(
        merge_target and merge_target not in config.destinations
        for merge_target in config.id_redirects.values()
    ):
        raise ValueError("a destination was merged into one that is missing")
    if {*config.destinations, *config.id_redirects} != {
        f"d{n + 1}" for n in range(config.allocated_id_count)
    }:
        raise ValueError("its destinations' ids are not in sequence")
    unpack_directory(config.directory)
    for data in archive.compacted_models.values():
        RoutingModel.from_bytes(data)
    if "semantics" in archive.artifacts:
        SemanticModel.from_bytes(archive.artifacts["semantics"])
    TypeAdapter(list[list[str]]).validate_python(
        json.loads(archive.artifacts.get("vocabulary", "[]"))
    )
