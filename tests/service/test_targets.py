"""Validation of transfer targets, and merge-patch semantics."""

import phonenumbers
import pytest
from hypothesis import given
from hypothesis import strategies as st

from callrouter.service.domain.destination import Destination
from callrouter.service.domain.targets import find_target_error, split_target
from harness.routers import assert_success


@pytest.mark.parametrize(
    "target",
    [
        *(
            "100",
            "*97",
            "911",
            "+15550100",
            "020 7946 0000",
            "+1 (555) 010-0100",
            "TEL:+15550100;ext=12",
            "queue:Billing Dept",
        ),
        *("sip:desk@pbx.example.com:5061;transport=tls", "sips:1@[::1]", "client:front_desk"),
    ],
)
def test_target_validation_accepts_diallable(target):
    assert find_target_error(target) is None


@pytest.mark.parametrize(
    "target",
    [
        "Billing: 2",
        "front desk",
        "tel:",
        "sip:a b@c",
        "100&SIP/2",
        "100, 101",
        "1/2",
        "+1555",
        "+999 1234567",
        "+49 30 1234 sales",
    ],
)
def test_target_validation_rejects_undiallable(target):
    assert "cannot be dialled" in find_target_error(target)


@pytest.mark.parametrize(
    ("written", "stored", "dialled"),
    [
        ("12025550143.0", "12025550143", "12025550143"),
        ("tel:100,00", "tel:100", "100"),
        ("202.555.0100", "202.555.0100", "2025550100"),
        ("(+44) 020 7946 0000", "+442079460000", "+442079460000"),
        ("+44 (0)20 7946 0000", "+442079460000", "+442079460000"),
        ("0044 (0)20 7946 0000", "00442079460000", "00442079460000"),
        ("0044 020 7946 0000", "00442079460000", "00442079460000"),
        ("0039 06 6988 0000", "0039 06 6988 0000", "00390669880000"),
        ("12025550143.000000", "12025550143", "12025550143"),
        ("555.0000", "555.0000", "5550000"),
        ("+1 202-555-0143 #12", "+12025550143;ext=12", "+12025550143;ext=12"),
        ("+1 202-555-0143, ext. 12", "+12025550143;ext=12", "+12025550143;ext=12"),
        ("+12025550143;12", "+12025550143;12", "+12025550143;ext=12"),
        ("+39 06 6988 0000", "+39 06 6988 0000", "+390669880000"),  # Italy dials the 0
        ("\u202a+1 202\u2011555-0143\u202c", "+1 202\u2011555-0143", "+12025550143"),
        ("+1 202 555 0143 ext. 12", "+12025550143;ext=12", "+12025550143;ext=12"),
    ],
)
def test_target_is_stored_and_dialled_as_meant(written, stored, dialled):
    assert Destination(name="a", target=written).target == stored
    assert split_target(stored) == ("tel", dialled) and find_target_error(stored) is None


def test_target_loses_space_after_known_scheme_only():
    targets = [Destination(name="a", target=each).target for each in ("Queue: cards", "Desk: 2")]
    assert targets == ["queue:cards", "Desk: 2"]


@given(
    st.sampled_from(sorted(phonenumbers.SUPPORTED_REGIONS)),
    st.sampled_from(["E164", "INTERNATIONAL", "RFC3966"]),
    st.sampled_from(["{}", "\u200e{}\u200f", " {} "]),
)
def test_international_number_dials_its_e164_form(region, style, template):
    number, styles = phonenumbers.example_number(region), phonenumbers.PhoneNumberFormat
    written = template.format(phonenumbers.format_number(number, getattr(styles, style)))
    target = Destination(name="a", target=written).target
    assert find_target_error(target) is None
    assert split_target(target) == ("tel", phonenumbers.format_number(number, styles.E164))


def test_live_router_rejects_new_invalid_targets_and_flags_existing(bank):
    assert_success(bank.request("PUT", "/destinations/hours", json={"target": "Billing Dept"}))
    assert bank.get()["warnings"] == []
    reply = bank.request("PUT", "/destinations/hours", json={"target": "4.42079E+11"})
    assert reply.status_code == 422 and "spreadsheet" in reply.text
    warnings = bank.update_settings(fallback="100").get()["warnings"]
    assert "cannot be dialled" in warnings[0]["message"] and warnings[0]["destination"] == "hours"
    assert sum("no target" in warning["message"] for warning in warnings) == 3
    assert_success(
        bank.request("PATCH", "/destinations/hours", json={"name": "times", "prompt": "our hours"})
    )

    invalid_target, call = "4.42071E+11", bank.complete_call("money left", None)["call_id"]
    assignment = {
        "call_ids": [call],
        "destination": "new",
        "create": True,
        "target": invalid_target,
    }
    table = f"text,destination,target\nmy balance,balance,{invalid_target}\n"
    for reply in [
        bank.request("PUT", json={"fallback": invalid_target}),
        bank.request("PATCH", json={"fallback": invalid_target}),
        bank.request("PUT", "/destinations/new", json={"target": invalid_target}),
        bank.request("PATCH", "/destinations/balance", json={"overflow": invalid_target}),
        bank.request("POST", "/review/assign", json=assignment),
        bank.request("POST", "/imports?filename=a.csv", content=table),
    ]:
        assert reply.status_code == 422 and "spreadsheet" in reply.text
    assert bank.get()["destinations"] == 4


def test_patch_changes_only_given_fields(router):
    router.update_settings(
        k=2, terms={"A": ["one"], "B": ["two"]}, dialogue={"end_ms": 900, "hold": "Wait."}
    )
    before = router.get()
    patch = {"terms": {"A": None, "C": ["three"]}, "dialogue": {"greeting": "Hi.", "end_ms": None}}
    after = assert_success(router.request("PATCH", json=patch))
    assert (after["k"], after["terms"]) == (2, {"B": ["two"], "C": ["three"]})
    assert after["dialogue"] == before["dialogue"] | {"greeting": "Hi.", "end_ms": None}
    assert router.request("PATCH", json={"dialogue": {"greting": "Hi."}}).status_code == 422
