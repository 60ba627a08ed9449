"""Fit the reranker's two linear models, and print what they gain on the data of the fit.

python -m bench.learner_fitting.reranking DATA [--update]

They correct the shipped scorer and off-topic model, so fit those first.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_softmax, logit, softmax

from bench.learner_fitting.samples import (
    OFF_TOPIC_WEIGHT,
    ScenarioRouter,
    name_weights,
    report_weights,
    weight_samples,
)
from bench.learner_fitting.scenarios import Scenario, iter_off_topic_scenarios
from bench.learning_data import format_percent, print_row
from bench.regression.embedding_cache import get_reranker
from callrouter.learner.decision_policy import MIN_IN_DOMAIN_PROBABILITY
from callrouter.learner.default import kernel_ranker
from callrouter.learner.ranker import Float64Array
from callrouter.learner.reranking import (
    MAX_CONFIDENCE,
    SHORTLIST_SIZE,
    RerankingDomainFeature,
    RerankingFeature,
    Shortlist,
)

MAX_CALL_COUNT, MAX_OFF_TOPIC_COUNT = 150, 80
"""Per scenario, since the larger encoder is slow."""
MAX_LOGIT = 30


class Sample(NamedTuple):
    """One request. Its features are zero if it is not reranked."""

    logits: Float64Array
    """The shortlist's, and then that of all other destinations together."""
    expected_index: int
    """An index into `logits`, or -1 for an off-topic request."""
    values: Float64Array
    in_domain_logit: float
    domain_values: Float64Array


SamplesByGroup = dict[str, list[Sample]]


def iter_samples(scenario: Scenario, weights: Float64Array) -> Iterator[Sample]:
    """Yield the requests of `scenario`. The off-topic model sees logits corrected by `weights`."""
    router = ScenarioRouter(scenario)
    router.learn_earlier_calls(scenario, kernel_ranker.WEIGHTS)
    names, texts = list(router.class_indices), defaultdict(list)
    for name, words in [*router.titles.items(), *((n, u.words) for u, n in scenario.examples)]:
        texts[name].append(words)
    off_topic = [(utterance, None) for utterance in scenario.off_topic[:MAX_OFF_TOPIC_COUNT]]
    for utterance, expected in [*scenario.calls[:MAX_CALL_COUNT], *off_topic]:
        scores = router.ranker.score(utterance, 1, router.priors)
        order = np.argsort(-scores.logits[:-1])
        classes, others = order[:SHORTLIST_SIZE], order[SHORTLIST_SIZE:]
        logits = np.full(SHORTLIST_SIZE + 1, -1e3)
        logits[: len(classes)] = scores.logits[classes]
        logits[-1] = np.logaddexp.reduce(scores.logits[others], initial=logits[-1])
        ids = [names[index] for index in classes]
        values = np.zeros((len(RerankingFeature), len(logits)))
        domain_values = np.zeros(len(RerankingDomainFeature))
        sample_count = router.compute_features(utterance).counts[classes].sum()
        shortlist = Shortlist.select({id: texts[id] for id in ids}, sample_count)
        if shortlist and scores.in_domain_probability * softmax(logits)[0] < MAX_CONFIDENCE:
            features = get_reranker().compute_features(utterance.words, shortlist)
            values[:, : len(ids)], domain_values = features
            offsets = dict(zip(classes.tolist(), weights @ features[0], strict=True))
            priors = replace(router.priors, logit_offsets=offsets)
            scores = router.ranker.score(utterance, 1, priors)
        expected_index = ids.index(expected) if expected in ids else SHORTLIST_SIZE
        in_domain_logit = np.clip(logit(scores.in_domain_probability), -MAX_LOGIT, MAX_LOGIT)
        yield Sample(
            logits, expected_index if expected else -1, values, in_domain_logit, domain_values
        )


def stack_samples(samples: Iterable[Sample]) -> Sample:
    return Sample(*map(np.array, zip(*samples, strict=True)))


def correct_logits(batch: Sample, weights: Float64Array) -> Float64Array:
    offsets = weights @ batch.values
    offsets[:, -1] = offsets.min(axis=1)
    return batch.logits + offsets


def fit_ranking_weights(good: SamplesByGroup) -> Float64Array:
    """Return the weights under which the expected destinations of `good` are likeliest."""
    batch, sample_weights = stack_samples(chain(*good.values())), weight_samples(good)

    def compute_loss(weights: Float64Array) -> float:
        log_probabilities = log_softmax(correct_logits(batch, weights), axis=1)
        return -sample_weights @ log_probabilities[range(len(sample_weights)), batch.expected_index]

    return minimize(compute_loss, np.zeros(len(RerankingFeature))).x


def fit_domain_weights(
    good: SamplesByGroup, off_topic: SamplesByGroup, base_good: SamplesByGroup
) -> Float64Array:
    """Return the likeliest weights, whose intercept rejects as many of `good` as of `base_good`."""
    batch = stack_samples(chain(*good.values(), *off_topic.values()))
    is_good, good_weights = batch.expected_index >= 0, weight_samples(good)
    sample_weights = np.r_[
        (1 - OFF_TOPIC_WEIGHT) * good_weights, OFF_TOPIC_WEIGHT * weight_samples(off_topic)
    ]

    def compute_loss(weights: Float64Array) -> float:
        logits = batch.in_domain_logit + batch.domain_values @ weights
        return sample_weights @ (np.logaddexp(0, logits) - is_good * logits)

    zeros = np.zeros(len(RerankingDomainFeature))
    weights, intercept = minimize(compute_loss, zeros).x, np.eye(len(zeros))[0]
    were_rejected = predict_rejections(stack_samples(chain(*base_good.values())), zeros)

    def compute_excess_rejections(shift: float) -> float:
        is_rejected = predict_rejections(batch, weights + shift * intercept)[is_good]
        return good_weights @ is_rejected - good_weights @ were_rejected

    shift = brentq(compute_excess_rejections, -9, 9)
    return weights + shift * intercept


def predict_rejections(batch: Sample, weights: Float64Array) -> Float64Array:
    return expit(batch.in_domain_logit + batch.domain_values @ weights) < MIN_IN_DOMAIN_PROBABILITY


def collect_samples(
    data_directory: Path, weights: Float64Array
) -> tuple[SamplesByGroup, SamplesByGroup]:
    """Return the good and the off-topic requests of all scenarios, by group."""
    good: SamplesByGroup = defaultdict(list)
    off_topic: SamplesByGroup = defaultdict(list)
    for scenario in iter_off_topic_scenarios(data_directory):
        for sample in iter_samples(scenario, weights):
            (good if sample.expected_index >= 0 else off_topic)[scenario.group].append(sample)
    return good, off_topic


def main(data_directory: Path, update: bool = False) -> None:
    base_good, base_off_topic = collect_samples(data_directory, np.zeros(len(RerankingFeature)))
    weights = fit_ranking_weights(base_good)
    good, off_topic = collect_samples(data_directory, weights)
    domain_weights = fit_domain_weights(good, off_topic, base_good)
    columns = ["good calls reranked", "first option right", "off-topic rejected", "good rejected"]
    print_row(["without / with reranking", *columns], header=True)
    for group in good:
        calls = stack_samples(good[group])
        hits = [
            correct_logits(calls, each)[:, :-1].argmax(axis=1) == calls.expected_index
            for each in (0 * weights, weights)
        ]
        rejections = [
            [
                predict_rejections(stack_samples(before[group]), 0 * domain_weights),
                predict_rejections(stack_samples(after[group]), domain_weights),
            ]
            for before, after in ((base_off_topic, off_topic), (base_good, good))
        ]
        rates = ([calls.domain_values.any(axis=1)], hits, *rejections)
        print_row([group, *(format_percent(*np.mean(each, axis=1)) for each in rates)])
    document = {
        "reranking": name_weights(RerankingFeature, weights.tolist()),
        "reranking_off_topic": name_weights(RerankingDomainFeature, domain_weights.tolist()),
    }
    report_weights(document, update)


if __name__ == "__main__":
    typer.run(main)
