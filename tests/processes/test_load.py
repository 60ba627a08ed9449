"""The load generator and its latency statistics."""

import json
import time

import pytest

from callrouter.service.importers import Row
from callrouter.service.importers.storage import wrap_bytes
from callrouter.service.load.callers import LoadCallResult
from callrouter.service.load.report import estimate_omitted_latencies, summarize_results
from callrouter.service.load.session import LoadTestPlan, run_load_test
from callrouter.service.load.traffic import RunLimit, find_max_rate, run_closed_loop, run_open_loop
from harness.routers import BANK_EXAMPLES, assert_success
from harness.servers import IVR_KEY
from harness.speech import synthesize_speech
from tests.commands import run_cli_on_server, write_examples_csv


def run_load_command(server, *arguments):
    return json.loads(run_cli_on_server(server, "load", *arguments, "--json"))


def list_temporary_routers(server):
    routers = assert_success(server.operator.get("/v1/routers"))["routers"]
    return [router["name"] for router in routers if router["name"].startswith("load-")]


def test_load_trains_temporary_router_on_held_out_calls(server, tmp_path):
    [run] = run_load_command(
        server, write_examples_csv(tmp_path / "a.csv", BANK_EXAMPLES), "--rate", 50
    )["runs"]
    assert (run["calls"], run["errors"]) == (8, {})
    assert sum(run["actions"].values()) == 8
    assert not list_temporary_routers(server)


def test_load_trains_existing_router_only_with_teach_flag(server, bank, tmp_path):
    (tmp_path / "lost_card").mkdir()
    (tmp_path / "lost_card" / "1.wav").write_bytes(synthesize_speech("I lost my card"))
    arguments = tmp_path, "--router", bank.name, "--count", 2, "--concurrency", 2
    [run] = run_load_command(server, *arguments)["runs"]
    assert (run["calls"], run["first_right"]) == (2, 1.0)
    assert (bank.get()["trials"], bank.get("/calls")["total"]) == (12, 0)
    assert not list_temporary_routers(server)
    assert "100.0%" in run_cli_on_server(server, "load", *arguments, "--teach")
    assert bank.get()["trials"] == 14
    [run] = run_load_command(server, *arguments, "--teach", "--stream")["runs"]
    assert (run["calls"], run["first_right"], run["errors"]) == (2, 1.0, {})
    assert bank.get()["trials"] == 16
    [run] = run_load_command(server, *arguments, "--dialogue")["runs"]
    assert (run["actions"], run["ended_right"], run["errors"]) == ({"transfer": 2}, 1.0, {})
    assert bank.get()["trials"] == 16


def test_load_dialogue_sends_no_call_to_linked_router(server, make_router, bank, tmp_path):
    router = make_router(vocabulary="generic")
    router.add_examples({"cards": ["I lost my card"], "jobs": ["are you hiring"]})
    link = {"outcome": "router", "next_router": bank.name}
    assert_success(router.request("PATCH", "/destinations/cards", json=link))
    path = write_examples_csv(tmp_path / "a.csv", {"cards": ["I lost my card"]})
    [run] = run_load_command(server, path, "--router", router.name, "--dialogue")["runs"]
    assert (run["actions"], run["ended_right"]) == ({"continued": 1}, 1.0)
    assert bank.get("/calls")["total"] == 0


async def test_load_counts_errors_by_code(server, router):
    rows = [Row("", audio=wrap_bytes("1.wav", b"not audio")), Row("", text="hello")]
    url, headers = server.url + router.path, {"Authorization": f"Bearer {IVR_KEY}"}
    [run] = (await run_load_test(url, headers, rows, LoadTestPlan(RunLimit(4)))).runs
    assert (run.calls, run.errors, run.first_right) == (4, {"unsupported": 2}, None)


async def test_open_loop_schedule_ignores_stalls():
    scheduled_times = []

    async def place_call(due):
        scheduled_times.append(due)
        time.sleep(0.02)
        return LoadCallResult("a", 0.02)

    report = await run_open_loop(place_call, 1000, RunLimit(max_seconds=0.01))
    assert report.calls == 10
    assert scheduled_times[-1] - scheduled_times[0] <= 0.01


async def test_closed_loop_stops_at_call_count():
    async def place_call(due):
        return LoadCallResult("a", 0.1, "offer", ("b", "a"))

    report = await run_closed_loop(place_call, 3, RunLimit(max_calls=7))
    assert (report.calls, report.first_right, report.offered_right) == (7, 0, 1)


def test_summary_corrects_coordinated_omission():
    assert estimate_omitted_latencies([1, 1, 1, 4.5]) == [3.5, 2.5, 1.5]
    outcomes = [LoadCallResult("", 0.125)] * 99 + [LoadCallResult("", 12.5)]
    assert summarize_results(outcomes, 1).latency_ms["p90"] == 125
    assert summarize_results(outcomes, 1, self_paced=True).latency_ms["p90"] > 9000


def test_summary_counts_timeout_as_slowest():
    report = summarize_results(
        [LoadCallResult("", 0.1)] * 9 + [LoadCallResult("", error="timeout")], 1
    )
    assert (report.latency_ms["p90"], report.latency_ms["p95"]) == (100, None)
    assert report.throughput == 9 and not report.meets_budget(1000)


@pytest.mark.parametrize("first_guess", [3, 30, 60])
async def test_rate_search_converges_on_max_rate(first_guess):
    async def run(rate):
        return summarize_results([LoadCallResult("", rate / 100)], 1, rate)

    best, _ = await find_max_rate(run, first_guess, budget_ms=400)
    assert 36 <= best <= 40
    assert (await find_max_rate(run, first_guess, budget_ms=0))[0] is None
