"""A router's configuration as YAML: export, preview, apply and the commands."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from callrouter.service.actions import configuration
from callrouter.service.domain.config import Config
from callrouter.service.domain.config_document import ConfigDocument, export_config, format_yaml
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.errors import InvalidInput, TooLarge
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.importers.yaml_reader import parse_yaml_model
from harness.routers import RouterClient, assert_success
from tests.commands import run_cli, run_cli_on_router


def parse_document(text):
    return parse_yaml_model("a.yml", text, ConfigDocument)


def get_yaml(router):
    return router.request("GET", "/config").text


def put_config(router, document, etag=None, **parameters):
    content = document if isinstance(document, str) else yaml.safe_dump(document)
    headers = {"If-Match": etag} if etag else {}
    return router.request("PUT", "/config", content=content, params=parameters, headers=headers)


def count_entries(router):
    return router.get("/history")["total"]


texts = st.sampled_from(["no", "null", "~", "0100", "+15550100", "9:00", "<<", "# a: b"]) | st.text(
    st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=8
).map("a{}".format)


@given(st.lists(st.builds(Destination, name=texts, prompt=texts, target=texts), max_size=4), texts)
def test_yaml_round_trips_any_text_in_stable_order(destinations, greeting):
    destinations = {each.name: each for each in destinations}
    settings, documents = RouterSettings(dialogue={"greeting": greeting}), set()
    for ordered in (destinations.values(), reversed(destinations.values())):
        config = Config(settings=settings)
        list(map(config.add_destination, ordered))
        documents.add(format_yaml(export_config(config, [])))
    [text] = documents
    document = parse_document(text)
    assert document.settings.model_dump() == settings.model_dump()
    assert {name: (each.prompt, each.target) for name, each in document.destinations.items()} == {
        name: (each.prompt, each.target) for name, each in destinations.items()
    }


def test_yaml_scalars_are_read_as_written():
    document = parse_document(
        "settings: {fallback: +15550100, holidays: NO, k: 2, frozen: yes}\n"
        "destinations:\n  no: &desk {target: 0100, key: 1}\n  on: {<<: *desk, key: 2}\n  empty:\n"
    )
    settings, destinations = document.settings, document.destinations
    assert (settings.fallback, settings.holidays, settings.k) == ("+15550100", "NO", 2)
    assert [(name, each.target, each.key) for name, each in destinations.items()] == [
        ("no", "0100", "1"),
        ("on", "0100", "2"),
        ("empty", None, None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must be a YAML mapping"),
        ("settings: {k: 2}", "destinations: Field required"),
        ("destinations:\n  a:\n    traget: 1", "line 3: destinations.a.traget"),
        ("destinations:\n  a: {}\n  a: {}", "line 3: 'a' is given twice"),
        ("destinations: {}\nchecks:\n- text: hi", "line 3: checks.0: give `destination`"),
        ("version: 2\ndestinations: {}", "line 1: version"),
        ("destinations: &a {b: *a}", "past the limits"),
    ],
)
def test_invalid_yaml_error_names_line(text, message):
    with pytest.raises((InvalidInput, TooLarge), match=message):
        parse_document(text)


def test_export_applies_without_change_and_copies_router(server, bank):
    bank.update_settings(fallback="100", terms={"CARD": ["gold"]}, dialogue={"greeting": "Hi."})
    bank.add_example("lost_card", "card 4111 1111 1111 1111 is gone")
    details = {
        "announcements": [{"text": "Expect a wait.", "ends_at": "2099-01-01T00:00:00Z"}],
        "collect": [
            {"name": "account", "prompt": "Your account?", "min_digits": 4, "max_digits": 8}
        ],
    }
    assert_success(bank.request("PATCH", "/destinations/balance", json=details))
    tree = {"tree": "[PAY pay [AMOUNT $20] now]"}
    assert_success(bank.request("POST", "/destinations/pay_bill/examples", json=tree))
    for check in ({"text": "two pizzas", "destination": None}, {"turns": ["", {"keys": "0"}]}):
        assert_success(bank.request("POST", "/checks", json=check))
    response, entry_count = bank.request("GET", "/config"), count_entries(bank)
    assert assert_success(put_config(bank, response.text, response.headers["ETag"]))["total"] == 0
    assert count_entries(bank) == entry_count

    copy = RouterClient(server)
    assert put_config(copy, "destinations: {a: {alternative: b}}").status_code == 422
    assert copy.request("GET").status_code == 404
    assert put_config(copy, response.text).headers["ETag"] == response.headers["ETag"]
    assert get_yaml(copy) == response.text
    assert copy.get("/destinations/balance") == bank.get("/destinations/balance")
    assert_success(copy.request("DELETE"))


def test_apply_renames_keeps_calls_and_is_one_undoable_entry(bank):
    call = bank.complete_call("my card is gone", "lost_card")
    original, entry_count = get_yaml(bank), count_entries(bank)
    document = yaml.safe_load(original)
    destinations = document["destinations"]
    destinations["cards"] = destinations.pop("lost_card") | {"target": "200"}
    destinations["money"] = {"renamed_from": "balance", "examples": ["What's left?"]}
    destinations["loans"] = {"examples": ["I need a loan"], "alternative": "money"}
    del destinations["balance"], destinations["hours"]
    preview = assert_success(put_config(bank, document, preview=True))
    assert get_yaml(bank) == original and "hours is deleted" in preview["warnings"][0]

    response = put_config(bank, document, preview["etag"])
    assert assert_success(response)["changes"] == preview["changes"]
    renames = [
        (each["before"], each["after"]) for each in preview["changes"] if each["field"] == "name"
    ]
    assert renames == [("lost_card", "cards"), ("balance", "money")]
    assert bank.get(f"/calls/{call['call_id']}")["destination"] == "cards"
    assert count_entries(bank) == entry_count + 1
    assert assert_success(put_config(bank, document))["total"] == 0
    assert_success(
        bank.request("POST", f"/history/{response.headers['History-Entry']}/undo", json={})
    )
    assert get_yaml(bank) == original


def test_stale_etag_gets_412_after_edit_but_not_after_call(bank):
    response = bank.request("GET", "/config")
    bank.complete_call("my card is gone", "lost_card")
    assert_success(put_config(bank, response.text, f"W/{response.headers['ETag']}"))
    bank.add_example("balance", "what is left")
    assert put_config(bank, response.text, response.headers["ETag"]).status_code == 412
    assert "what is left" in get_yaml(bank)


@pytest.mark.parametrize("removes_examples", [False, True])
def test_preview_runs_checks_as_apply_does(bank, removes_examples):
    document = yaml.safe_load(get_yaml(bank))
    destinations = document["destinations"]
    destinations["pizza"] = {"examples": ["two pizzas please", "order a pizza"], "target": "300"}
    if removes_examples:
        destinations["hours"]["examples"] = destinations["balance"].pop("examples")
    document["checks"] = [
        {"text": "check my account balance", "destination": "balance"},
        {"turns": ["order a pizza", "yes"], "destination": "pizza", "target": "300"},
    ]
    preview = assert_success(put_config(bank, document, preview=True))
    assert preview["failing"] == removes_examples
    assert bank.post_call("check my account balance")["options"][0]["destination"] == "balance"
    assert assert_success(put_config(bank, document))["checks"] == preview["checks"]


def test_preview_of_large_router_deletes_destination_without_replay(bank, monkeypatch):
    monkeypatch.setattr(configuration, "MAX_SYNC_REBUILD_TRIALS", 0)
    monkeypatch.delattr(configuration, "load_model_before")
    document = yaml.safe_load(get_yaml(bank.wait_until_idle()))
    examples = document["destinations"].pop("balance")["examples"]
    document["destinations"]["money"] = {"examples": ["how much money is in my account"]}
    document["checks"] = [{"text": examples[0], "destination": "money"}]
    preview = assert_success(put_config(bank, document, preview=True))
    assert "balance is deleted" in preview["warnings"][0] and preview["failing"] == 0


def test_dialogue_check_ignores_hours_follows_links_and_stores_nothing(bank, make_router):
    cards = make_router().add_examples({"stolen": ["it was stolen"], "broken": ["it is broken"]})
    assert_success(cards.request("PATCH", "/destinations/stolen", json={"target": "201"}))
    link = {"outcome": "router", "next_router": cards.name, "key": "1"}
    assert_success(bank.request("PATCH", "/destinations/lost_card", json=link))
    bank.update_settings(fallback="100", hours="daily closed", time_zone="UTC")
    checks = [
        {"turns": [{"keys": "1"}, "it was stolen", "yes"], "target": "201"},
        {"turns": ["operator"], "ending": "fallback"},
        {"turns": ["what is my balance", "no"]},
    ]
    results = [assert_success(bank.request("POST", "/checks", json=check)) for check in checks]
    assert [result["passed"] for result in results] == [True, True, False]
    assert_success(cards.request("PATCH", "/destinations/stolen", json={"target": "202"}))
    assert bank.get("/checks")["checks"][0]["problem"] == "It dials 202."
    assert bank.get("/calls")["total"] == cards.get("/calls")["total"] == 0


def test_config_commands_have_exit_codes_for_ci(bank, tmp_path):
    path = tmp_path / "bank.yml"
    run_cli_on_router(bank, "config", "export", path)
    assert "Changes: 0" in run_cli_on_router(bank, "config", "diff", path, "--exit-code")
    path.write_text(path.read_text().replace("settings:\n", "settings:\n  k: 2\n"))
    with pytest.raises(AssertionError, match="Changes: 1"):
        run_cli_on_router(bank, "config", "diff", path, "--exit-code")
    run_cli_on_router(bank, "config", "diff", path)
    run_cli_on_router(bank, "config", "apply", path, "--yes")
    assert bank.get()["k"] == 2
    path.write_text(path.read_text() + "checks:\n- {text: I lost my card, destination: hours}\n")
    with pytest.raises(AssertionError, match="It goes to lost_card"):
        run_cli_on_router(bank, "config", "diff", path)
    with pytest.raises(InvalidInput, match="checks fail"):
        run_cli_on_router(bank, "config", "apply", path, "--yes")
    assert bank.get("/checks")["checks"] == []


def test_diff_of_new_router_keeps_its_key_and_apply_keeps_its_settings(server, tmp_path):
    router, path = RouterClient(server), tmp_path / "new.yml"
    path.write_text("settings: {k: 2}\ndestinations: {}\n")
    grant = {"role": "operator", "router": router.name}
    key = assert_success(server.operator.post("/v1/keys", json=grant))["key"]
    env = {"CALLROUTER_URL": server.url, "CALLROUTER_OPERATOR_KEY": key}
    run_cli("config", "diff", path, "--router", router.name, env=env)
    assert router.request("GET").status_code == 404
    run_cli("config", "apply", path, "--router", router.name, "--yes", env=env)
    assert router.get()["k"] == 2
    assert_success(router.request("DELETE"))
    assert server.client(key).get("/v1/service").status_code == 401
