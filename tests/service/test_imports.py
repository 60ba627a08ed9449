"""Bulk import over HTTP."""

import io
import json
import zipfile

from harness.routers import assert_success
from harness.speech import synthesize_speech
from tests.commands import run_cli_on_server

TABLE = """\
text,destination,prompt,target
I lost my card,lost_card,a lost card,tel:+15550100
I LOST my card!,lost_card,,
my pin is 4821,lost_card,,
pay the gas bill,bills,,
"""
NDJSON_HEADERS = {"Accept": "application/x-ndjson"}


def post_import(router, data, filename="a.csv", headers=None, **parameters):
    parameters["filename"] = filename
    return router.request("POST", "/imports", content=data, params=parameters, headers=headers)


def build_zip(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def is_empty(router):
    state = router.get()
    return state["trials"] == state["destinations"] == 0


def test_import_preview_matches_import_without_changes(router):
    preview = assert_success(post_import(router, TABLE, preview=True))
    assert is_empty(router)
    assert (preview["rows"], preview["new"], preview["known"]) == (4, 3, 1)
    assert assert_success(post_import(router, TABLE)) == preview | {"preview": False}
    first = router.post_call("my card is lost")["options"][0]
    assert (first["prompt"], first["target"]) == ("a lost card", "tel:+15550100")


def test_import_is_idempotent(router):
    audio = synthesize_speech("I would like to check my balance")
    files = {
        "a.csv": "audio,text,destination\n1.wav,,balance\n,my pin is 4821,pin\n",
        "1.wav": audio,
    }
    assert assert_success(post_import(router, build_zip(files), "a.zip"))["new"] == 2
    router.post_call(synthesize_speech("something else is heard in between", "rms"))
    for preview in True, False:
        repeated_import = assert_success(
            post_import(router, build_zip(files), "a.zip", preview=preview)
        )
        assert (
            repeated_import["new"],
            repeated_import["known"],
            repeated_import["recordings"],
        ) == (0, 2, 1)
    assert router.get()["trials"] == 2


def test_import_reports_invalid_row_and_stores_nothing(router):
    error_response = post_import(router, TABLE + "hello,,,\n")
    assert error_response.status_code == 422
    assert "a.csv, line 6: there is no destination" in error_response.json()["error"]["message"]
    files = {"a/1.wav": synthesize_speech("I lost my card"), "b/2.wav": b"not audio"}
    error_response = post_import(router, build_zip(files), "a.zip")
    assert error_response.status_code == 415
    assert "b/2.wav" in error_response.json()["error"]["message"]
    assert is_empty(router)


def test_import_streams_progress_then_result_or_error(router):
    failed = post_import(router, build_zip({"b/2.wav": b"not audio"}), "a.zip", NDJSON_HEADERS)
    assert json.loads(failed.text.splitlines()[-1])["error"]["code"] == "unsupported"
    *progress, last = map(
        json.loads, post_import(router, TABLE, headers=NDJSON_HEADERS).text.splitlines()
    )
    assert progress[0] == {"done": 0, "total": 4}
    assert last["result"]["new"] == router.get()["trials"] == 3


def test_import_preview_enforces_destination_limit(router):
    table = "text,destination\n" + "".join(f"hello,d{n}\n" for n in range(1001))
    assert post_import(router, table, preview=True).status_code == 413


def test_import_requires_operator_key(server, router):
    reply = server.ivr.post(f"{router.path}/imports?filename=a.csv", content=TABLE)
    assert reply.status_code == 403


def test_import_flags_and_excludes_small_talk(server, router, tmp_path):
    table = TABLE + "hi there,opener,,\nwho built you,chitchat/ask_maker,,\n"
    destinations = assert_success(post_import(router, table, preview=True))["destinations"]
    advised = [each["name"] for each in destinations if each["advice"]]
    assert advised == ["opener", "chitchat/ask_maker"]
    assert post_import(router, table, leave_out="missing").status_code == 422
    assert assert_success(post_import(router, table, leave_out=advised))["rows"] == 4
    (tmp_path / "a.csv").write_text(table)
    run_cli_on_server(
        server, "import", tmp_path / "a.csv", "-r", router.name, "-y", "--leave-out", "suggested"
    )
    assert router.get()["destinations"] == 2


def test_import_sets_destination_fields_and_normalizes_names(bank):
    table = (
        "text,destination,Priority,Pinned phrases,Opening hours,Time zone,Alternative,"
        "Outcome,Message\n"
        "card gone,Lost Card.,yes,stolen|fraud,Mon-Fri 9-17,europe/paris,BALANCE,Hang up,Bye.\n"
    )
    assert_success(post_import(bank, table))
    expected = {"priority": True, "phrases": ["stolen", "fraud"], "time_zone": "Europe/Paris"}
    expected |= {"alternative": "balance", "outcome": "hang_up", "examples": 4}
    assert bank.get("/destinations/lost_card").items() >= expected.items()
    assert_success(post_import(bank, "text,destination,priority\ncard gone,lost_card,no\n"))
    expected["priority"] = False
    assert bank.get("/destinations/lost_card").items() >= expected.items()


def test_import_preview_lists_changed_target(router):
    assert_success(post_import(router, TABLE))
    preview = assert_success(
        post_import(router, TABLE.replace("+15550100", "+15550199"), preview=True)
    )
    [change] = preview["changes"]
    assert (preview["new"], change["name"], change["field"]) == (0, "lost_card", "target")
    assert (change["before"], change["after"]) == ("tel:+15550100", "tel:+15550199")
