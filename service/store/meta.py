"""A router's version counters and model checkpoint."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from callrouter.service.domain.stored_names import map_stored_names
from callrouter.service.store.keys import FORMAT_VERSION

Artifact = Literal["vocabulary", "semantics"]
"""A model that adaptation builds from a router's text."""
ARTIFACTS: tuple[Artifact, ...] = ("vocabulary", "semantics")
LINK_FIELD_PREFIX = "link:"


class RouterMeta(BaseModel):
    model_config = map_stored_names(
        format_version="format",
        config_version="version",
        trial_count="trials",
        confirmed_count="confirmed",
        requested_generation="generation",
        checkpoint_generation="built",
        checkpoint_sequence="saved",
        compaction_version="folds",
        compacted_until="horizon",
        history_trimmed_at="trimmed",
        adaptation_version="edits",
    )

    uid: str
    format_version: int = FORMAT_VERSION
    config_version: str
    """The id of the transaction that last wrote the config."""
    head: int
    """The sequence number of the last journal entry."""
    trial_count: int = 0
    confirmed_count: int = 0
    """The cumulative number of calls labelled with a destination."""
    requested_generation: int = 0
    """The requested model generation, incremented by each change that requires a rebuild."""
    checkpoint_generation: int = 0
    """The generation of the checkpoint."""
    checkpoint_sequence: int = 1
    """The journal sequence number of the checkpoint."""
    next_rebuild_time: float = 0
    """Background rebuilds wait until this time, so that a stream of corrections is batched."""
    compaction_version: int = 0
    """The version of the compacted models."""
    compacted_until: float | None = None
    """The time of the newest compacted trial. Earlier calls cannot be undone."""
    history_trimmed_at: float | None = None
    """The time of the newest entry trimmed from the history."""
    history_bytes: int = 0
    adaptation_version: int = 0
    """The adaptation version, incremented by each change that invalidates the artifacts."""
    vocabulary: tuple[int, int] = (0, 0)
    """The values of `adaptation_version` and `confirmed_count` when this artifact was built."""
    semantics: tuple[int, int] = (0, 0)
    approved_links: frozenset[str] = Field(default=frozenset(), exclude=True)
    """The routers to which a link was authorized, one hash field each. Archives omit them."""

    @property
    def pending_generations(self) -> range:
        """The generations that were requested after the checkpoint's."""
        return range(self.checkpoint_generation + 1, self.requested_generation + 1)

    @classmethod
    def get_stored_name(cls, name: str) -> str:
        """Return the Redis hash field for `name`, which need not be a field of this model."""
        return (name in cls.model_fields and cls.model_fields[name].alias) or name

    @classmethod
    def from_redis_hash(cls, fields: Iterable[tuple[bytes, bytes]]) -> "RouterMeta":
        values = {name.decode(): value.decode() for name, value in fields}
        links = [
            k.removeprefix(LINK_FIELD_PREFIX) for k in values if k.startswith(LINK_FIELD_PREFIX)
        ]
        parsed = {k: v.split(",") if "," in v else v for k, v in values.items()}
        return cls.model_validate(parsed | {"approved_links": links})


CHECKPOINT_FIELDS = "model", "algorithm", "generation", "place", "mark", "encoder"
"""The Redis hash fields of a `Checkpoint`, in the order of its attributes."""


@dataclass(frozen=True)
class Checkpoint:
    """A serialized model as of the journal entry `sequence_number`, written by `transaction_id`."""

    model: bytes | None
    """None for a new router."""
    algorithm: str
    generation: int
    sequence_number: int
    transaction_id: str
    encoder: str
