"""Operator-facing diffs and summaries of config and record changes."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from pydantic import Field

from callrouter.service.domain import limits
from callrouter.service.domain.config import Config
from callrouter.service.domain.config_diff import (
    ABSENT,
    ConfigEdit,
    ConfigTree,
    config_to_tree,
    diff_trees,
    get_name_in_tree,
    resolve_references,
)
from callrouter.service.domain.directory import list_missing_people, unpack_directory
from callrouter.service.domain.history import CompactedModels
from callrouter.service.domain.records import Record
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.domain.validation import list_new_errors

RecordChange = tuple[Record | None, Record | None]
"""A record before and after a change. None where there is no record."""

MAX_DIFFERENCES_IN_SUMMARY = 3
MAX_DIRECTORY_DIFFERENCES = 100


class Difference(ApiResponse):
    subject: str = Field(examples=["destination"])
    """`setting`, `destination`, `example`, `call`, `check`, `directory` or `learning`."""
    name: str | None = Field(default=None, examples=["pay_bill"])
    """The destination that it is, or belongs to."""
    id: str | None = None
    """Of an example, a call or a check."""
    field: str | None = Field(default=None, examples=["target"])
    """Null if the whole thing came or went."""
    before: Any = Field(default=None, examples=["tel:+15550100"])
    after: Any = Field(default=None, examples=["tel:+15550199"])


class ChangePreview(ApiResponse):
    changes: list[Difference]
    """Settings and destinations first, then examples and calls."""
    total: int
    """How many there are, listed or not."""
    warnings: list[str]
    etag: str
    """Send a preview's as `If-Match` to apply exactly that preview, or else get 412."""


def list_changes(
    before: Config, after: Config, records: Iterable[RecordChange] = ()
) -> list[Difference]:
    """Return the differences from `before` to `after`, followed by those in `records`."""
    old, new = config_to_tree(before), config_to_tree(after)
    names = get_destination_names(before), get_destination_names(after)
    differences = format_config_edits(diff_trees(old, new), old, new)
    return differences + [
        each for record_change in records for each in diff_records(record_change, *names)
    ]


def diff_compacted_models(before: CompactedModels, after: CompactedModels) -> list[Difference]:
    """Return one `learning` difference if the models of `before` and `after` differ."""
    if before.models == after.models:
        return []
    return [
        Difference(
            subject="learning",
            field="expired_calls",
            before=before.trial_count,
            after=after.trial_count,
        )
    ]


def paginate_changes(changes: list[Difference], offset: int) -> list[Difference]:
    """Return the page of `changes` that starts at `offset`.

    The page size limits only record changes, never config changes.
    """
    config_change_count = sum(each.subject not in ("example", "call") for each in changes)
    return changes[offset : max(offset, config_change_count) + limits.CHANGES_PAGE_SIZE]


def list_config_warnings(before: Config, after: Config) -> list[str]:
    """Return warnings about replacing `before` with `after`.

    Used where a whole config is stored, so validation errors do not reject it.
    """
    old, new = before.settings, after.settings
    warnings = list_new_errors(before, after)
    if new.retention_days < old.retention_days or new.retained_calls < old.retained_calls:
        warnings.append("Calls will expire sooner. No undo restores an expired call.")
    return warnings


def get_destination_names(config: Config) -> dict[str, str]:
    """Return the current destination name for each id in `config`, including merged ids."""
    ids = *config.destinations, *config.id_redirects
    return {id: name for id in ids if (name := config.get_destination_name(id))}


def format_config_edits(
    edits: Iterable[ConfigEdit], old: ConfigTree, new: ConfigTree
) -> list[Difference]:
    """Convert `edits` between the trees `old` and `new` to displayable differences."""
    differences: list[Difference] = []
    for path, before, after in edits:
        section, *rest = path
        if section == "retired":  # a deletion is reported under "destinations"
            differences += _diff_merge(rest[0], old, new, "after") + _diff_merge(
                rest[0], new, old, "before"
            )
            continue
        if section == "directory":
            differences.append(_diff_directory(before, after))
            continue
        difference = Difference(subject=section.removesuffix("s"))
        before, after = resolve_references(before, old), resolve_references(after, new)
        if section == "destinations":
            difference.name = (old[section] | new[section])[rest.pop(0)]["name"]
        elif section == "checks":
            difference.id = id = rest.pop(0)
            tree = new if id in new[section] else old
            difference.name = get_name_in_tree(tree, tree[section][id]["destination"])
            if rest == ["destination"]:
                before, after = get_name_in_tree(old, before), get_name_in_tree(new, after)
            elif not rest:
                before, after = (v if v == ABSENT else v["text"] for v in (before, after))
        difference.field = ".".join(rest) or None
        difference.before, difference.after = (None if v == ABSENT else v for v in (before, after))
        differences.append(difference)
    return differences


def _diff_directory(before: str, after: str) -> Difference:
    """Return one difference with the entries that changed, or with totals if they are many."""
    removed, added = list_missing_people(before, after), list_missing_people(after, before)
    if len(removed) + len(added) > MAX_DIRECTORY_DIFFERENCES:
        old, new = ([_summarize_directory(each)] if each else [] for each in (before, after))
    else:
        old, new = list(map(str, removed)), list(map(str, added))
    return Difference(subject="directory", field="directory", before=old, after=new)


def _summarize_directory(packed: str) -> str:
    """The digest makes a preview's ETag depend on every entry."""
    digest = hashlib.sha256(packed.encode()).hexdigest()[:12]
    return f"{len(unpack_directory(packed).people):,} entries (version {digest})"


def _diff_merge(
    id: str, unmerged_tree: ConfigTree, merged_tree: ConfigTree, side: str
) -> list[Difference]:
    if id not in unmerged_tree["destinations"] or not (
        merge_target := get_name_in_tree(merged_tree, id)
    ):
        return []
    name = get_name_in_tree(unmerged_tree, id)
    return [
        Difference(subject="destination", name=name, field="merged_into", **{side: merge_target})
    ]


def diff_records(
    record_change: RecordChange, old_names: Mapping[str, str], new_names: Mapping[str, str]
) -> Iterator[Difference]:
    """Yield the operator-visible differences in `record_change`.

    `old_names` and `new_names` map destination ids to names before and after it.
    """
    old, new = record_change
    if not (record := new or old):
        return
    name = (new_names if new else old_names).get(record.chosen or "")
    build_difference = partial(Difference, subject=record.type_name, id=record.id, name=name)
    if not (old and new):
        yield build_difference(
            before=old and " ".join(old.words), after=new and " ".join(new.words)
        )
        return
    before, after = _get_displayed_fields(old, old_names), _get_displayed_fields(new, new_names)
    if old.chosen == new.chosen:
        del before["destination"]
    for field, value in before.items():
        if value != after[field]:
            yield build_difference(field=field, before=value, after=after[field])


def _get_displayed_fields(record: Record, names: Mapping[str, str]) -> dict[str, object]:
    return {
        "transcript": " ".join(record.words),
        "tree": record.tree,
        "destination": names.get(record.chosen or ""),
        "dismissed": record.dismissed,
        "held_answer": record.feedback_verdict,
    }


def summarize_changes(differences: Sequence[Difference], records: Iterable[RecordChange]) -> str:
    """Return a one-line summary of `differences` and `records` that contains no transcript."""
    merged_names = {each.name for each in differences if each.field == "merged_into"}
    edits = [each for each in differences if each.field or each.name not in merged_names]
    is_itemized = len(edits) <= MAX_DIFFERENCES_IN_SUMMARY
    phrases = [_format_difference(each) for each in edits if is_itemized]
    counts = Counter((_get_verb(each), _get_noun(each)) for each in edits if not is_itemized)
    counts.update(
        filter(None, (_classify_record_change(*record_change) for record_change in records))
    )
    phrases += [f"{verb} {format_count(count, noun)}" for (verb, noun), count in counts.items()]
    return ", ".join(phrases) or "changed the order of what was learned"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _format_subject(difference: Difference) -> str:
    subject, name, field = difference.subject, difference.name, difference.field
    if subject == "check":
        return f"a check for {name}" if name else "a check"
    return " of ".join(filter(None, [field, name and f"{subject} {name}"])) or subject


def _format_difference(difference: Difference) -> str:
    name, before, after = difference.name, difference.before, difference.after
    if difference.subject == "learning":
        return "replaced what expired calls taught"
    if difference.field == "merged_into":
        return f"merged {name} into {after}" if after else f"took {name} out of {before}"
    if difference.subject == "destination" and difference.field == "name":
        return f"renamed {before} to {after}"
    return f"{_get_verb(difference)} {_format_subject(difference)}"


def _get_verb(difference: Difference) -> str:
    if difference.field == "merged_into":
        return "merged" if difference.after else "brought back"
    return "changed" if difference.field else "deleted" if difference.after is None else "added"


def _get_noun(difference: Difference) -> str:
    is_whole = difference.field in (None, "merged_into") or difference.subject == "setting"
    return difference.subject if is_whole else "field"


def _classify_record_change(old: Record | None, new: Record | None) -> tuple[str, str] | None:
    noun = next(record.type_name for record in (old, new) if record)
    if not (old and new):
        return "added" if new else "removed", noun
    if old.dismissed != new.dismissed:
        return "dismissed" if new.dismissed else "reopened", noun
    if old.feedback_verdict != new.feedback_verdict:
        return f"{new.feedback_verdict or 'reopened'} the held answer of", noun
    if old.chosen != new.chosen:
        return "changed the destination of", noun
    return None if old.words == new.words else ("changed the words of", noun)
