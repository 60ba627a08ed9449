"""Entity tags that tie a confirmed change to the preview that was shown for it."""

import hashlib
from collections.abc import Iterable
from typing import Any

from callrouter.service.domain.changes import Difference
from callrouter.service.domain.errors import PreconditionFailed


def format_etag(content: Any) -> str:
    """Return a quoted entity tag for `content`, which consists of JSON values."""
    return f'"{hashlib.sha256(repr(content).encode()).hexdigest()[:32]}"'


def compute_plan_etag(changes: Iterable[Difference], messages: Iterable[str] = ()) -> str:
    """Return the entity tag of the plan that makes `changes` and shows `messages`.

    It ignores calls and learning, which would outdate every preview on a busy line.
    """
    edits = (each.model_dump_json() for each in changes if each.subject not in ("call", "learning"))
    return format_etag([sorted(edits), *messages])


def check_precondition(if_match: str | None, etag: str) -> None:
    """Raise `PreconditionFailed` if there is an `If-Match` header, and it lacks `etag`."""
    # A compressing proxy weakens a tag, and a shell may strip its quotes.
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in (if_match or "").split(",")}
    if if_match is not None and tags.isdisjoint({"*", etag.strip('"')}):
        raise PreconditionFailed(
            "The router has been edited since that preview or export, so nothing was changed. "
            "Preview the change again."
        )
