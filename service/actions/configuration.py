"""Exports a router's config document, and previews or applies one as a single history entry."""

import asyncio
from dataclasses import dataclass

from callrouter.service.actions.config_plan import ConfigPlan, plan_config
from callrouter.service.actions.editing import replace_config
from callrouter.service.actions.references import find_config_warnings
from callrouter.service.domain.changes import (
    ChangePreview,
    list_changes,
    list_config_warnings,
    paginate_changes,
)
from callrouter.service.domain.config import Config
from callrouter.service.domain.config_document import ConfigDocument, export_config
from callrouter.service.domain.previews import check_precondition, format_etag
from callrouter.service.domain.records import Record
from callrouter.service.domain.references import authorize_links
from callrouter.service.domain.validation import validate_config_change
from callrouter.service.maintenance.checkpoints import is_rebuild_due
from callrouter.service.maintenance.journal import train_model
from callrouter.service.maintenance.savepoints import list_trial_ids, load_model_before
from callrouter.service.pipeline.model import RouterModel
from callrouter.service.pipeline.regression_tests import CheckResult
from callrouter.service.replica.instance import MAX_SYNC_REBUILD_TRIALS, RouterInstance
from callrouter.service.replica.registry import RouterRegistry
from callrouter.service.store.router import RouterStore, Snapshot
from callrouter.service.store.transaction import Transaction


class ConfigChangeResponse(ChangePreview):
    """`etag` is that of the router's document, as it is after the request."""

    checks: list[CheckResult]
    """The results on the new configuration, the failing ones first."""
    failing: int


@dataclass(frozen=True)
class ApplyOptions:
    preview: bool = False
    if_match: str | None = None
    """The request's `If-Match` header."""
    forget_expired: bool = False
    offset: int = 0
    """The index of the first change to list."""


async def export_document(store: RouterStore) -> dict[str, object]:
    """Return the config document of the router in `store`."""
    config, records = await store.get_config(), await _load_examples(store)
    return await asyncio.to_thread(export_config, config, records)


async def apply_document(
    routers: RouterRegistry,
    replica: RouterInstance,
    document: ConfigDocument,
    options: ApplyOptions,
) -> ConfigChangeResponse:
    """Make `replica` match `document` unless `options.preview`, and return the changes.

    Calls, and what they taught about the destinations that remain, are kept.
    """

    async def plan_transaction(
        snapshot: Snapshot,
    ) -> tuple[Transaction | None, tuple[Config, ConfigPlan, str]]:
        before, records = snapshot.config, await _load_examples(replica.store)
        etag = await asyncio.to_thread(lambda: format_etag(export_config(before, records)))
        check_precondition(options.if_match, etag)
        plan = await plan_config(replica, before, records, document, options.forget_expired)
        validate_config_change(before, plan.config)
        authorize_links(replica.name, before, plan.config)  # a preview's checks follow links too
        transaction = await asyncio.to_thread(_build_transaction, snapshot, plan)
        has_changes = transaction.config or transaction.records
        return transaction if has_changes and not options.preview else None, (before, plan, etag)

    await replica.sync_journal()
    before, plan, etag = await replica.store.run_transaction(plan_transaction)
    if options.preview:
        results = await _run_proposed_checks(routers, replica, plan)
    else:
        etag = await asyncio.to_thread(
            lambda: format_etag(export_config(plan.config, plan.examples))
        )
        await replica.wait_for_rebuild()
        results = await replica.monitor.get_check_results()
    changes = await asyncio.to_thread(list_changes, before, plan.config, plan.example_changes)
    return ConfigChangeResponse(
        changes=paginate_changes(changes, options.offset),
        total=len(changes),
        warnings=_list_warnings(routers, before, plan.config),
        etag=etag,
        checks=sorted(results, key=lambda result: result.passed),
        failing=sum(not result.passed for result in results),
    )


async def _load_examples(store: RouterStore) -> list[Record]:
    return await store.get_records(await store.list_all_example_ids())


def _build_transaction(snapshot: Snapshot, plan: ConfigPlan) -> Transaction:
    transaction = snapshot.begin_transaction()
    transaction.kind = "configuration"
    transaction.expect_no_new_examples(snapshot.meta)
    replace_config(snapshot.config, plan.config, transaction)
    for old, new in plan.example_changes:
        transaction.put_record(old, new, None)
    if plan.example_changes:
        transaction.request_adaptation()
    return transaction


def _list_warnings(routers: RouterRegistry, before: Config, after: Config) -> list[str]:
    warnings = list_config_warnings(before, after)
    warnings += [
        f"{destination.name} is deleted, with what calls taught about it. If it has a new name, "
        f"give that destination `renamed_from: {destination.name}`."
        for id, destination in before.destinations.items()
        if id not in after.destinations
    ]
    existing_issues = set(find_config_warnings(routers, before))
    return warnings + [
        f"{issue.destination or issue.field}: {issue.message}"
        for issue in find_config_warnings(routers, after)
        if issue not in existing_issues
    ]


async def _run_proposed_checks(
    routers: RouterRegistry, replica: RouterInstance, plan: ConfigPlan
) -> list[CheckResult]:
    """Return the results of the checks on a private model, trained as `plan` would train it."""
    config, encoder = plan.config, plan.config.settings.encoder
    if not config.regression_tests:
        return []
    model = await _build_model_without_removals(replica, plan)
    added = [new for old, new in plan.example_changes if new and not old]
    await train_model(model, encoder, added, config)
    plan.pipeline.model = model
    return await routers.run_checks(replica.copy_with_pipeline(plan.pipeline))


async def _build_model_without_removals(replica: RouterInstance, plan: ConfigPlan) -> RouterModel:
    """Return a private model of the trials that `plan` keeps, replaying as few as possible.

    On a large router, a deleted destination is removed from the trained model, as it is from the
    model of expired calls. That approximates the full replay which it would otherwise require.
    """
    store, live, config = replica.store, replica.config, plan.config
    algorithm, encoder = config.settings.algorithm, config.settings.encoder
    removed = {old.id: old for old, new in plan.example_changes if old and not new}
    changed_sequences = await store.get_scores(
        "trials", [id for id, example in removed.items() if config.resolve_id(example.chosen)]
    )
    if is_rebuild_due(replica.meta):
        changed_sequences.append(await store.find_earliest_change(replica.meta))
    is_same_model_type = (live.settings.algorithm, live.settings.encoder) == (algorithm, encoder)
    is_small = await store.count_members("trials") <= MAX_SYNC_REBUILD_TRIALS
    if not is_same_model_type or (is_small and live.id_redirects != config.id_redirects):
        changed_sequences.append(0)
    if changed_sequences:
        model, start = await load_model_before(store, config, min(changed_sequences))
        ids = [id for id in await list_trial_ids(store, start) if id not in removed]
    else:
        data = await asyncio.to_thread(replica.pipeline.model.to_bytes)
        model, ids = await asyncio.to_thread(RouterModel.from_bytes, data, algorithm), []
    await asyncio.to_thread(model.apply_id_redirects, config)
    async for records in store.iter_record_pages(ids):
        await train_model(model, encoder, records, config)
    return model
