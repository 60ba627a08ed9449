"""Editing routers, destinations and examples."""

from urllib.parse import quote

import pytest

from harness.routers import BANK_EXAMPLES, RouterClient, assert_success


def get_offered_names(router, text):
    return [option["destination"] for option in router.post_call(text)["options"]]


def test_put_keeps_omitted_settings(router):
    router.update_settings(k=5).update_settings(precision=0.97).update_settings()
    description = router.get()
    assert (description["k"], description["precision"]) == (5, 0.97)
    assert router.update_settings(**description | {"precision": None}).get()["precision"] is None


@pytest.mark.parametrize("settings", [{"k": 0}, {"K": 3}, {"algorithm": "magic"}, {"k": None}])
def test_invalid_setting_error_names_field(router, settings):
    reply = router.request("PUT", json=settings)
    assert reply.status_code == 422
    assert next(iter(settings)) in reply.json()["error"]["message"]


@pytest.mark.parametrize("name", ["a%7Db", "a%20b", "a" * 65, "a%0A"])
def test_invalid_router_name_is_rejected(server, name):
    assert RouterClient(server, name).request("PUT").status_code == 422


def test_router_deletion_removes_all_redis_keys(server, bank):
    def list_router_names():
        return [
            router["name"]
            for router in assert_success(server.operator.get("/v1/routers"))["routers"]
        ]

    bank.complete_call("my card is gone", "lost_card")
    assert bank.name in list_router_names()
    assert_success(bank.request("DELETE"))
    assert bank.name not in list_router_names()
    assert [key for key in server.redis().keys(f"*{bank.name}*") if b"lease" not in key] == []
    assert bank.update_settings().get()["trials"] == 0


@pytest.mark.parametrize(
    "name", ["cards/examples", "50% off?", "a%2Fb", "<b>é 日本</b>", "{x}:y", '#1 "q" \\']
)
def test_destination_accepts_any_name(router, name):
    router.add_example(name, "i lost my card")
    assert router.get(f"/destinations/{quote(name, safe='')}")["examples"] == 1
    call = router.post_call("my card is gone")
    assert assert_success(router.post_choice(call, name))["destination"] == name


def test_paused_destination_is_excluded_and_keeps_training(bank):
    before = bank.get_rankings()
    assert_success(bank.request("PATCH", "/destinations/lost_card", json={"paused": True}))
    assert "lost_card" not in get_offered_names(bank, "i lost my card")
    assert_success(bank.request("PATCH", "/destinations/lost_card", json={"paused": False}))
    assert bank.get_rankings() == before


def test_rename_keeps_examples_and_rejects_duplicate_name(bank):
    renamed = assert_success(
        bank.request("PATCH", "/destinations/lost_card", json={"name": "Cards"})
    )
    assert (renamed["name"], renamed["examples"]) == ("Cards", 3)
    assert get_offered_names(bank, "i lost my card")[0] == "Cards"
    assert bank.request("PATCH", "/destinations/Cards", json={"name": "hours"}).status_code == 409
    assert bank.request("PATCH", "/destinations/lost_card", json={}).status_code == 404


def test_merge_equals_training_one_destination(bank, make_router):
    merged = assert_success(
        bank.request("POST", "/destinations/pay_bill/merge", json={"into": "balance"})
    )
    assert merged["examples"] == 6
    examples = {**BANK_EXAMPLES, "balance": BANK_EXAMPLES["balance"] + BANK_EXAMPLES["pay_bill"]}
    del examples["pay_bill"]
    assert bank.get_rankings() == make_router().add_examples(examples).get_rankings()


def test_deletion_equals_never_training_destination(bank, make_router):
    assert_success(bank.request("DELETE", "/destinations/balance"))
    examples = {name: texts for name, texts in BANK_EXAMPLES.items() if name != "balance"}
    assert bank.get_rankings() == make_router().add_examples(examples).get_rankings()
    assert bank.get()["trials"] == 9


def test_idempotency_key_deduplicates_examples(router):
    def post_example(**headers):
        path = "/destinations/cards/examples"
        return assert_success(
            router.request("POST", path, json={"text": "my card"}, headers=headers)
        )

    assert post_example(**{"Idempotency-Key": "a"}) == post_example(**{"Idempotency-Key": "a"})
    assert router.get()["trials"] == 1
    assert post_example()["example_id"] != post_example()["example_id"]
    assert router.get("/destinations/cards/examples")["total"] == 3


def test_tree_example_is_redacted_and_syntax_error_is_located(router):
    path = "/destinations/pay/examples"
    stored = assert_success(
        router.request("POST", path, json={"tree": "[PAY pay from [ACCOUNT 48213]]"})
    )
    assert (stored["transcript"], stored["tree"]) == ("pay from #", "[PAY pay from [ACCOUNT #]]")
    split = assert_success(
        router.request("POST", path, json={"tree": "[PAY use [A 4] [B 8] [C 2] [D 1] [E 3]]"})
    )
    assert (split["transcript"], split["tree"]) == ("use #", None)
    reply = router.request("POST", path, json={"tree": "[PAY pay [ACCOUNT]]"})
    assert "line 1, column 10" in reply.json()["error"]["message"]


def test_terms_become_concepts_and_unpronounceable_words_are_reported(bank):
    bank.update_settings(terms={"PRODUCT": ["gold saver", "жук"]}).wait_until_idle()
    concepts = bank.post_call("the balance of my gold saver")["concepts"]
    assert [(c["label"], c["text"]) for c in concepts] == [("PRODUCT", "gold saver")]
    assert bank.get()["unpronounceable"] == ["жук"]
