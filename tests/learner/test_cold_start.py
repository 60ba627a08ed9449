"""Cold start: label priors, spelling correction and out-of-domain detection before any call."""

import pytest

from callrouter.asr.text_normalization import normalize_text
from callrouter.learner.attribution import compute_word_attributions
from callrouter.learner.model import RoutingModel
from callrouter.learner.priors import Priors
from callrouter.learner.trial import Policy, Trial

CLINIC_EXAMPLES = {
    "appointments": ["i'd like to make an appointment", "can i see someone tomorrow"],
    "pharmacy": ["i need a refill", "is my prescription ready"],
    "billing": ["i was charged twice", "i want to make a payment"],
}


@pytest.fixture
def make_priors(encoder):
    def build_priors(*names, **options):
        return Priors.from_titles(
            {name: [name] for name in names}, encoder, normalize_text, **options
        )

    return build_priors


@pytest.fixture
def clinic_model(encode_text):
    model = RoutingModel()
    for name, texts in CLINIC_EXAMPLES.items():
        for text in texts:
            model.learn(Trial(encode_text(text), name), 3)
    return model


def test_priors_rank_destination_by_name_alone(clinic_model, encode_text, make_priors):
    names, call = [*CLINIC_EXAMPLES, "carParking"], encode_text("where can i leave my car")
    for model in clinic_model, RoutingModel():
        before = model.to_bytes()
        decision = model.decide(call, Policy(), names, priors=make_priors(*names))
        assert (decision.action, decision.options[0].destination) == ("offer", "carParking")
        assert model.to_bytes() == before
    assert clinic_model.decide(call, Policy(), names).options[0].destination != "carParking"


def test_alshawi_ranker_ignores_priors(encode_text, make_priors):
    model, call = RoutingModel("modified_multiplicative"), encode_text("billing")
    baseline = model.decide(call, Policy(), list(CLINIC_EXAMPLES))
    assert (
        model.decide(call, Policy(), list(CLINIC_EXAMPLES), priors=make_priors(*CLINIC_EXAMPLES))
        == baseline
    )
    assert baseline.prompt_option_count == 3


def test_priors_skip_names_that_are_codes(make_priors):
    codes = "Q17", "4402", "BLNG_XFR", "a", "queue_1", "queue_2", "9f3ac2e1", "Line A", "Line B"
    words = "lost_card", "tier2-support", "HR", "PayBill", "Ozempic", "счета"
    assert tuple(make_priors(*codes, *words).labels) == words


@pytest.mark.parametrize("text", ["i'd like to order a pizza", "will it snow on sunday"])
def test_decide_rejects_out_of_domain_request_with_low_confidence(
    clinic_model, encode_text, make_priors, text
):
    decision = clinic_model.decide(
        encode_text(text), Policy(), list(CLINIC_EXAMPLES), priors=make_priors(*CLINIC_EXAMPLES)
    )
    assert (decision.action, decision.reason, decision.prompt_option_count) == (
        "reject",
        "off_topic",
        0,
    )
    assert decision.confidence < 0.4


def test_decide_accepts_paraphrase_of_outlying_example(clinic_model, encode_text, make_priors):
    clinic_model.learn(Trial(encode_text("when do you open"), "billing"), 3)
    priors, call = make_priors(*CLINIC_EXAMPLES), encode_text("when are you open")
    decision = clinic_model.decide(call, Policy(), list(CLINIC_EXAMPLES), priors=priors)
    assert (decision.action, decision.options[0].destination) == ("offer", "billing")


def test_decide_accepts_background_topic_that_is_in_domain(encode_text, make_priors):
    model, names = RoutingModel(), ["new_order", "complaints"]
    model.learn(Trial(encode_text("a large pepperoni to take away"), "new_order"), 3)
    model.learn(Trial(encode_text("my food arrived cold"), "complaints"), 3)
    call = encode_text("i'd like to order a pizza")
    decision = model.decide(call, Policy(), names, priors=make_priors(*names))
    assert (decision.action, decision.options[0].destination) == ("offer", "new_order")


def test_correct_spelling_fixes_only_typos_of_example_words(clinic_model, encoder):
    words = ("my", "prescripton", "refil", "twine", "ozempic", "paymnet")
    corrected = ("my", "prescription", "refill", "twine", "ozempic", "payment")
    reloaded = RoutingModel.from_bytes(clinic_model.to_bytes())
    assert reloaded.correct_spelling(words, lambda word: word == "twine") == corrected
    assert (
        encoder.is_common_word("twice")
        and encoder.is_common_word("dorms")
        and not encoder.is_common_word("paymnet")
    )
    reloaded.remove_destination("billing")
    assert reloaded.correct_spelling(["paymnet", "refil"], encoder.is_common_word) == (
        "paymnet",
        "refill",
    )


def test_whitening_discounts_within_class_variance(encode_text):
    drinks, model = ["latte", "mocha", "espresso"], RoutingModel()
    extras = ["large {} with soy milk", "small {} with brown sugar", "dark roast {} with cream"]
    for index, drink in enumerate(drinks):
        for extra in extras[:index] + extras[index + 1 :]:
            model.learn(Trial(encode_text(extra.format(drink)), drink), 3)
    for drink, extra in zip(drinks, extras, strict=True):
        decision = model.decide(encode_text(extra.format(drink)), Policy(), drinks)
        assert decision.options[0].destination == drink


def test_refusals_do_not_penalize_protected_destination(clinic_model, encode_text, make_priors):
    call, names = encode_text("i have run out of my pills"), list(CLINIC_EXAMPLES)
    protected_priors = make_priors(*names, protected=["pharmacy"])
    for text in ["i have run out of my pills", "my pills have run out", "no pills left"] * 5:
        clinic_model.learn(Trial(encode_text(text), None, ("pharmacy",)), 1)
    for priors, is_first in (protected_priors, True), (make_priors(*names), False):
        first = clinic_model.decide(call, Policy(), names, priors=priors).options[0]
        assert (first.destination == "pharmacy") == is_first


@pytest.mark.parametrize("padding", [0, 200])
def test_word_attribution_returns_decisive_words(clinic_model, encode_text, padding):
    words = ("well",) * padding + ("hello", "this", "is", "about", "my", "prescription")
    calls = []

    def compute_logits(part):
        calls.append(part)
        return clinic_model.compute_centered_logits(encode_text(" ".join(part)))

    pharmacy, billing = compute_word_attributions(words, ["pharmacy", "billing"], compute_logits)
    assert "prescription" in pharmacy[:3] and "hello" not in pharmacy
    assert "prescription" not in billing
    assert len(calls) <= 60 and max(map(len, calls)) <= 24
