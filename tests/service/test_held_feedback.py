"""Accepting and discarding answers that contradict the examples."""

import pytest

from harness.routers import LOST_CARD_REWORDINGS, assert_success

PROBE = "my credit card has disappeared"


@pytest.fixture
def poisoned(bank):
    """Return the router, and its rankings from before the wrong answers."""
    rankings = bank.update_settings(k=4, fixed_k=True).get_rankings()
    for text in LOST_CARD_REWORDINGS:
        bank.complete_call(text, "hours")
    return bank, rankings


def post_verdict(router, verdict):
    [group] = router.get("/review")["held"]
    ids = [call["call_id"] for call in group["calls"]]
    response = router.request("POST", f"/review/held/{verdict}", json={"call_ids": [*ids, "gone"]})
    assert sorted(assert_success(response)["call_ids"]) == sorted(ids)
    assert router.wait_until_idle().get("/review")["held"] == []
    return response


def predict_destination(router):
    return router.post_call(PROBE, test=True)["options"][0]["destination"]


def test_discard_restores_rankings_and_can_be_undone(poisoned):
    router, rankings = poisoned
    [group] = router.get("/review")["held"]
    assert (group["destination"], group["size"]) == ("lost_card", len(LOST_CARD_REWORDINGS))
    assert [alert["destination"] for alert in router.get()["turned_away"]] == ["lost_card"]
    assert predict_destination(router) == "lost_card"

    entry_id = post_verdict(router, "discard").headers["History-Entry"]
    assert (router.get_rankings(), router.get()["turned_away"]) == (rankings, [])

    assert_success(router.request("POST", f"/history/{entry_id}/undo"))
    assert router.wait_until_idle().get("/review")["held"] == [group]


def test_accept_trains_on_held_answers(poisoned):
    router, _ = poisoned
    post_verdict(router, "accept")
    assert predict_destination(router) == "hours"
