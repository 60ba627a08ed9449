"""Routes that evaluate a router offline: regression tests (checks) and the shadow mode report."""

import time
from typing import Annotated

from fastapi import Query
from pydantic import Field

from callrouter.service.actions import regression_tests
from callrouter.service.actions.shadow import ShadowReport, compute_shadow_report
from callrouter.service.domain.check_definitions import CheckDefinition
from callrouter.service.domain.errors import NotFound
from callrouter.service.domain.responses import ApiResponse
from callrouter.service.pipeline.regression_tests import CheckResult
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.web.routing import RouterDependency, create_authenticated_routes

routes = create_authenticated_routes("operator", "Checks")


class RegressionTestRequest(CheckDefinition):
    call_id: str | None = Field(default=None, examples=[None])
    """A stored call to use instead of `text`.

    `destination` then defaults to the call's true destination, or else its first option.
    """

    def count_inputs(self) -> int:
        return super().count_inputs() + (self.call_id is not None)


class RegressionTestListResponse(ApiResponse):
    checks: list[CheckResult]
    """The failing ones first."""
    failing: int
    pending: bool
    """True while a rebuild is due, after which the results may differ."""


async def _get_test_results(replica: RouterInstance) -> list[CheckResult]:
    await replica.wait_for_rebuild()
    return await replica.monitor.get_check_results()


@routes.get("/checks")
async def run_checks(replica: RouterDependency) -> RegressionTestListResponse:
    """Run every check against the current model, and list the results."""
    results = sorted(await _get_test_results(replica), key=lambda result: result.passed)
    failing_count = sum(not result.passed for result in results)
    return RegressionTestListResponse(
        checks=results, failing=failing_count, pending=replica.has_pending_work
    )


@routes.post("/checks", status_code=201)
async def add_check(replica: RouterDependency, given: RegressionTestRequest) -> CheckResult:
    """Add a check: a request or a dialogue, and where it must end. It is never trained on."""
    if given.call_id is not None:
        given.text, destination = await regression_tests.get_call_text_and_destination(
            replica, given.call_id
        )
        if "destination" not in given.model_fields_set:
            given.destination = destination
    id = await regression_tests.add_regression_test(replica, given, given.call_id)
    for result in await _get_test_results(replica):
        if result.check_id == id:
            return result
    raise NotFound("The check was removed as soon as it was added.")


@routes.delete("/checks/{check_id}", status_code=204)
async def remove_check(replica: RouterDependency, check_id: str) -> None:
    await regression_tests.remove_regression_test(replica, check_id)


@routes.get("/shadow")
async def get_shadow_report(
    replica: RouterDependency, days: Annotated[int, Query(ge=1, le=366)] = 30
) -> ShadowReport:
    """Report the router's accuracy on the calls that it ranked in shadow mode."""
    return await compute_shadow_report(replica.store, time.time() - days * 86_400)
