"""Routing accuracy on recorded calls through HTTP, with simulated caller feedback.

Without an examples.csv beside the calls, each destination's first recording is its only example.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from callrouter.service.domain.options import count_usable_cores
from callrouter.service.importers import read_path
from harness.routers import RouterClient, assert_success
from harness.servers import Server


def play_call(router, row):
    """Post the call in `row` and its choice. Return (top-1 correct, offered, rejected)."""
    call = router.post_call(row.audio.read(2**24))
    offered = [option["destination"] for option in call["options"]]
    if call["action"] == "offer":  # as in a dialogue, a rejected caller is not asked
        assert_success(
            router.post_choice(call, row.destination if row.destination in offered else None)
        )
    return offered[:1] == [row.destination], row.destination in offered, call["action"] == "reject"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds calls.csv")
    parser.add_argument("serve", nargs=argparse.REMAINDER, help="options for `callrouter serve`")
    arguments = parser.parse_args()
    rows, examples = (
        read_path(arguments.directory / "calls.csv").rows,
        arguments.directory / "examples.csv",
    )
    options = "--workers", count_usable_cores(), *arguments.serve
    with tempfile.TemporaryDirectory() as data, Server(data, *options) as server:
        router = RouterClient(server).update_settings()
        if examples.exists():
            assert_success(
                router.request("POST", "/imports?filename=e.csv", content=examples.read_bytes())
            )
        else:
            for row in {row.destination: row for row in reversed(rows)}.values():
                router.add_example(row.destination, row.audio.read(2**24))
                rows.remove(row)
        router.wait_until_idle()
        with ThreadPoolExecutor(count_usable_cores()) as callers:
            results = list(callers.map(lambda row: play_call(router, row), rows))
    print("| calls | first option right | among the three | rejected |")
    for name, subset in ("first 50", results[:50]), ("last 100", results[-100:]), ("all", results):
        percentages = (
            f"{100 * sum(column) / len(subset):.1f}" for column in zip(*subset, strict=True)
        )
        print(f"| {name if name != 'all' else len(subset)} | {' | '.join(percentages)} |")


if __name__ == "__main__":
    main()
