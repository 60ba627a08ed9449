"""Helpers that hold whole dialogues through the JSON API."""

from harness.routers import assert_success

FALLBACK = "tel:+15550100"
CARD_TARGET = "tel:+15550101"


def configure_line(bank):
    assert_success(bank.request("PATCH", "/destinations/lost_card", json={"target": CARD_TARGET}))
    return bank.update_settings(fallback=FALLBACK)


def hold_dialogue(router, *inputs, **start_fields):
    """Return the steps for `inputs`: texts, integers for keys, or "" for no input."""
    steps = [assert_success(router.request("POST", "/dialogue", json=start_fields))]
    for each in inputs:
        turn = {"key" if isinstance(each, int) else "text": str(each), "state": steps[-1]["state"]}
        steps.append(assert_success(router.request("POST", "/dialogue", json=turn)))
    return steps


def report_hang_up(router, step):
    assert_success(router.request("POST", "/dialogue/hang-up", json={"state": step["state"]}))
