"""Selects the importer for a file, a directory or an archive."""

import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from callrouter.asr.audio import AUDIO_SUFFIXES
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.importers import dialogflow, lex, upload_bundle
from callrouter.service.importers.csv_reader import has_header, read_csv
from callrouter.service.importers.rasa import YAML_SUFFIXES, find_training_files, read_rasa
from callrouter.service.importers.rows import (
    ImportNote,
    ImportOptions,
    ReaderItem,
    RecordingFinder,
    Row,
    RowError,
    SourceFile,
)
from callrouter.service.importers.storage import (
    is_system_file,
    list_directory,
    list_zip_members,
    normalize_path,
    wrap_bytes,
    wrap_path,
)
from callrouter.service.importers.validation import ImportedRows, validate_rows

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", *_WORKBOOK_SUFFIXES)
_DEFAULT_OPTIONS = ImportOptions()


def read_path(path: Path, options: ImportOptions = _DEFAULT_OPTIONS) -> ImportedRows:
    """Return the validated rows of the local file or directory `path`.

    Recording paths in a table are relative to the table.
    """
    if path.is_dir():
        items = _read_files(list_directory(path), options)
    elif file := wrap_path(path, normalize_path(path.name)):
        items = _read_file(file, lambda name: wrap_path(path.parent / name, name), options)
    else:
        raise InvalidInput(f"There is no file or directory {path}.")
    return validate_rows(str(path), items, options)


def read_upload(name: str, data: bytes, options: ImportOptions = _DEFAULT_OPTIONS) -> ImportedRows:
    """Return the validated rows of the upload `data`, whose `name` determines the format.

    It never accesses the disk, so recordings must be in a zip archive with their table.
    """

    def reject_recording(recording: str) -> None:
        raise InvalidInput(
            f"{name} names recordings, such as {recording!r}. Upload a zip of the table and the "
            "recordings, or import its text alone."
        )

    file = wrap_bytes(normalize_path(name), data)
    return validate_rows(name, _read_file(file, reject_recording, options), options)


def _read_file(
    file: SourceFile, find_recording: RecordingFinder, options: ImportOptions
) -> Iterator[ReaderItem]:
    if file.suffix == ".zip":
        return _read_files(list_zip_members(file), options)
    if file.suffix in _WORKBOOK_SUFFIXES:
        from callrouter.service.importers.excel import read_workbook  # openpyxl is slow to import

        return read_workbook(file, find_recording, options)
    if file.suffix in YAML_SUFFIXES:
        return read_rasa(file, options)
    if posixpath.basename(file.name) == "Intent.json":
        return lex.read_intent(file, options, {})
    if file.suffix == ".json":
        if dialogflow.is_agent_export([file]):
            return dialogflow.read_agent([file], options)
        return dialogflow.read_intents(file, options)
    if file.suffix in (*_TABLE_SUFFIXES, ".txt"):
        return read_csv(file, find_recording, options)
    if file.suffix in AUDIO_SUFFIXES:
        return _read_recordings([file], options)
    raise InvalidInput(
        f"Cannot tell what {file.name} is by its extension. Use .csv, .tsv, .xlsx, .yml (Rasa), "
        ".json (Dialogflow, Lex), or a directory or .zip of those or of recordings."
    )


def _read_files(files: Sequence[SourceFile], options: ImportOptions) -> Iterator[ReaderItem]:
    files = sorted((f for f in files if not is_system_file(f.name)), key=lambda file: file.name)
    by_name = {file.name: file for file in files}

    def filter_by_suffix(*suffixes: str) -> list[SourceFile]:
        return [file for file in files if file.suffix in suffixes]

    def build_finder(table: SourceFile) -> RecordingFinder:
        directory = posixpath.dirname(table.name)
        return lambda name: by_name.get(posixpath.normpath(posixpath.join(directory, name)))

    if manifest := by_name.get(upload_bundle.MANIFEST_FILENAME):
        yield from upload_bundle.read_bundle(manifest, by_name.get)
    elif dialogflow.is_agent_export(files):
        yield from dialogflow.read_agent(files, options)
    elif lex.is_bot_export(files):
        yield from lex.read_bot(files, options)
    elif project := find_training_files(files):
        for file in project:
            yield from read_rasa(file, options)
        if skipped_names := [file.name for file in filter_by_suffix(*_TABLE_SUFFIXES)]:
            yield ImportNote(
                f"This is a Rasa project, so its tables were left out, such as {skipped_names[0]}."
            )
    elif len(tables := _find_tables(files, options)) > 1:
        names = ", ".join(table.name for table in tables[:5])
        raise InvalidInput(f"There are several tables ({names}). Give just one of them.")
    elif tables:
        yield from _read_file(tables[0], build_finder(tables[0]), options)
    elif filter_by_suffix(*AUDIO_SUFFIXES):
        yield from _read_recordings(files, options)
    else:
        for file in filter_by_suffix(*YAML_SUFFIXES) or filter_by_suffix(".json"):
            yield from _read_file(file, build_finder(file), options)


def _find_tables(files: Sequence[SourceFile], options: ImportOptions) -> list[SourceFile]:
    """Return the tables in `files`, skipping unrelated ones unless there is nothing else."""
    tables = [file for file in files if file.suffix in _TABLE_SUFFIXES]
    matching = [
        file for file in tables if file.suffix in _WORKBOOK_SUFFIXES or has_header(file, options)
    ]
    has_intents = any(file.suffix in YAML_SUFFIXES for file in files)
    return matching if matching or has_intents else tables


def _read_recordings(files: Sequence[SourceFile], options: ImportOptions) -> Iterator[ReaderItem]:
    """Yield a row per recording, labelled by its first directory below the common prefix."""
    recordings = [file for file in files if file.suffix in AUDIO_SUFFIXES]
    if skipped_names := [file.name for file in files if file.suffix not in AUDIO_SUFFIXES]:
        yield ImportNote(
            f"Left out what is not a recording, {len(skipped_names)} in all, such as "
            f"{skipped_names[0]}."
        )
    directories = [file.name.split("/")[:-1] for file in recordings]
    common_depth = len(posixpath.commonprefix(directories))
    level = min(common_depth, max(map(len, directories)) - 1)
    for file, directory in zip(recordings, directories, strict=True):
        if 0 <= level < len(directory):
            yield Row(file.name, directory[level], audio=file)
        elif "destination" in options.required_fields:
            yield RowError(file.name, "put it in a directory that is named after its destination")
        else:
            yield Row(file.name, audio=file)
