"""Fit the scorer and the off-topic model, and print each one's results without each feature.

python -m bench.learner_fitting DATA [--model VOSK_MODEL] [--update]

The scorer's samples are collected with the shipped weights, which decide what gets feedback.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from pathlib import Path

import numpy as np
import typer
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logit, softmax
from sklearn.linear_model import LogisticRegression

from bench.learner_fitting.samples import (
    GOOD_REJECTION_RATE,
    OFF_TOPIC_WEIGHT,
    Samples,
    ScenarioRouter,
    name_weights,
    report_weights,
    weight_samples,
)
from bench.learner_fitting.scenarios import (
    Scenario,
    iter_off_topic_scenarios,
    iter_ranking_scenarios,
    load_spoken_scenarios,
)
from bench.learning_data import format_percent, print_row
from callrouter.asr.models import DEFAULT_VOSK
from callrouter.learner.decision_policy import MIN_IN_DOMAIN_PROBABILITY
from callrouter.learner.default.embedding import embed_utterance
from callrouter.learner.default.feature_matrix import SHORTLIST_SIZE, Feature
from callrouter.learner.default.kernel_ranker import WEIGHTS
from callrouter.learner.default.off_topic import DomainFeature, compute_domain_features
from callrouter.learner.ranker import Float64Array

NEWTON_STEP_COUNT = 9
REFUSAL_ODDS_WEIGHT = -3.5
"""Set rather than fitted. The likelihood ignores that offering another class is the only way to get
a label, which a new destination depends on at k=1.
"""


def iter_ranking_samples(scenario: Scenario) -> Iterator[Float64Array]:
    """Yield for each call the features of the true class, then those of its strongest rivals."""
    router = ScenarioRouter(scenario)
    for utterance, name in scenario.calls:
        if (expected := router.class_indices.get(name)) is None:
            router.learn_example(utterance, name)
            continue
        values = router.compute_features(utterance).values
        order = np.argsort(-WEIGHTS @ values).tolist()
        columns = list(dict.fromkeys([expected, *order]))[:SHORTLIST_SIZE]
        padding = (0, SHORTLIST_SIZE - len(columns)), (0, 0)
        yield np.pad(values.T[columns], padding, constant_values=np.nan)
        if scenario.k:
            router.learn_answer(utterance, expected, order[: scenario.k])


def fit_scorer(scenarios: Iterable[Scenario]) -> Float64Array:
    """Return the fitted softmax weights, and print the accuracy of each ablation.

    Their scale is fitted on routers without feedback, since the others calibrate themselves.
    """
    samples: Samples = defaultdict(list)
    is_new = {}
    for scenario in scenarios:
        samples[scenario.group] += iter_ranking_samples(scenario)
        is_new[scenario.group] = not scenario.k
    sizes = np.array([len(rows) for rows in samples.values()])
    values, sample_weights = np.concatenate(list(samples.values())), np.repeat(1 / sizes, sizes)
    padding_logits = np.where(np.isnan(values[:, :, 0]), -np.inf, 0)
    print_row(["scorer", *samples, "log loss"], header=True)
    for label, mask in _iter_ablations(Feature):
        inputs, weights = np.nan_to_num(values) * mask, np.zeros(len(Feature))
        weights[Feature.REFUSAL_ODDS] = REFUSAL_ODDS_WEIGHT
        for _ in range(NEWTON_STEP_COUNT):
            probabilities = softmax(inputs @ weights + padding_logits, axis=1)
            centred = inputs - probabilities[:, None] @ inputs
            centred[:, :, Feature.REFUSAL_ODDS] = 0  # The step leaves that weight alone.
            scaled = np.vstack(centred * np.sqrt(probabilities.T * sample_weights).T[:, :, None])
            gradient = sample_weights @ centred[:, 0]
            weights += np.linalg.lstsq(scaled.T @ scaled, gradient)[0]
        hits = np.split(probabilities.argmax(axis=1) == 0, sizes.cumsum()[:-1])
        loss = np.average(-np.log(probabilities[:, 0]), weights=sample_weights)
        print_row([label, *(format_percent(group.mean()) for group in hits), f"{loss:.3f}"])
    logits = inputs @ weights
    new_weights = sample_weights * np.repeat(list(is_new.values()), sizes)
    scale = minimize_scalar(
        lambda scale: -new_weights @ log_softmax(scale * logits + padding_logits, axis=1)[:, 0],
        bounds=(0.5, 2),
    ).x
    print(f"Scale for new routers: {scale:.2f}")
    return scale * weights


def fit_off_topic_models(
    scenarios: Iterable[Scenario], scorer_weights: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Return the weights with and without background features, and print each ablation."""
    good: Samples = defaultdict(list)
    off_topic: Samples = defaultdict(list)
    for scenario in scenarios:
        router = ScenarioRouter(scenario)
        assert router.priors
        background = router.priors.background_embeddings
        router.learn_earlier_calls(scenario, scorer_weights)
        for samples, utterances in (
            (good, [utterance for utterance, _ in scenario.calls]),
            (off_topic, scenario.off_topic),
        ):
            for utterance in utterances:
                features, request = router.compute_features(utterance), embed_utterance(utterance)
                logits, length = scorer_weights @ features.values, len(utterance.words)
                samples[scenario.group].append(
                    compute_domain_features(request.embedding, length, features, logits, background)
                )
    print_row(["off-topic / good rejected", *good], header=True)
    no_background = np.arange(len(DomainFeature)) < DomainFeature.BACKGROUND
    ablations = [("no background", no_background), *_iter_ablations(list(DomainFeature)[1:], 1)]
    fits = [_fit_off_topic_model(label, mask, good, off_topic) for label, mask in ablations]
    return fits[-1], fits[0]


def _fit_off_topic_model(
    label: str, mask: Float64Array, good: Samples, off_topic: Samples
) -> Float64Array:
    good_weights, off_topic_weights = weight_samples(good), weight_samples(off_topic)
    inputs = np.concatenate([*good.values(), *off_topic.values()]) * mask
    is_good = np.arange(len(inputs)) < len(good_weights)
    sample_weights = np.r_[
        (1 - OFF_TOPIC_WEIGHT) * good_weights, OFF_TOPIC_WEIGHT * off_topic_weights
    ]
    regression = LogisticRegression(C=1e4, fit_intercept=False, solver="newton-cholesky")
    weights: Float64Array = regression.fit(inputs, is_good, sample_weights).coef_[0] * mask
    weights[DomainFeature.INTERCEPT] -= np.quantile(
        inputs[is_good] @ weights, GOOD_REJECTION_RATE, weights=good_weights, method="inverted_cdf"
    )
    rates = [[np.mean(rows[name] @ weights < 0) for rows in (off_topic, good)] for name in good]
    print_row([label, *(format_percent(*pair) for pair in rates)])
    weights[DomainFeature.INTERCEPT] += logit(MIN_IN_DOMAIN_PROBABILITY)
    return weights


def _iter_ablations(
    features: Iterable[IntEnum], fixed_count: int = 0
) -> Iterator[tuple[str, Float64Array]]:
    """Yield a label and a mask without each of `features`, and last the full mask."""
    features = list(features)
    indices = np.arange(fixed_count + len(features))
    for feature in features:
        yield f"without {feature.name.lower()}", (indices != feature).astype(float)
    yield "all features", np.ones(len(indices))


def main(data_directory: Path, model: str = DEFAULT_VOSK, update: bool = False) -> None:
    spoken = asyncio.run(load_spoken_scenarios(data_directory, model))
    scorer = fit_scorer([*iter_ranking_scenarios(data_directory), *spoken])
    print()
    full, without_background = fit_off_topic_models(
        iter_off_topic_scenarios(data_directory), scorer
    )
    document = {
        "scorer": name_weights(Feature, scorer.tolist()),
        "off_topic": name_weights(DomainFeature, full.tolist()),
        "off_topic_without_background": name_weights(DomainFeature, without_background.tolist()),
    }
    report_weights(document, update)


if __name__ == "__main__":
    typer.run(main)
