"""The CLI's HTTP client for a running service."""

import ipaddress
import json
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
import typer

from callrouter.service.domain.data_directory import find_key
from callrouter.service.domain.errors import (
    InvalidInput,
    NotFound,
    ServiceError,
    Unauthorized,
    Unavailable,
)
from callrouter.service.domain.names import ROUTER_NAME_PATTERN
from callrouter.service.importers import Row
from callrouter.service.importers.upload_bundle import build_bundle
from callrouter.service.terminal import create_progress_bar

DEFAULT_ROUTER_NAME = "main"
REBUILD_POLL_INTERVAL_SECONDS = 0.2


class ServiceClient:
    def __init__(self, url: str, data_directory: Path, key: str | None) -> None:
        address = _parse_service_url(url)
        is_local = _is_loopback(address.host)
        # The key in the data directory is sent only to a loopback address.
        key = (key or "").replace(",", " ").strip() or (
            find_key(data_directory) if is_local else None
        )
        if not key:
            raise Unauthorized(
                f"There is no key in {data_directory}. Start `callrouter serve`, or give --data or "
                "--operator-key."
                if is_local
                else "A service on another machine needs CALLROUTER_OPERATOR_KEY."
            )
        if not (key.isascii() and key.isprintable()):
            raise Unauthorized("The operator key must be printable ASCII.")
        self.url = str(address).rstrip("/")
        self.headers = {"Authorization": f"Bearer {key.split()[0]}"}
        self._http = httpx2.Client(
            base_url=self.url,
            headers=self.headers,
            timeout=httpx2.Timeout(600, connect=5),
            trust_env=not is_local,  # a proxy would see the key
        )

    @contextmanager
    def stream(self, method: str, path: str, **arguments: Any) -> Iterator[httpx2.Response]:
        """Yield the streamed response to `method` on `path`. Raise `ServiceError` on failure."""
        try:
            with self._http.stream(method, path, **arguments) as response:
                if not response.is_success:
                    raise _parse_error_response(response)
                yield response
        except httpx2.ConnectError as error:
            raise Unavailable(
                f"Cannot reach {self.url}: {error}. Is `callrouter serve` running there?"
            ) from error
        except httpx2.HTTPError as error:
            raise Unavailable(f"The connection to {self.url} failed: {error!r}.") from error

    def request(self, method: str, path: str, **arguments: Any) -> Any:
        """Return the parsed JSON response to `method` on `path`, or None if the body is empty."""
        with self.stream(method, path, **arguments) as response:
            try:
                return json.loads(response.read() or "null")
            except ValueError:
                raise ServiceError(f"{self.url} returned a response that is not JSON.") from None

    def get_router(self, name: str | None, allow_new: bool = False) -> "RouterApiClient":
        """Return a client for router `name`, or for the service's only router if `name` is None.

        With `allow_new`, a service without routers gives `DEFAULT_ROUTER_NAME`.
        """
        if name:
            return RouterApiClient(self, name)
        names = [router["name"] for router in self.request("GET", "/v1/routers")["routers"]]
        if len(names) > 1:
            raise InvalidInput(f"Choose with --router: {', '.join(sorted(names)[:20])}.")
        if not names and not allow_new:
            raise NotFound("The service has no router yet. `callrouter teach` makes one.")
        return RouterApiClient(self, names[0] if names else DEFAULT_ROUTER_NAME)


class RouterApiClient:
    def __init__(self, client: ServiceClient, name: str) -> None:
        if not re.fullmatch(ROUTER_NAME_PATTERN, name):
            raise InvalidInput(
                f"Invalid router name {name!r}: use letters, digits, '_', '-' and '.'."
            )
        self.client = client
        self.name = name
        self.path = f"/v1/routers/{name}"

    def request(self, method: str, path: str = "", **arguments: Any) -> Any:
        return self.client.request(method, self.path + path, **arguments)

    def download(self, path: str) -> Iterator[bytes]:
        with self.client.stream("GET", self.path + path) as response:
            yield from response.iter_bytes()

    @contextmanager
    def create_if_missing(self) -> Iterator[None]:
        """Create the router if it is missing, and then delete it on exit if it was not edited."""
        try:
            self.request("GET")
            is_new = False
        except NotFound:
            self.request("PUT")
            is_new = True
        try:
            yield
        finally:
            with suppress(ServiceError):
                if is_new and self.request("GET", "/history")["total"] == 1:  # its creation
                    self.request("DELETE", params={"keep_keys": "true"})

    def import_rows(
        self, rows: Sequence[Row], preview: bool = False, etag: str | None = None
    ) -> Any:
        """Upload `rows` with a progress bar, and return the summary.

        `preview` stores nothing. `etag` is that of the preview that was confirmed.
        """
        upload = {
            "params": {"filename": "the upload.zip", "preview": preview},
            "headers": {"Accept": "application/x-ndjson"} | build_if_match(etag),
            "content": build_bundle(rows),
        }
        with (
            create_progress_bar() as progress,
            self.client.stream("POST", f"{self.path}/imports", **upload) as response,
        ):
            task = progress.add_task("Checking" if preview else "Teaching", total=len(rows))
            for line in map(json.loads, response.iter_lines()):
                if "error" in line:
                    raise ServiceError(f"{line['error']['message']} Nothing was imported.")
                if "result" in line:
                    return line["result"]
                progress.update(task, completed=line["done"], total=line["total"])
        raise Unavailable("The import was interrupted. It is safe to run it again.")

    def wait_for_rebuild(self, timeout_seconds: float = 900) -> None:
        """Poll until background rebuilds finish. Raise `Unavailable` after `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        while self.request("GET")["pending"]:
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"Router {self.name} is still rebuilding after {timeout_seconds:g} s."
                )
            time.sleep(REBUILD_POLL_INTERVAL_SECONDS)


def build_if_match(etag: str | None) -> dict[str, str]:
    """Return the headers that make a request conditional on `etag`, if there is one."""
    return {"If-Match": etag} if etag else {}


def require_confirmation(question: str, yes: bool) -> None:
    """Prompt with `question` unless `yes`. Abort on refusal, or if stdin is not a terminal."""
    if not yes and not sys.stdin.isatty():
        raise InvalidInput(f"{question} Nothing was changed: give --yes to go ahead.")
    if not yes:
        typer.confirm(question, abort=True)


def _parse_service_url(url: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        address = httpx2.URL(url)
        if address.scheme in ("http", "https") and address.host and not address.userinfo:
            return address.copy_with(query=None, fragment=None)
    raise InvalidInput("--url takes an address such as http://127.0.0.1:8000.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parse_error_response(response: httpx2.Response) -> ServiceError:
    try:
        message = json.loads(response.read())["error"]["message"]
    except (ValueError, KeyError, TypeError):
        return ServiceError(
            f"{response.url} returned {response.status_code}, not a callrouter error."
        )
    return NotFound(message) if response.status_code == 404 else ServiceError(message)
