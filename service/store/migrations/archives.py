"""Converts an archive of an earlier format."""

from callrouter.service.store.migrations import formats


def upgrade_archive(archive: formats.Fields, language: str) -> None:
    """Convert the unpacked `archive` in place. Format 1 names no language, and gets `language`.

    Raise `ValueError` if it lacks a part.
    """
    try:
        encoder = formats.upgrade_config(archive["config"], language, archive["encoder"])
        for record in archive["records"]:
            formats.upgrade_record(record, encoder)
        archive["base"] = formats.upgrade_compacted_models(archive["base"], encoder)
        archive["meta"]["horizon"] = formats.upgrade_compaction_time(
            archive["meta"]["horizon"],
            [record["time"] for record in archive["records"] if record["action"]],
        )
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"a part is missing or has the wrong type ({error})") from None
