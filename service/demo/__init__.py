"""A demo router for a small bank, with a few synthetic sample calls."""

import json
import shlex
from pathlib import Path

from callrouter.service.actions import editing
from callrouter.service.actions.configuration import ApplyOptions, apply_document
from callrouter.service.domain.config_document import ConfigDocument
from callrouter.service.domain.errors import NotFound
from callrouter.service.web.context import Service

DEMO_ROUTER_NAME = "bank"
SAMPLE_CALLS_DIRECTORY = Path(__file__).with_name("calls")


async def install_demo(service: Service) -> None:
    """Create the demo router in `service`, unless it has destinations: operators' edits
    are kept.
    """
    try:
        if (await service.routers.get_instance(DEMO_ROUTER_NAME)).config.destinations:
            return
    except NotFound:
        pass
    bank = json.loads(Path(__file__).with_name("bank.json").read_bytes())
    destinations = {each.pop("name"): each for each in bank["destinations"]}
    document = ConfigDocument.model_validate(bank | {"destinations": destinations})
    replica = await editing.put_router(service.routers, DEMO_ROUTER_NAME, {})
    await apply_document(service.routers, replica, document, ApplyOptions())


def build_demo_curl_command(url: str, key: str) -> str:
    """Return a curl command that posts a sample call to the service at `url` with API `key`."""
    sample = shlex.quote(f"@{SAMPLE_CALLS_DIRECTORY / 'lost-card.wav'}")
    calls_url = f"{url}/v1/routers/{DEMO_ROUTER_NAME}/calls"
    return f'curl -H "Authorization: Bearer {key}" --data-binary {sample} {calls_url}'
