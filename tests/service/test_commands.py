"""CLI commands against a running service."""

import csv
import json
import re

import pytest
import typer

from callrouter.service.cli import app
from callrouter.service.cli.client import ServiceClient
from callrouter.service.domain.errors import (
    InvalidInput,
    NotFound,
    ServiceError,
    Unauthorized,
    Unavailable,
)
from harness.routers import BANK_EXAMPLES, RouterClient
from harness.servers import OPERATOR_KEY, find_free_port
from harness.speech import synthesize_speech
from tests.commands import run_cli, run_cli_on_router, write_examples_csv


@pytest.fixture
def uncreated_router(server):
    router = RouterClient(server)
    yield router
    router.request("DELETE")


def test_teach_creates_router_from_text_and_recordings(uncreated_router, tmp_path):
    (tmp_path / "1.wav").write_bytes(synthesize_speech("I lost my card"))
    name = "cards/[lost] 100%"
    output = run_cli_on_router(
        uncreated_router, "teach", name, "it was stolen", tmp_path / "1.wav", "--target", "tel:+1"
    )
    assert '"it was stolen"' in output and "lost my card" in output
    [destination] = uncreated_router.get("/destinations")["destinations"]
    assert (destination["name"], destination["examples"], destination["target"]) == (
        name,
        2,
        "tel:+1",
    )
    assert name in run_cli_on_router(uncreated_router, "call", tmp_path / "1.wav")


def test_teach_rejects_missing_recording(uncreated_router):
    with pytest.raises(InvalidInput, match="no recording"):
        run_cli_on_router(uncreated_router, "teach", "cards", "hello", "lost card.wav")
    assert uncreated_router.request("GET").status_code == 404


def test_call_trains_only_with_choice(bank):
    trials = bank.get()["trials"]
    assert "nothing was learned" in run_cli_on_router(bank, "call", "my card is lost")
    with pytest.raises(InvalidInput, match="was not offered"):
        run_cli_on_router(bank, "call", "my card is lost", "--choose", "9")
    assert bank.get()["trials"] == trials
    for answer, learned in [("1", "lost_card"), ("lost_card", "lost_card"), ("none", None)]:
        call = json.loads(
            run_cli_on_router(bank, "call", "my card is lost", "--choose", answer, "--json")
        )
        assert bank.get(f"/calls/{call['call_id']}")["destination"] == learned
    assert bank.get()["trials"] == trials + 3


def test_import_previews_and_requires_confirmation(uncreated_router, tmp_path):
    table = write_examples_csv(tmp_path / "a.csv", BANK_EXAMPLES)
    assert "would add 12 of 12" in run_cli_on_router(uncreated_router, "import", table, "--preview")
    with pytest.raises(InvalidInput, match="--yes"):
        run_cli_on_router(uncreated_router, "import", table)
    assert uncreated_router.request("GET").status_code == 404
    assert "added 12 of 12" in run_cli_on_router(uncreated_router, "import", table, "--yes")
    assert "added 0 of 12" in run_cli_on_router(uncreated_router, "teach", table)


def test_teach_reports_row_of_invalid_recording(router, tmp_path):
    (tmp_path / "1.wav").write_text("not audio")
    (tmp_path / "a.csv").write_text("audio,text,destination\n,hello,a\n1.wav,,b\n")
    with pytest.raises(ServiceError, match=r"a\.csv, line 3: .*Nothing was imported"):
        run_cli_on_router(router, "teach", tmp_path / "a.csv")
    assert router.get()["trials"] == 0


def test_export_round_trip_preserves_rankings(bank, uncreated_router, tmp_path):
    bank.complete_call("my card has gone", "lost_card")
    file = tmp_path / "backup.zip"
    run_cli_on_router(bank.wait_until_idle(), "export", file)
    assert file.stat().st_mode & 0o077 == 0
    with pytest.raises(InvalidInput, match="Replace"):
        run_cli_on_router(bank, "export", file)
    run_cli_on_router(bank, "export", tmp_path / "calls.csv")
    [row] = csv.DictReader((tmp_path / "calls.csv").read_text("utf-8-sig").splitlines())
    assert (row["transcript"], row["destination"]) == ("my card has gone", "lost_card")
    run_cli_on_router(uncreated_router, "import", file)
    assert uncreated_router.get_rankings() == bank.get_rankings()


def test_failed_export_keeps_existing_file(uncreated_router, tmp_path):
    (tmp_path / "old").write_text("precious")
    with pytest.raises(NotFound):
        run_cli_on_router(uncreated_router, "export", tmp_path / "old", "--yes")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_undo_reverts_example_call_and_period(bank):
    before = bank.get_rankings()
    example = re.search(
        r"example (\w+)", run_cli_on_router(bank, "teach", "hours", "my card is gone")
    )[1]
    run_cli_on_router(bank, "undo", "--example", example)
    run_cli_on_router(bank, "undo", "--call", bank.complete_call("money left", "hours")["call_id"])
    assert bank.wait_until_idle().get_rankings() == before
    with pytest.raises(InvalidInput, match="not an id"):
        run_cli_on_router(bank, "undo", "--call", "..")
    with pytest.raises(InvalidInput, match="examples: 12"):
        run_cli_on_router(bank, "undo", "--since", "1h")
    assert "nothing" in run_cli_on_router(bank, "undo", "--since", "2001-01-01", "--until", "1h")
    run_cli_on_router(bank, "undo", "--since", "1h", "--yes")
    assert bank.get()["trials"] == 0


def test_client_sends_data_directory_key_only_to_loopback(bank, tmp_path):
    (tmp_path / "operator.key").write_text(OPERATOR_KEY)
    local = "--data", tmp_path, "--url", bank.server.url, "--router", bank.name
    assert "lost_card" in run_cli("call", "I lost my card", *local)
    with pytest.raises(Unauthorized, match="another machine"):
        # the constructor does not connect
        ServiceClient("http://127.0.0.1.invalid", tmp_path, None)


def test_connection_error_includes_url():
    url = f"http://127.0.0.1:{find_free_port()}"
    with pytest.raises(Unavailable, match=f"Cannot reach {url}"):
        run_cli("call", "hello", "--url", url, "--operator-key", "key")


def test_every_option_has_environment_variable():
    for command in typer.main.get_command(app).commands.values():
        for parameter in command.params:
            if parameter.param_type_name == "option":
                name = parameter.opts[0].removeprefix("--")
                assert parameter.envvar == f"CALLROUTER_{name.upper().replace('-', '_')}"
