"""Parses the cells that hold a destination's lists: `collect` and `announcements`.

"|" separates items, and ";" the parts of an item. The last part is free text.
"""

from callrouter.service.domain.collection import parse_lengths


def parse_collect_cell(cell: str) -> list[dict[str, object]]:
    """Return the fields in `cell`, each written as "NAME; DIGITS; PROMPT" or a prefix of that."""
    fields: list[dict[str, object]] = []
    for item in _split_items(cell):
        name, lengths, prompt = _split_parts(item)
        try:
            fields.append({"name": name, "prompt": prompt, **parse_lengths(lengths)})
        except ValueError:  # validation reports it, together with the row
            fields.append({"name": name, "min_digits": lengths})
    return fields


def parse_announcements_cell(cell: str) -> list[dict[str, object]]:
    """Return the announcements in `cell`, each written as "START; END; TEXT". START may be ""."""
    parts = map(_split_parts, _split_items(cell))
    return [
        {"starts_at": start or None, "ends_at": end, "text": text} for start, end, text in parts
    ]


def _split_items(cell: str) -> list[str]:
    return list(filter(str.strip, cell.split("|")))


def _split_parts(item: str) -> list[str]:
    return [part.strip() for part in [*item.split(";", 2), "", ""][:3]]
