"""Lazy access to files in memory, on disk and in zip archives."""

import os
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from itertools import islice
from pathlib import Path, PurePosixPath

import webencodings

from callrouter.service.domain import limits
from callrouter.service.domain.errors import InvalidInput, TooLarge
from callrouter.service.importers.rows import MAX_ROWS, ImportOptions, SourceFile

MAX_UNPACKED_BYTES = 1 << 30

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError)


def wrap_bytes(name: str, data: bytes) -> SourceFile:
    return SourceFile(name, len(data), lambda size: data[:size])


def wrap_path(path: Path, name: str) -> SourceFile | None:
    """Return a lazy file called `name` for `path`, or None if `path` is not a regular file."""

    def read_prefix(size: int) -> bytes:
        try:
            with path.open("rb") as file:
                return file.read(size)
        except OSError as error:
            raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error

    try:
        return SourceFile(name, path.stat().st_size, read_prefix) if path.is_file() else None
    except OSError:
        return None


def list_directory(directory: Path) -> list[SourceFile]:
    """Return the files under `directory`, recursively, skipping system directories."""

    def raise_read_error(error: OSError) -> None:
        raise InvalidInput(f"Cannot read {error.filename}: {error.strerror}.")

    def walk_files() -> Iterator[SourceFile]:
        for parent, directories, names in os.walk(
            directory, onerror=raise_read_error, followlinks=True
        ):
            directories[:] = [name for name in directories if not is_system_file(name)]
            for path in (Path(parent, name) for name in names):
                if file := wrap_path(path, normalize_path(path.relative_to(directory).as_posix())):
                    yield file

    files = list(islice(walk_files(), MAX_ROWS + 1))
    _check_file_count(str(directory), len(files))
    return files


def list_zip_members(archive: SourceFile, max_bytes: int = MAX_UNPACKED_BYTES) -> list[SourceFile]:
    """Return the members of `archive`, whose total uncompressed size must not exceed `max_bytes`.

    No member is read beyond its declared size.
    """
    data = archive.read(limits.MAX_UPLOAD_BYTES)
    # before zipfile allocates an object per member
    _check_file_count(archive.name, data.count(b"PK\1\2"))
    try:
        zip_file = zipfile.ZipFile(BytesIO(data), metadata_encoding="utf-8")
    except UnicodeDecodeError as error:
        raise InvalidInput(
            f"The names in {archive.name} are not Unicode. Unpack it and import the directory."
        ) from error
    except _ZIP_ERRORS as error:
        raise InvalidInput(f"{archive.name} is damaged: {error}.") from error

    def read_prefix(member: zipfile.ZipInfo, size: int) -> bytes:
        try:
            # zipfile limits the size of each decompressed chunk only for these two methods.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("it is not compressed by the usual method, deflate")
            if member.flag_bits & 1:
                raise ValueError("it has a password")
            with zip_file.open(member) as file:
                return file.read(size)
        except _ZIP_ERRORS as error:
            raise InvalidInput(
                f"Cannot unpack {member.filename} of {archive.name}: {error}."
            ) from error

    members = [member for member in zip_file.infolist() if not member.filename.endswith("/")]
    if sum(member.file_size for member in members) > max_bytes:
        raise TooLarge(f"{archive.name} unpacks to more than the limit of {max_bytes >> 20} MB.")
    return [
        SourceFile(normalize_path(each.filename), each.file_size, partial(read_prefix, each))
        for each in members
    ]


def normalize_path(name: str) -> str:
    """Return the path `name` with forward slashes and in Unicode NFC, on every platform."""
    return unicodedata.normalize("NFC", name.replace("\\", "/").encode(errors="replace").decode())


def is_system_file(name: str) -> bool:
    """Return whether the path `name` is hidden, or operating system or office metadata."""
    return any(
        part.startswith((".", "~$")) or part in ("__MACOSX", "Thumbs.db", "desktop.ini")
        for part in PurePosixPath(name).parts
    )


def read_text(file: SourceFile, options: ImportOptions) -> str:
    """Return `file` decoded by its byte-order mark, else by `options.encoding`; never by guess."""
    try:
        return str(webencodings.decode(file.read(), options.encoding, "strict")[0])
    except LookupError as error:
        raise InvalidInput(f"There is no encoding {options.encoding!r}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(
            f"{file.name}, line {line}: this is not {options.encoding} text. Save the file as "
            'UTF-8 (in Excel, as "CSV UTF-8" or a workbook), or name its encoding, such as '
            "--encoding windows-1252."
        ) from error


def _check_file_count(name: str, file_count: int) -> None:
    if file_count > MAX_ROWS:
        raise TooLarge(f"{name} holds more than {MAX_ROWS:,} files.")
