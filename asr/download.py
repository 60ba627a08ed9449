"""HTTP download and extraction of a zipped model."""

import hashlib
import shutil
import zipfile
import zlib
from pathlib import Path

import httpx2
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from callrouter.asr.cache import ModelError, ModelUnreachable

_TIMEOUT = httpx2.Timeout(30, connect=5)


def download_and_extract(url: str, temporary_directory: Path) -> tuple[Path, str]:
    """Extract the zip at `url` under `temporary_directory`. Return its directory and SHA-256."""
    archive, output_directory = temporary_directory / "model.zip", temporary_directory / "unpacked"
    _download_file(url, archive)
    try:
        with zipfile.ZipFile(archive) as contents:
            required_bytes = sum(member.file_size for member in contents.infolist())
            if required_bytes > shutil.disk_usage(temporary_directory).free:
                raise OSError(f"unpacking needs {required_bytes / 1e6:,.0f} MB, more than is free")
            contents.extractall(output_directory)  # zipfile prevents path traversal and symlinks
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ModelError(f"{url} is not a valid zip file: {error}.") from error
    with archive.open("rb") as file:
        return output_directory, hashlib.file_digest(file, "sha256").hexdigest()


def _download_file(url: str, path: Path) -> None:
    progress = Progress(
        *Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True)
    )
    try:
        with httpx2.stream("GET", url, follow_redirects=True, timeout=_TIMEOUT) as response:
            if response.status_code == httpx2.codes.NOT_FOUND:
                raise ModelError(f"There is no model at {url}.")
            if not response.is_success:
                raise ModelUnreachable(f"Cannot fetch {url}: status {response.status_code}.")
            size = int(response.headers.get("Content-Length", 0)) or None
            with progress, path.open("wb") as file:
                task = progress.add_task("Downloading the model", total=size)
                for chunk in response.iter_bytes():
                    progress.advance(task, file.write(chunk))
    except (httpx2.UnsupportedProtocol, httpx2.InvalidURL) as error:
        raise ModelError(f"{url} is not a valid HTTP URL: {error}") from error
    except httpx2.RequestError as error:
        if path.exists():
            raise ModelError(f"The download of {url} was interrupted ({error}). Retry.") from error
        raise ModelUnreachable(f"Cannot reach {url}: {error}.") from error
