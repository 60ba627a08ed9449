"""How well the review finds the destinations that a router lacks, and what it suggests for them.

    python -m bench.review DATA

Each run withholds five random destinations, trains on five examples of the rest, and sends text
calls to all of them at k=3. A caller whose destination is not read out says "none of these", and a
rejected one says nothing. A withheld destination is found if most calls of one of the ten
largest groups belong to it. Such a group should have no suggestion, even once the other four are
added with five examples each. Once all five are, its own should be suggested.
"""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
import typer

from bench.learning_data import load_dataset, print_row
from callrouter.learner.encoder import DEFAULT_ENCODER
from callrouter.learner.model import RoutingModel
from callrouter.learner.replay import LabelledUtterance
from callrouter.learner.trial import Trial
from callrouter.service.actions.review import MAX_CALLS, CallCluster, group_calls
from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.records import Record, to_record_fields
from callrouter.service.pipeline.encoders import load_encoder

WITHHELD_COUNT = 5
EXAMPLES_PER_DESTINATION = 5
TOP_GROUP_COUNT = 10
SCENARIOS = [
    ("hwu64", 20, 300),
    ("banking77", 20, 300),
    ("banking77", None, 1_000),
]
"""The data set, the number of its topics (None for all) and the number of calls."""


@dataclass(frozen=True)
class ReviewScore:
    found_count: int
    purity: float
    """The fraction of calls in the largest groups that have their group's majority label."""
    missing_group_count: int
    """The groups whose majority label is withheld. The other counts are of these."""
    suggested_count: int
    suggested_count_after_others: int
    correct_count_after_adding: int
    wrong_count_after_adding: int


class SimulatedRouter:
    def __init__(self) -> None:
        self.config, self.model = Config(), RoutingModel()
        self.policy = self.config.settings.policy
        self.embeddings: dict[str, np.ndarray] = {}
        self.review_queue: list[Record] = []

    def add_destination(self, name: str, examples: Sequence[LabelledUtterance]) -> None:
        self.config.destinations[name] = Destination(name=name)
        name_vector = load_encoder(DEFAULT_ENCODER).encode(name.lower().strip("?").split("_"))
        self.embeddings[name] = np.array([name_vector, *(each.vector for each, _ in examples)])
        for utterance, _ in examples:
            self.model.learn(Trial(utterance, name), self.policy.k)

    def place_call(self, id: str, call: LabelledUtterance, random_draw: float) -> None:
        utterance, name = call
        decision = self.model.decide(utterance, self.policy, list(self.embeddings), random_draw)
        options = decision.options[: decision.prompt_option_count or None]
        offered = tuple(option.destination for option in options)
        fields = {"id": id, "time": 0, "k": self.policy.k, "action": decision.action}
        record = Record.model_validate(fields | to_record_fields(utterance) | {"offered": offered})
        if decision.action != "reject":
            chosen = name if name in offered else None
            self.model.learn(Trial(utterance, chosen, offered, decision.weight), self.policy.k)
            record = record.copy_with(answered=0, caller_answered=True, chosen=chosen)
        if record.under_review:
            self.review_queue.append(record)

    def list_groups(self) -> list[CallCluster]:
        decide = partial(self.model.decide, policy=self.policy, candidates=list(self.embeddings))
        records = self.review_queue[::-1][:MAX_CALLS]
        get_embeddings = self.embeddings.__getitem__
        return group_calls(records, self.config, decide, get_embeddings, TOP_GROUP_COUNT)[0]


def score_review(
    router: SimulatedRouter,
    labels: Sequence[str],
    withheld: Mapping[str, Sequence[LabelledUtterance]],
) -> ReviewScore:
    """Score the review of `router`, before and after a copy gets the `withheld` examples."""
    groups = router.list_groups()
    majorities = [
        Counter(labels[int(call.id)] for call in group.calls).most_common(1)[0] for group in groups
    ]
    missing_labels = {
        index: name
        for index, (name, count) in enumerate(majorities)
        if name in withheld and 2 * count > len(groups[index].calls)
    }

    def list_suggestions(omitted_name: str | None) -> list[str | None]:
        extended_router = deepcopy(router)
        for name, examples in withheld.items():
            if name != omitted_name:
                extended_router.add_destination(name, examples)
        return [group.suggestion for group in extended_router.list_groups()]

    suggestions = list_suggestions(None)
    suggestions_without = {name: list_suggestions(name) for name in set(missing_labels.values())}
    outcomes = [suggestions[i] == name for i, name in missing_labels.items() if suggestions[i]]
    return ReviewScore(
        found_count=len(set(missing_labels.values())),
        purity=sum(count for _, count in majorities) / sum(len(group.calls) for group in groups),
        missing_group_count=len(missing_labels),
        suggested_count=sum(groups[index].suggestion is not None for index in missing_labels),
        suggested_count_after_others=sum(
            suggestions_without[name][index] is not None for index, name in missing_labels.items()
        ),
        correct_count_after_adding=outcomes.count(True),
        wrong_count_after_adding=outcomes.count(False),
    )


def simulate_review(
    data: Sequence[LabelledUtterance],
    seed: int,
    checkpoints: Sequence[int],
    topics: Sequence[str] = (),
) -> dict[int, ReviewScore]:
    """Return the review's score after each call count in `checkpoints`.

    `topics` are the destinations to withhold. By default they are random.
    """
    rng = random.Random(seed)
    examples: dict[str, list[LabelledUtterance]] = {name: [] for _, name in data}
    names = sorted(examples)
    withheld = {name: examples[name] for name in topics or rng.sample(names, WITHHELD_COUNT)}
    calls: list[LabelledUtterance] = []
    for row in rng.sample(data, len(data)):
        own_examples = examples[row[1]]
        (own_examples if len(own_examples) < EXAMPLES_PER_DESTINATION else calls).append(row)
    router, scores = SimulatedRouter(), {}
    for name in names:
        if name not in withheld:
            router.add_destination(name, examples[name])
    for index, call in enumerate(calls[: max(checkpoints)]):
        router.place_call(str(index), call, rng.random())
        if index + 1 in checkpoints:
            scores[index + 1] = score_review(router, [name for _, name in calls], withheld)
    return scores


def sample_topics(
    data: Sequence[LabelledUtterance], count: int | None, seed: int
) -> list[LabelledUtterance]:
    """Return the rows of `count` random destinations in `data`, or of all if it is None."""
    names = sorted({name for _, name in data})
    selected = set(random.Random(seed).sample(names, count or len(names)))
    return [row for row in data if row[1] in selected]


def main(data: Path, runs: int = 10) -> None:
    columns = "data", "topics", "calls", "found of 5, each run", "purity", "missing topics' groups"
    suggestion_columns = "with a suggestion", "once the other four are added"
    print_row([*columns, *suggestion_columns, "right once added", "wrong once added"], header=True)
    for name, topic_count, call_count in SCENARIOS:
        samples = (sample_topics(load_dataset(data, name), topic_count, n) for n in range(runs))
        scores = [
            simulate_review(rows, seed, [call_count])[call_count]
            for seed, rows in enumerate(samples)
        ]
        print_row(
            [
                name,
                topic_count or "all",
                call_count,
                " ".join(str(score.found_count) for score in scores),
                f"{mean(score.purity for score in scores):.0%}",
                sum(score.missing_group_count for score in scores),
                sum(score.suggested_count for score in scores),
                sum(score.suggested_count_after_others for score in scores),
                sum(score.correct_count_after_adding for score in scores),
                sum(score.wrong_count_after_adding for score in scores),
            ]
        )


if __name__ == "__main__":
    typer.run(main)
