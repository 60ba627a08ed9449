"""The review queue: calls without a destination, clustered by meaning for an operator to label."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from callrouter.learner.trial import Decision, Utterance
from callrouter.service.actions import choices, editing
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.records import Record
from callrouter.service.domain.validation import validate_config_change
from callrouter.service.pipeline.encoders import reencode_stale_records
from callrouter.service.pipeline.nlu.prototypes import EmbeddingMatrix
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.router import Snapshot
from callrouter.service.store.transaction import Transaction

MAX_CALLS = 3_000  # clustering is quadratic, so older calls wait until these are resolved

MIN_NEIGHBOUR_SIMILARITY = 0.6  # cosine similarity between two calls
MIN_CENTROID_SIMILARITY = 0.75  # cosine similarity between a call and its centroid
MEAN_SHIFT_ITERATIONS = 3

MAX_VOTING_CALLS = 8  # calls per cluster that are re-ranked for its suggestion
MIN_SUPPORT = 0.5
MAX_DECLINE_RATE = 0.25
MIN_COHESION = 0.2  # or a destination of unrelated examples would resemble any cluster
MIN_TOPIC_SIMILARITY = 0.8
"""The `compute_topic_similarity` with a destination below which a cluster gives it no vote.

Probabilities sum to 1, so a call on a missing topic can still have a confident first option.
"""

EmbeddingLookup = Callable[[str], EmbeddingMatrix]
"""Returns the embeddings of the name and the examples of a destination id."""


@dataclass(frozen=True)
class CallCluster:
    calls: list[Record]
    """Sorted by descending similarity to the centroid."""
    suggestion: str | None
    """The id of the suggested destination."""
    other_tries: Mapping[str, list[Record]]
    """Call id -> the other calls under review from the same session, oldest first."""


def cluster_vectors(vectors: EmbeddingMatrix) -> list[NDArray[np.intp]]:
    """Cluster unit `vectors` by mean shift. Return index arrays, largest cluster first.

    The unassigned vector with the most neighbours seeds each cluster. Members are sorted by, and
    must have a minimum, similarity to the centroid. That prevents the chaining of single linkage,
    which would let an operator assign unrelated calls to one destination.
    """
    similarities = vectors @ vectors.T
    is_neighbour = similarities >= MIN_NEIGHBOUR_SIMILARITY
    density = is_neighbour.sum(axis=1)
    is_unassigned = np.ones(len(vectors), bool)
    groups = []
    while is_unassigned.any():
        seed = np.argmax(np.where(is_unassigned, density, -1))
        members = np.union1d(np.flatnonzero(is_neighbour[seed] & is_unassigned), [seed])
        for _ in range(MEAN_SHIFT_ITERATIONS):
            # Dot products with the members' sum; `dot_products[members].sum()` is its squared norm.
            dot_products = similarities[members].sum(axis=0)
            candidates = np.flatnonzero(
                is_unassigned
                & (dot_products > MIN_CENTROID_SIMILARITY * np.sqrt(dot_products[members].sum()))
            )
            members = (
                candidates[np.argsort(-dot_products[candidates], kind="stable")]
                if len(candidates)
                else members[:1]
            )
        groups.append(members)
        is_unassigned[members] = False
        density -= is_neighbour[members].sum(axis=0)
    return sorted(groups, key=len, reverse=True)


def compute_topic_similarity(first: EmbeddingMatrix, second: EmbeddingMatrix) -> float:
    """Estimate the cosine between the means of the topics that two sets of unit vectors sample.

    This is the mean similarity across the sets, relative to the mean similarity within them
    (Spearman's correction for attenuation). It is about 1 for one topic, however narrow that is.
    """
    cross_similarity = float(first.mean(axis=0) @ second.mean(axis=0))
    return cross_similarity / math.sqrt(_compute_cohesion(first) * _compute_cohesion(second))


def _compute_cohesion(vectors: EmbeddingMatrix) -> float:
    """Return the mean similarity between two of `vectors`, or a neighbour's for a single one."""
    count, total = len(vectors), vectors.sum(axis=0)
    if count == 1:
        return MIN_NEIGHBOUR_SIMILARITY
    return max(float(total @ total - count) / (count * (count - 1)), MIN_COHESION)


def group_calls(
    records: Sequence[Record],
    config: Config,
    decide: Callable[[Utterance], Decision],
    get_embeddings: EmbeddingLookup,
    limit: int,
) -> tuple[list[CallCluster], int]:
    """Return the `limit` largest clusters of `records`, and the total cluster count.

    `decide` ranks calls for each cluster's suggested destination.
    """
    if not records:
        return [], 0
    records, other_tries = _merge_tries(records)
    clusters = cluster_vectors(np.array([record.utterance.vector for record in records]))
    largest = [[records[i] for i in members] for members in clusters[:limit]]
    return [
        CallCluster(calls, _suggest_destination(calls, config, decide, get_embeddings), other_tries)
        for calls in largest
    ], len(clusters)


def _merge_tries(records: Sequence[Record]) -> tuple[list[Record], dict[str, list[Record]]]:
    """Return the longest call of each session in `records`, and its other calls by its id."""
    by_session: dict[str, list[Record]] = {}
    for record in records:
        by_session.setdefault(record.session_id or record.id, []).append(record)
    items, other_tries = [], {}
    for tries in by_session.values():
        tries.sort(key=lambda call: call.time)
        items.append(longest := max(tries, key=lambda call: len(call.words)))
        other_tries[longest.id] = [call for call in tries if call is not longest]
    return items, other_tries


def _suggest_destination(
    calls: Sequence[Record],
    config: Config,
    decide: Callable[[Utterance], Decision],
    get_embeddings: EmbeddingLookup,
) -> str | None:
    """Return the destination id with the most votes from retries and re-ranking, or None.

    Re-ranking gives no vote to a destination that these callers often declined, or whose examples
    are on another topic, because either indicates a missing destination.
    """
    declined = Counter(
        config.resolve_id(id) for c in calls if c.caller_answered for id in c.presented_options
    )
    voting_calls = sorted(calls, key=lambda call: not config.resolve_id(call.suggestion))[
        :MAX_VOTING_CALLS
    ]
    vectors = np.array([call.utterance.vector for call in calls])
    support: dict[str, float] = {}
    for call in voting_calls:
        if retry_destination := config.resolve_id(call.suggestion):
            votes = {retry_destination: 1.0}
        else:
            decision = decide(call.utterance)
            votes = {
                option.destination: option.probability
                for option in decision.options
                if decision.action != "reject"
                and declined[option.destination] <= MAX_DECLINE_RATE * len(calls)
                and compute_topic_similarity(vectors, get_embeddings(option.destination))
                >= MIN_TOPIC_SIMILARITY
            }
        for id, vote in votes.items():
            support[id] = support.get(id, 0) + vote / len(voting_calls)
    best = max(support, key=support.__getitem__, default=None)
    return best if best and support[best] >= MIN_SUPPORT else None


async def find_groups(
    replica: RouterInstance, config: Config, limit: int
) -> tuple[list[CallCluster], int]:
    """Return the `limit` largest clusters of the review queue, and the total cluster count."""
    records = await replica.store.get_records(
        await replica.store.list_newest_ids("review", MAX_CALLS)
    )
    pipeline, preprocessor = replica.pipeline, replica.pipeline.models.preprocessor
    decide = partial(
        pipeline.model.rank_destinations,
        policy=config.settings.policy,
        candidates=config.active_destination_ids,
    )

    def get_embeddings(id: str) -> EmbeddingMatrix:
        return pipeline.example_cache.get_index(config, preprocessor).get_embeddings(id)

    records = await asyncio.to_thread(reencode_stale_records, preprocessor.encoder.name, records)
    return await asyncio.to_thread(group_calls, records, config, decide, get_embeddings, limit)


async def assign_calls(
    replica: RouterInstance, call_ids: Sequence[str], destination: Destination, create: bool
) -> list[str]:
    """Label `call_ids` with `destination`, and return the ids that were still under review.

    With `create`, the destination is added in the same transaction.
    """
    store, edit = replica.store, partial(choices.apply_destination, destination.name)

    async def plan(snapshot: Snapshot) -> tuple[Transaction | None, list[str]]:
        if not (ids := await _filter_under_review(replica, call_ids)):
            return None, []
        config = snapshot.config.copy_for_update()
        if create:
            config.add_distinct_destination(destination)
            validate_config_change(snapshot.config, config)
        edited_snapshot = replace(snapshot, config=config)
        transaction, _ = await choices.plan_amendments(store, ids, edit, "review", edited_snapshot)
        if transaction:
            editing.replace_config(snapshot.config, config, transaction)
        return transaction, ids

    ids = await store.run_transaction(plan)
    await replica.wait_for_rebuild()
    return ids


async def dismiss_calls(replica: RouterInstance, call_ids: Sequence[str]) -> list[str]:
    """Remove `call_ids` from the review queue, and return the ids that were in it."""
    ids = await _filter_under_review(replica, call_ids)
    await choices.amend_calls(
        replica, ids, lambda record, _: record.copy_with(dismissed=True), "review"
    )
    return ids


async def restore_calls(replica: RouterInstance, call_ids: Sequence[str]) -> list[str]:
    """Revert operators' edits to `call_ids`, and return the ids that re-entered the
    review queue.
    """
    records = await replica.store.get_records(list(dict.fromkeys(call_ids)))
    ids = [r.id for r in records if not r.under_review and r.reset_review().under_review]
    await choices.amend_calls(replica, ids, lambda record, _: record.reset_review(), "review")
    await replica.wait_for_rebuild()
    return ids


async def _filter_under_review(replica: RouterInstance, call_ids: Sequence[str]) -> list[str]:
    """Return the `call_ids` still under review; others have expired or been resolved since."""
    records = await replica.store.get_records(list(dict.fromkeys(call_ids)))
    return [record.id for record in records if record.under_review]
