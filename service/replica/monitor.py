"""Monitors a router for failing regression tests and rising decline rates."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.pipeline.regression_tests import CheckResult
from callrouter.service.store.meta import RouterMeta

log = logging.getLogger(__name__)

DEBOUNCE_SECONDS = 1  # a burst of edits triggers one run
FEEDBACK_CHECK_INTERVAL_SECONDS = 60  # when only caller feedback changed the model


class RouterMonitor:
    def __init__(
        self, pipeline: Pipeline, run_checks: Callable[[], Awaitable[list[CheckResult]]]
    ) -> None:
        self.decline_alerts: dict[str, float] = {}
        """Destination name -> decline rate, for destinations whose rate has risen."""
        self.failing_checks: list[CheckResult] = []
        """The checks that failed in the latest run."""
        self._pipeline = pipeline
        self._run_checks = run_checks
        self._results: list[CheckResult] = []
        self._edit_version: object = None
        self._model_version: object = None
        self._checked_version: object = None
        self._changed, self._edited = asyncio.Event(), asyncio.Event()
        self._lock = asyncio.Lock()

    def update_state(self, meta: RouterMeta) -> None:
        """Schedule the checks if `meta` changed. Called after each journal sync."""
        self._update_decline_alerts()
        if self._edit_version != (
            edit_version := (
                meta.config_version,
                meta.adaptation_version,
                meta.checkpoint_generation,
            )
        ):
            self._edit_version = edit_version
            self._edited.set()
        if self._model_version != (model_version := (edit_version, meta.trial_count)):
            self._model_version = model_version
            self._changed.set()

    async def get_check_results(self) -> list[CheckResult]:
        """Return the results of all checks on the current model, running them if stale."""
        async with self._lock:
            model_version, config = self._model_version, self._pipeline.config
            # A scripted dialogue may continue in a linked router, whose changes are not tracked.
            has_links = any(each.next_router for each in config.destinations.values())
            if self._checked_version != model_version or has_links:
                self._results, self._checked_version = (
                    await self._run_checks(),
                    model_version,
                )
                self._update_failing_checks()
            return self._results

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            await asyncio.sleep(DEBOUNCE_SECONDS)
            self._changed.clear()
            self._edited.clear()
            try:
                await self.get_check_results()
            except Exception:
                log.exception("The checks of router %s cannot be run.", self._pipeline.name)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(FEEDBACK_CHECK_INTERVAL_SECONDS):
                    await self._edited.wait()

    def _update_failing_checks(self) -> None:
        previous_failures = {result.check_id for result in self.failing_checks}
        self.failing_checks = [result for result in self._results if not result.passed]
        if new_failures := [
            result.check_id
            for result in self.failing_checks
            if result.check_id not in previous_failures
        ]:
            fields = {"router": self._pipeline.name, "checks": new_failures}
            log.warning("Checks have begun to fail.", extra={"fields": fields})

    def _update_decline_alerts(self) -> None:
        pipeline = self._pipeline
        decline_rates = pipeline.model.get_decline_alerts().items()
        alerts = {
            name: rate
            for id, rate in decline_rates
            if (name := pipeline.config.get_destination_name(id))
        }
        for name in alerts.keys() - self.decline_alerts.keys():
            fields = {"router": pipeline.name, "destination": name, "share": round(alerts[name], 2)}
            log.warning("A destination's decline rate has risen.", extra={"fields": fields})
        self.decline_alerts = alerts
