"""Crash recovery under load."""

from threadpoolctl import threadpool_limits

from harness.crashes import COMPONENTS, run_crash_test


def test_service_recovers_from_each_component_crash_under_load(tmp_path, vosk_model):
    with threadpool_limits(1):
        assert run_crash_test(tmp_path, vosk_model, round_count=len(COMPONENTS)) > 10 * len(
            COMPONENTS
        )
