"""Clustering, assignment and dismissal in the review queue."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from callrouter.learner.trial import Decision, Option
from callrouter.service.actions.review import cluster_vectors, group_calls
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.records import Record, pack_vector
from harness.routers import assert_success
from harness.servers import wait_until
from harness.speech import synthesize_speech

MORTGAGE = ["I want a mortgage", "can I get a mortgage", "I would like to apply for a mortgage"]
WEATHER = ["will it rain tomorrow", "is it going to rain tomorrow"]


def decline_calls(router, sentences):
    return [router.complete_call(sentence, None)["call_id"] for sentence in sentences]


def post_review_action(router, action, ids, **fields):
    return router.request("POST", f"/review/{action}", json={"call_ids": ids, **fields})


@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(2, 12))
def test_clustering_partitions_vectors_largest_first(seed, count, width):
    vectors = np.random.default_rng(seed).normal(size=(count, width)).astype(np.float32)
    groups = cluster_vectors(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    assert sorted(np.concatenate(groups)) == list(range(count))
    sizes = [len(group) for group in groups]
    assert sizes == sorted(sizes, reverse=True)


def test_clustering_avoids_chaining():
    angles = np.linspace(0, np.pi, 100)
    vectors = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)
    assert all(
        (vectors[group] @ vectors[group].T).min() > -0.1 for group in cluster_vectors(vectors)
    )


def test_review_clusters_unrouted_calls(bank):
    weather, mortgage = decline_calls(bank, WEATHER), decline_calls(bank, MORTGAGE)
    bank.complete_call("I lost my card", "lost_card")
    bank.post_call("what is my balance")
    assert_success(bank.post_choice(bank.post_call("I want a mortgage", test=True), None))
    review = bank.get("/review")
    groups = [{call["call_id"] for call in group["calls"]} for group in review["groups"]]
    assert groups == [set(mortgage), set(weather)]
    assert [group["suggestion"] for group in review["groups"]] == [None, None]
    first = bank.get("/review", limit=1)
    assert (first["total"], first["total_groups"], len(first["groups"])) == (5, 2, 1)


@pytest.mark.parametrize("noise", [0.5, 1.2])
def test_review_suggestion_needs_same_topic_at_any_spread(noise):
    rng = np.random.default_rng(0)
    domain, topic, other_topic = rng.normal(size=(3, 384))

    def sample_vectors(mean, noise):
        vectors = mean + noise * rng.normal(size=(5, 384)) * np.std(mean)
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)

    calls = [
        Record(id=str(index), time=0, k=1, words=("hi",), vector=pack_vector(v), action="reject")
        for index, v in enumerate(sample_vectors(domain + 0.7 * topic, 0.5))
    ]
    config = Config(destinations={"d1": Destination(name="a")})
    decision = Decision("offer", 1, (Option("d1", 1),))

    def get_suggestion(examples_topic):
        examples = sample_vectors(domain + 0.7 * examples_topic, noise)
        [cluster], _ = group_calls(calls, config, lambda _: decision, lambda _: examples, 1)
        return cluster.suggestion

    assert (get_suggestion(topic), get_suggestion(other_topic)) == ("d1", None)


def test_review_suggests_newly_added_destination(bank):
    decline_calls(bank, MORTGAGE)
    bank.add_examples({"homes": ["I need a mortgage", "a mortgage for my new house"]})
    assert bank.get("/review")["groups"][0]["suggestion"] == "homes"


def test_review_assignment_is_idempotent(bank):
    ids = decline_calls(bank, MORTGAGE)
    new_destination = {"destination": "homes", "create": True, "prompt": "a mortgage"}
    assert assert_success(
        post_review_action(bank, "assign", [*ids, "expired"], **new_destination)
    ) == {"call_ids": ids}
    assert bank.post_call("about a mortgage")["options"][0]["prompt"] == "a mortgage"
    assert bank.get("/review")["groups"] == []
    assert assert_success(post_review_action(bank, "assign", ids, **new_destination)) == {
        "call_ids": []
    }
    assert assert_success(post_review_action(bank, "assign", ids, destination="hours")) == {
        "call_ids": []
    }
    assert bank.get(f"/calls/{ids[0]}")["destination"] == "homes"


def test_invalid_assignment_changes_nothing(bank):
    ids = decline_calls(bank, MORTGAGE)
    assert post_review_action(bank, "assign", ids, destination="homes").status_code == 422
    assert (
        post_review_action(bank, "assign", ids, destination="hours", create=True).status_code == 409
    )
    assert (
        post_review_action(bank, "assign", ids, destination="hours", prompt="x").status_code == 422
    )
    assert post_review_action(bank, "assign", ["x"] * 3001, destination="hours").status_code == 422
    assert (bank.get("/review")["total"], bank.get()["destinations"]) == (3, 4)


def test_dismissal_deletes_audio_without_training(bank):
    bank.update_settings(keep_audio_days=1)
    ids = decline_calls(bank, [synthesize_speech("I want a mortgage"), *WEATHER])
    calls = [call for group in bank.get("/review")["groups"] for call in group["calls"]]
    assert [call["call_id"] for call in calls if call["audio"]] == ids[:1]
    before = bank.get_rankings()
    assert assert_success(post_review_action(bank, "dismiss", ids)) == {"call_ids": ids}
    assert bank.get("/review")["total"] == 0
    assert bank.request("GET", f"/calls/{ids[0]}/audio").status_code == 404
    assert bank.get_rankings() == before


def test_review_restore_reverts_assignment_and_dismissal(bank):
    chosen = bank.complete_call("I lost my card", "lost_card")["call_id"]
    [declined] = decline_calls(bank, MORTGAGE[:1])
    rejected = bank.post_call("purple giraffes sing opera beneath volcanoes")
    assert rejected["action"] == "reject"
    ids = [declined, rejected["call_id"]]
    before = bank.get_rankings(), bank.get()["trials"], bank.get("/review")
    for action, details in [("assign", {"destination": "hours"}), ("dismiss", {})]:
        assert assert_success(post_review_action(bank, action, ids, **details)) == {"call_ids": ids}
        assert assert_success(post_review_action(bank, "restore", [*ids, chosen])) == {
            "call_ids": ids
        }
        assert (bank.get_rankings(), bank.get()["trials"], bank.get("/review")) == before
    assert assert_success(post_review_action(bank, "restore", ids)) == {"call_ids": []}


def test_reviewed_calls_do_not_expire_as_unanswered(bank):
    dismissed, corrected, abandoned = (
        bank.post_call(text)["call_id"]
        for text in ("purple zebras", "my card is gone", "money left")
    )
    assert_success(bank.request("POST", "/review/dismiss", json={"call_ids": [dismissed]}))
    assert_success(
        bank.request("PUT", f"/calls/{corrected}/transcript", json={"text": "my cards are gone"})
    )
    bank.update_settings(answer_hours=1e-6)
    wait_until(lambda: bank.request("GET", f"/calls/{abandoned}").status_code == 404)
    assert {call["call_id"] for call in bank.get("/calls")["calls"]} == {dismissed, corrected}
    assert assert_success(bank.request("POST", "/review/restore", json={"call_ids": [dismissed]}))[
        "call_ids"
    ]
