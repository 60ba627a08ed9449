"""Rejects unknown query parameters: a misspelled filter would otherwise match everything."""

import re
from collections.abc import Set

from fastapi import Request, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute

from callrouter.service.domain.attributes import ATTRIBUTE_PREFIX
from callrouter.service.domain.errors import InvalidInput

# These platforms append their own variables to a URL.
_PLATFORM_PATH_PATTERN = re.compile(r"/v1/routers/[^/]+/(voicexml|asterisk)\b")


def list_query_names(route: APIRoute) -> set[str] | None:
    """Return the query parameters that `route` accepts, or None if it accepts any."""
    if _PLATFORM_PATH_PATTERN.match(route.path):
        return None
    fields = get_flat_params(route.dependant)
    other_types = params.Path, params.Header, params.Cookie
    return {field.alias for field in fields if not isinstance(field.field_info, other_types)}


def validate_query_names(request: Request, known_names: Set[str] | None) -> None:
    """Raise `InvalidInput` if `request` has a query parameter that is not in `known_names`."""
    if known_names is None:
        return
    for name in request.query_params:
        is_attribute = request.method == "POST" and name.startswith(ATTRIBUTE_PREFIX)
        if name not in known_names and name != "key" and not is_attribute:
            expected = ", ".join(sorted(known_names)) or "none"
            raise InvalidInput(f"Unknown query parameter {name[:80]!r}. This takes: {expected}.")
