"""Runs an operator's regression tests through the pipeline, without storing or training."""

from callrouter.service.domain.config import Config, RegressionTest
from callrouter.service.domain.dialogue_tests import DialogueTest
from callrouter.service.domain.responses import ApiResponse, RoutingResponse
from callrouter.service.pipeline.pipeline import Pipeline
from callrouter.service.pipeline.routing_policy import TurnContext

_TEST_TURN = TurnContext(is_regression_test=True)


class CheckResult(ApiResponse):
    check_id: str
    text: str
    """The request, or a dialogue's turns on one line."""
    dialogue: DialogueTest | None
    destination: str | None
    """Where it must go. Null if it must be rejected, or if its destination was deleted."""
    passed: bool
    reached: str | None
    """The first option, or where a dialogue ended. Null if the request was rejected."""
    problem: str | None
    """Why it fails."""


async def run_regression_tests(pipeline: Pipeline) -> list[CheckResult]:
    """Return the result of each single-request test in `pipeline.config`.

    They use the live config, not a copy: the pipeline's caches hold one config at a time.
    """
    results = []
    for id, test in pipeline.config.regression_tests.items():
        if test.dialogue:
            continue
        result = await pipeline.route_utterance(test.text, turn=_TEST_TURN)
        results.append(_evaluate_test(id, test, result.response, pipeline.config))
    return results


def _evaluate_test(
    id: str, test: RegressionTest, response: RoutingResponse, config: Config
) -> CheckResult:
    expected = config.get_destination_name(test.destination)
    is_accepted = response.action in ("offer", "route")
    actual = response.options[0].destination if is_accepted and response.options else None
    if actual == expected:
        problem = None
    elif actual:
        problem = f"It goes to {actual}."
    else:
        problem = f"It is rejected: {response.reason or response.action}."
    return build_check_result(id, test, config, actual, problem)


def build_check_result(
    id: str, test: RegressionTest, config: Config, reached: str | None, problem: str | None
) -> CheckResult:
    """Return the result of `test`. It fails if there is a `problem` or its destination is gone."""
    expected = config.get_destination_name(test.destination)
    if test.destination and not expected:
        problem = "Its destination was deleted."
    return CheckResult(
        check_id=id,
        dialogue=test.dialogue,
        text=test.text,
        destination=expected,
        passed=problem is None,
        reached=reached,
        problem=problem,
    )
