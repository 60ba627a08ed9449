"""The number of options presented, and ranking by destination names."""

from harness.routers import assert_success


def get_option_names(call):
    return [option["destination"] for option in call["options"]]


def post_choice(router, call, **choice):
    return router.request("POST", f"/calls/{call['call_id']}/choice", json=choice)


def test_call_presents_plausible_options_unless_k_is_fixed(bank):
    call = bank.post_call("somebody stole my card")
    assert (call["ask"], len(call["options"]), call["reason"]) == (1, 3, None)
    off_topic_call = bank.post_call("will it snow in the mountains on sunday")
    assert (off_topic_call["action"], off_topic_call["ask"], off_topic_call["reason"]) == (
        "reject",
        0,
        "off_topic",
    )
    assert bank.update_settings(fixed_k=True).post_call("somebody stole my card")["ask"] == 3


def test_none_choice_rejects_only_presented_options(bank):
    text = "somebody stole my card"
    before = get_option_names(bank.post_call(text))
    for _ in range(20):
        call = bank.post_call(text)
        if get_option_names(call)[0] != before[0]:
            break
        assert assert_success(post_choice(bank, call, destination=None, asked=1))["asked"] == 1
    assert get_option_names(call)[0] == before[1]


def test_choice_validates_asked_and_accepts_unpresented_option(bank):
    call = bank.post_call("somebody stole my card")
    assert post_choice(bank, call, destination=None, asked=0).status_code == 422
    assert "had 3 options" in post_choice(bank, call, destination=None, asked=4).text
    stored = assert_success(post_choice(bank, call, destination=get_option_names(call)[2], asked=1))
    assert (stored["destination"], stored["asked"]) == (get_option_names(call)[2], 1)


def test_ranking_follows_name_and_prompt_edits(bank):
    def get_top_destination(text):
        return get_option_names(bank.post_call(text))[0]

    home, abroad = "i want to borrow money for a house", "i need some euros for my trip"
    assert_success(bank.request("PUT", "/destinations/mortgages", json={}))
    assert get_top_destination(home) == "mortgages"
    assert_success(bank.request("PATCH", "/destinations/mortgages", json={"name": "Q17"}))
    assert get_top_destination(home) != "Q17"
    assert_success(bank.request("PATCH", "/destinations/Q17", json={"prompt": "foreign currency"}))
    assert get_top_destination(abroad) == "Q17"
    bank.update_settings(use_names=False)
    assert get_top_destination(abroad) != "Q17"


def test_explanation_names_spelling_corrected_word(bank):
    call = bank.post_call("hello what is my balnace please", explain=True)
    assert call["transcript"] == "hello what is my balnace please"
    get_top_destination, *_, last = call["options"]
    assert (get_top_destination["destination"], get_top_destination["because"][0]) == (
        "balance",
        "balance",
    )
    assert last["because"] == []
