"""Routers of several languages in one service, whose only Vosk model is the English one."""

import asyncio
import math

import pytest

from callrouter.learner.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from callrouter.service.domain import limits
from harness import stores
from harness.routers import RouterClient, assert_success
from harness.servers import wait_until

CLINIC = {
    "citas": ["quiero pedir una cita", "necesito ver al médico", "cambiar la hora de mi consulta"],
    "farmacia": ["necesito renovar mi receta", "se me acabaron las pastillas", "mis medicinas"],
    "facturas": ["tengo una duda sobre mi factura", "quiero pagar", "me han cobrado dos veces"],
}


def get_top_destination(router, text):
    return router.post_call(text, test=True)["options"][0]["destination"]


def get_stored_encoders(router):
    return {record.encoder for record in stores.read_trials(router.server.redis(), router.name)}


@pytest.fixture
def compacted_router(bank):
    """A router whose only training data on "purple zebras" is in expired, compacted calls."""
    bank.update_settings(k=4, fixed_k=True)
    for count in range(4):
        bank.complete_call(f"purple zebras {'again ' * count}", "hours")
    bank.update_settings(retention_days=1e-6)
    wait_until(lambda: bank.get("/calls")["total"] == 0)
    return bank.update_settings(retention_days=30).wait_until_idle()


def test_language_selects_encoder_number_words_and_redaction_triggers(server, make_router, bank):
    clinic = make_router(language="es").add_examples(CLINIC)
    assert clinic.get()["encoder"] == MULTILINGUAL_ENCODER
    assert (bank.get()["language"], bank.get()["encoder"]) == ("en", DEFAULT_ENCODER)
    assert get_top_destination(clinic, "¿cuánto les debo?") == "facturas"
    assert get_top_destination(clinic, "мне нужно лекарство") == "farmacia"

    call = clinic.post_call("pagué 20 € y mi contraseña es girasol")
    assert call["transcript"].startswith("pagué veinte euros")
    assert clinic.get(f"/calls/{call['call_id']}")["transcript"].endswith("contraseña es #")

    state = wait_until(lambda: (state := clinic.get())["recognizer"] and state)
    assert (state["recognizer"], bank.get()["recognizer"]) == ("whisper", "vosk")
    assert "No Vosk model" in state["missing"][0] and bank.get()["missing"] == []

    copy = RouterClient(server)
    assert_success(
        copy.request("PUT", "/archive", content=clinic.request("GET", "/archive").content)
    )
    assert copy.get()["language"] == "es" and copy.get_rankings() == clinic.get_rankings()
    assert_success(copy.request("DELETE"))


def test_language_without_recognizer_routes_text_and_warns(server, make_router):
    router = make_router(language="zz").add_examples()
    assert get_top_destination(router, "my card is gone") == "lost_card"
    wait_until(lambda: "no language 'zz'" in router.get()["missing"][0])
    assert any("prompts" in warning for warning in router.get()["missing"])
    audio = router.request("POST", "/calls?filename=a.ulaw", content=bytes(8000))
    assert audio.status_code == 503 and "'zz'" in audio.text

    assert_success(router.request("DELETE"))
    routers = server.service.routers
    release = routers.model_registry.evict_unused(
        routers.list_active_model_bundles(), since=math.inf
    )
    asyncio.run_coroutine_threadsafe(release, server.loop).result(60)
    assert (
        routers.model_registry.get_capability_warnings("zz") == []
        and routers.model_registry.get_recognizer_name("en") == "vosk"
    )


def test_encoder_switch_matches_training_from_scratch(make_router, bank):
    reference = make_router(encoder=MULTILINGUAL_ENCODER).add_examples()
    before, pending_call = bank.get_rankings(), bank.post_call("my card is gone")
    assert (
        bank.update_settings(encoder=MULTILINGUAL_ENCODER).get_rankings()
        == reference.get_rankings()
        != before
    )
    assert get_stored_encoders(bank) == {MULTILINGUAL_ENCODER}
    assert bank.update_settings(encoder="").get_rankings() == before
    assert_success(bank.post_choice(pending_call, "lost_card"))
    assert get_stored_encoders(bank) == {DEFAULT_ENCODER}


@pytest.mark.parametrize("switch", [{"encoder": MULTILINGUAL_ENCODER}, {"algorithm": "additive"}])
def test_model_switch_requires_forget_expired(compacted_router, switch):
    before, original_settings = (
        compacted_router.get_rankings(["purple zebras"]),
        {name: compacted_router.get()[name] for name in switch},
    )
    for method in ("PUT", "PATCH"):
        response = compacted_router.request(method, json=switch)
        assert response.status_code == 409 and "forget_expired" in response.text
    assert compacted_router.get_rankings(["purple zebras"]) == before
    assert_success(compacted_router.request("PATCH", "?forget_expired=true", json=switch))
    assert compacted_router.get_rankings(["purple zebras"]) != before
    assert (
        get_top_destination(compacted_router.update_settings(**original_settings), "purple zebras")
        == "hours"
    )


def test_language_change_keeps_encoder_of_compacted_model(compacted_router):
    state = compacted_router.update_settings(language="es").get()
    assert state["encoder"] == DEFAULT_ENCODER
    assert any("only English" in warning for warning in state["missing"])
    assert get_top_destination(compacted_router, "purple zebras") == "hours"


def test_encoder_setting_rejects_unlisted_encoder(router):
    response = router.request("PUT", json={"encoder": "no-such-encoder"})
    assert response.status_code == 422 and MULTILINGUAL_ENCODER in response.text


def test_language_limit_is_enforced(router, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LANGUAGES", 1)
    assert router.request("PUT", json={"language": "yy"}).status_code == 413
    assert router.update_settings(k=2).get()["language"] == "en"
