"""Our check of Twilio's signature, against Twilio's own library."""

from hypothesis import given
from hypothesis import strategies as st
from twilio.request_validator import RequestValidator

from callrouter.service.telephony.twilio.signature import TwilioForm, is_signature_valid

HOSTS = st.sampled_from(["https://a.example", "https://a.example:443", "http://a.example:8000"])
FORMS = st.lists(st.tuples(st.sampled_from(["From", "from", "Digits"]), st.text(max_size=3)))


@given(HOSTS, HOSTS, FORMS, FORMS | st.none())
def test_signature_validation_matches_twilio_library(signed_host, host, signed_form, form):
    oracle, fields = RequestValidator("token"), TwilioForm(signed_form if form is None else form)
    signature = oracle.compute_signature(f"{signed_host}/voice?a=1", TwilioForm(signed_form))
    url = f"{host}/voice?a=1"
    assert is_signature_valid("token", url, fields, signature) == oracle.validate(
        url, fields, signature
    )
