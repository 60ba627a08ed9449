"""Data directories and archives of earlier releases open without loss."""

import json
import tarfile
from pathlib import Path
from urllib.parse import quote

import pytest

from callrouter.service.domain import limits
from callrouter.service.domain.dialogue_settings import DialogueSettings
from callrouter.service.store.migrations import formats
from harness.routers import RouterClient, assert_success
from tests.inprocess import InProcessServer

RELEASES_DIRECTORY = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in RELEASES_DIRECTORY.glob("*/expected.json"))


def load_expected(release):
    expected = json.loads((RELEASES_DIRECTORY / release / "expected.json").read_bytes())
    for stored in expected["routers"].values():
        stored["router"].pop("missing", None)  # describes the service, and is not stored
        if stored["router"]["dialogue"]["end_ms"] == 800:  # the release's default
            stored["router"]["dialogue"]["end_ms"] = None
        for change in (each for undo in stored.get("undo", []) for each in undo["changes"]):
            if (change["field"], change["after"]) == ("dialogue.end_ms", 800):
                change["after"] = None
    if release == "0.1.0":
        for stored in expected["routers"].values():
            stored["taught_by_expired_calls"] = expected["taught_by_expired_calls"]
            # Changes listed in the changelog: new default prompts, and G2P for unknown words.
            stored["router"]["dialogue"]["confirm"] = DialogueSettings().confirm
            stored["router"]["unpronounceable"] = []
    return expected


def assert_superset(actual, expected, path=""):
    """Assert that `actual` contains `expected` recursively: later versions may only add fields."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_superset(actual[name], value, f"{path}.{name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_superset(actual_item, expected_item, path)
    else:
        assert actual == expected, path


def assert_contents_intact(router, stored):
    settings = router.wait_until_idle().get() | {"name": stored["router"]["name"]}
    # The release did not warn of a link that is unapproved, or whose router is yet to be imported.
    settings["warnings"] = [each for each in settings["warnings"] if each["field"] != "next_router"]
    assert_superset(settings, stored["router"])
    assert_superset(router.get("/destinations")["destinations"], stored["destinations"])
    assert_superset(router.get("/calls")["calls"], stored["calls"])
    for destination, examples in stored["examples"].items():
        path = f"/destinations/{quote(destination, safe='')}/examples"
        assert_superset(router.get(path)["examples"], examples)
    if "accumulators" in stored:
        accumulators = router.get("/destinations/balance/accumulators", limit=10)
        assert_superset(accumulators["features"], stored["accumulators"])
    checks = sorted(router.get("/checks")["checks"], key=lambda check: check["text"])
    assert_superset(checks, stored.get("checks", []))
    assert router.get("/review")["total"] == stored["review"]


def assert_expired_training_retained(router, stored):
    def assert_routes():
        for text, destination in stored["taught_by_expired_calls"].items():
            call = router.post_call(text, test=True)
            assert (call["action"], call["options"][0]["destination"]) == ("offer", destination)

    assert_routes()
    # An erasure rebuilds the model from the compacted model and the remaining records.
    example = router.add_example(stored["destinations"][0]["name"], "how rich am I")
    assert_success(router.request("DELETE", f"/examples/{example['example_id']}"))
    router.wait_until_idle()
    assert_routes()


def assert_history_intact(router, stored):
    """Assert that the stored entries are listed, and that each undo does what the release's did."""
    assert_superset(router.get("/history", limit=200)["entries"], stored.get("history", []))
    for undo in stored.get("undo", []):
        response = router.request("POST", f"/history/{undo['entry']}/undo", json={})
        assert_superset(assert_success(response)["changes"], undo["changes"])


@pytest.mark.parametrize("release", RELEASES)
def test_released_data_directory_opens_intact(release, tmp_path, vosk_model, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HISTORY_DAYS", 36_500)  # the fixtures' entries must not expire
    with tarfile.open(RELEASES_DIRECTORY / release / "data.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    expected = load_expected(release)
    with InProcessServer(tmp_path, model=str(vosk_model)) as server:
        call = server.client(expected["key"]).get("/v1/routers/bank/references/line-7")
        assert assert_success(call)["destination"] == "hours"
        for name, stored in expected["routers"].items():
            router = RouterClient(server, name)
            assert_contents_intact(router, stored)
            links = {each.get("next_router") for each in stored["destinations"]} - {None, name}
            assert set(router.get()["unapproved_links"]) == links
            assert_history_intact(router, stored)
            assert_expired_training_retained(router, stored)


def test_history_edits_lose_stored_defaults_as_the_config_does():
    end_ms, ring_seconds = (["settings", "dialogue", name] for name in ("end_ms", "ring_seconds"))
    details = {"edits": [[end_ms, 1200, 800], [end_ms, 800, 500], [ring_seconds, 30, 800]]}
    formats.upgrade_history_details(details)
    assert [values for _, *values in details["edits"]] == [[1200, None], [None, 500], [30, 800]]


@pytest.mark.parametrize("release", RELEASES)
def test_released_archives_open_intact(release, server):
    routers = []
    for name, stored in load_expected(release)["routers"].items():
        # The sub-menu keeps its name, since the other routers link to it.
        routers.append(router := RouterClient(server, name if name == "cards" else None))
        archive = (RELEASES_DIRECTORY / release / f"{name}.callrouter").read_bytes()
        assert_success(router.request("PUT", "/archive", content=archive))
        assert_contents_intact(router, stored)
        assert_expired_training_retained(router, stored)
    for router in reversed(routers):
        assert_success(router.request("DELETE"))
