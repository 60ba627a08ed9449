"""The Prometheus configuration and alert rules, run by promtool."""

import subprocess
from pathlib import Path

import pytest

DIRECTORY = Path(__file__).parent


@pytest.mark.parametrize(
    "arguments",
    [
        ("test", "rules", DIRECTORY / "alerts_test.yml"),
        ("check", "config", "--syntax-only", DIRECTORY.parents[1] / "deploy" / "prometheus.yml"),
    ],
    ids=["rules", "config"],
)
def test_promtool_succeeds(arguments):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
