"""The upload bundle: a zip archive of the rows that the CLI parsed and their recordings."""

import zipfile
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from callrouter.service.domain import limits
from callrouter.service.domain.errors import InvalidInput, TooLarge
from callrouter.service.importers.rows import (
    MAX_ROWS,
    ReaderItem,
    RecordingFinder,
    Row,
    RowError,
    SourceFile,
)

MANIFEST_FILENAME = "callrouter-rows.json"


class ManifestRow(BaseModel):
    place: str = Field(max_length=5000)
    destination: str
    text: str = ""
    audio: str = ""
    details: dict[str, str] = {}
    tree: str = ""


class BundleManifest(BaseModel):
    version: Literal[2]
    rows: list[ManifestRow] = Field(max_length=MAX_ROWS, fail_fast=True)


def build_bundle(rows: Sequence[Row]) -> bytes:
    """Return a zip archive with a manifest of `rows` and their recordings."""
    buffer, entries = BytesIO(), []
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for index, row in enumerate(rows):
            audio = ""
            if row.audio:
                # the suffix identifies raw audio formats
                audio = f"{index}{row.audio.suffix}"
                archive.writestr(audio, row.audio.read())
            if buffer.tell() > limits.MAX_UPLOAD_BYTES:
                raise TooLarge(
                    f"One import takes up to {limits.MAX_UPLOAD_BYTES >> 20} MB. Split it."
                )
            entries.append(
                ManifestRow.model_validate(
                    {**vars(row), "place": row.source_location, "audio": audio}
                )
            )
        manifest = BundleManifest(version=2, rows=entries)
        archive.writestr(MANIFEST_FILENAME, manifest.model_dump_json(exclude_defaults=True))
    return buffer.getvalue()


def read_bundle(manifest: SourceFile, find_recording: RecordingFinder) -> Iterator[ReaderItem]:
    """Yield the rows in `manifest`, resolving their audio with `find_recording`."""
    try:
        entries = BundleManifest.model_validate_json(manifest.read()).rows
    except ValidationError as error:
        raise InvalidInput(
            f"{MANIFEST_FILENAME} is damaged, or from another version of callrouter."
        ) from error
    for entry in entries:
        audio = find_recording(entry.audio) if entry.audio else None
        if entry.audio and not audio:
            yield RowError(entry.place, "the recording is missing")
        else:
            yield Row(entry.place, entry.destination, entry.text, audio, entry.details, entry.tree)
