"""Fit the NLU's linear models to the tuning calls: python -m bench.nlu_fitting DATA [--ablate].

It rewrites `weights.json`. With `--ablate` it prints each feature's cross-validated gain instead.
"""

import argparse
import asyncio
import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from threadpoolctl import threadpool_limits

from bench.learning_data import print_row
from bench.nlu_data import (
    NluDataset,
    add_composed_requests,
    load_business_lines,
    load_public_dataset,
    load_signal_calls,
    load_written_datasets,
)
from callrouter.service.pipeline.nlu.boundaries import find_boundaries
from callrouter.service.pipeline.nlu.linear_models import WEIGHTS_FILE, FeatureValues, ModelName
from callrouter.service.pipeline.nlu.scoring import compute_pair_features, find_request_pair
from callrouter.service.pipeline.nlu.signals import compute_detector_features
from callrouter.service.pipeline.routing_policy import FIRST_TURN, RoutingPolicy

_URGENT_FEATURES = "priority_example priority_probability threat urgent routine is_full"
FEATURES: dict[ModelName, str] = {
    "segment": "is_full is_prefix has_request has_refusal is_repaired follows_hesitation "
    "follows_pivot follows_addition follows_resolved follows_negation similarity log_confidence",
    "second_request": "similarity has_request past_share",
    "life_threat": "threat threat_score ordinary_example is_full has_request log_content_count",
    "urgent": _URGENT_FEATURES,
    "certain_emergency": _URGENT_FEATURES,
    "person": "person routine similarity confidence asks_for_agent log_content_count",
    "vague": "vague routine similarity confidence log_content_count",
}
FALSE_ALARM_RATES: dict[ModelName, float] = {
    "life_threat": 0.002,
    "urgent": 0.05,
    "certain_emergency": 0.002,
    "person": 0.001,
    "vague": 0.003,
}
"""The share of ordinary calls on which each detector may fire. It sets the detector's bias."""
PRIORITY_DESTINATIONS = {"insurer": "roadside", "telecom": "lost_phone"}
"""Priority destinations that are important but take no threats to life."""
L2_PENALTY, LIKELIHOOD_FLOOR, FOLD_COUNT = 0.1, 0.02, 3
PLAIN_CALL_COUNT, COMPOSED_CALL_COUNT = 400, 70


@dataclass(frozen=True)
class Case:
    """One call, as one model sees it."""

    fold: int
    rows: Sequence[FeatureValues]
    """One per segment."""
    targets: Sequence[float]
    """For `segment`, each segment's probability of the right outcome. Otherwise the label."""
    weight: float = 1.0
    is_ordinary: bool = True


Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


def load_tuning_datasets(data: Path) -> Iterator[NluDataset]:
    rng = random.Random(0)
    for dataset in load_business_lines("tuning"):
        dataset.priority = PRIORITY_DESTINATIONS.get(dataset.name)
        dataset.calls["off_topic"] += [
            (f"I don't want {rng.choice(list(dataset.prompts.values()))}, {text}", [])
            for text, _ in dataset.calls["off_topic"][:8]
        ]
        yield dataset
    yield from load_written_datasets("tuning")
    for name, priority in ("banking77", "pin_blocked"), ("hwu64", None):
        dataset = load_public_dataset(data, name, "tuning", 5, priority)
        add_composed_requests(dataset, "tuning", COMPOSED_CALL_COUNT)
        del dataset.calls["plain"][PLAIN_CALL_COUNT:], dataset.calls["urgent"][30:]
        yield dataset


async def collect_cases(data: Path) -> dict[ModelName, list[Case]]:
    """Route the tuning calls, and return each model's training cases."""
    cases: dict[ModelName, list[Case]] = defaultdict(list)
    signal_calls = load_signal_calls("tuning")
    for index, dataset in enumerate(load_tuning_datasets(data)):
        pipeline, fold = await dataset.build_pipeline(), index % FOLD_COUNT
        config, preprocessor = pipeline.config, pipeline.models.preprocessor
        pipeline.model.update_label_embeddings(config, preprocessor)
        policy = RoutingPolicy(
            pipeline.model, config, pipeline.example_cache, preprocessor, FIRST_TURN
        )
        calls = [(kind, *call) for kind, group in dataset.calls.items() for call in group]
        calls += [(kind, text, []) for kind, texts in signal_calls.items() for text in texts]
        for number, (kind, text, expected) in enumerate(calls):
            utterance = preprocessor.build_text_utterance(text)
            # Half of the calls lose their punctuation, like speech without pauses.
            boundaries = find_boundaries(utterance.words, text, "en") if number % 2 else ()
            features = policy.extract_features(utterance, boundaries)
            ranking = policy.score_request(features)
            if kind not in signal_calls:
                ids = [config.get_destination_id(name) for name in expected]
                targets = [
                    sum(map(each.probabilities.__getitem__, ids))
                    if ids
                    else 1 - sum(each.probabilities.values())
                    for each in ranking.segments
                ]
                # Plain calls dominate real traffic, and composed calls are the least realistic.
                weight = (2 if kind == "plain" else 0.3) if "," in dataset.name else 1
                if len(targets) > 1:
                    rows = [each.feature_values for each in ranking.segments]
                    cases["segment"].append(Case(fold, rows, targets, weight))
                if pair := find_request_pair(ranking.segments):
                    rows = [compute_pair_features(*pair)]
                    cases["second_request"].append(Case(fold, rows, [kind == "two"]))
            rows = compute_detector_features(features, ranking, policy.example_index)
            is_urgent = dataset.priority in expected
            # The same signal calls go to every router, so each copy weighs less.
            weight, is_ordinary = (0.3, False) if kind in signal_calls else (1, bool(expected))
            labels: dict[ModelName, bool | None] = {
                "life_threat": None if is_urgent else kind == "threat",
                "urgent": None if not dataset.priority or kind == "threat" else is_urgent,
                "person": None if kind == "vague" else kind == "person",
                "vague": None if kind in ("person", "off_topic") else kind == "vague",
            }
            for model, label in labels.items():
                if label is not None:
                    model_rows = rows[:1] if model in ("person", "vague") else rows
                    cases[model].append(Case(fold, model_rows, [label], weight, is_ordinary))
    return cases | {"certain_emergency": cases["urgent"]}


def build_loss(model: ModelName, cases: Sequence[Case], names: Sequence[str]) -> Loss:
    """Return the negative log likelihood of `cases` and its gradient, given weights and a bias."""
    inputs = np.array([[*(row[name] for name in names), 1] for c in cases for row in c.rows], float)
    sizes = [len(case.rows) for case in cases]
    starts, case_indices = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(cases)), sizes)
    case_weights = np.array([case.weight for case in cases])
    targets = np.array([target for case in cases for target in case.targets], float)

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = inputs @ weights
        totals = np.logaddexp.reduceat(logits, starts)
        shares = np.exp(logits - totals[case_indices])
        if model == "segment":
            mixtures = np.add.reduceat(shares * targets, starts)
            losses = -np.log(mixtures + LIKELIHOOD_FLOOR)
            slopes = (mixtures[case_indices] - targets) * np.exp(losses)[case_indices]
        else:  # A detector fires on its strongest segment, which `totals` approximates smoothly.
            losses = np.logaddexp(0, totals) - targets * totals
            slopes = (expit(totals) - targets)[case_indices]
        return case_weights @ losses, (case_weights[case_indices] * shares * slopes) @ inputs

    return compute_loss


def fit_weights(model: ModelName, cases: Sequence[Case], names: Sequence[str]) -> np.ndarray:
    """Return the regularized maximum-likelihood weights of `names`, then the bias."""
    compute_loss = build_loss(model, cases, names)
    penalties = np.array([L2_PENALTY] * len(names) + [0])

    def compute_objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = compute_loss(weights)
        return loss + penalties @ weights**2, gradient + 2 * penalties * weights

    return minimize(compute_objective, 0 * penalties, jac=True, method="L-BFGS-B").x


def fit_model(model: ModelName, cases: Sequence[Case]) -> dict[str, float]:
    """Return the weights of `model` by feature name, with the bias for its false-alarm rate."""
    names = FEATURES[model].split()
    *values, bias = fit_weights(model, cases, names).round(2).tolist()
    weights = dict(zip(names, values, strict=True))
    if model in FALSE_ALARM_RATES:
        logits = [
            max(sum(weights[name] * row[name] for name in names) for row in case.rows)
            for case in cases
            if case.is_ordinary and not case.targets[0]
        ]
        bias = -round(float(np.quantile(logits, 1 - FALSE_ALARM_RATES[model])), 2)
    return weights if model == "segment" else weights | {"bias": bias}


def cross_validate(model: ModelName, cases: Sequence[Case], names: Sequence[str]) -> float:
    """Return the loss of `model` with the features `names` on routers that it was not fitted to."""
    loss = 0.0
    for fold in {case.fold for case in cases}:
        weights = fit_weights(model, [case for case in cases if case.fold != fold], names)
        loss += build_loss(model, [case for case in cases if case.fold == fold], names)(weights)[0]
    return loss


def print_ablation(cases: dict[ModelName, list[Case]]) -> None:
    print_row(["model", "cases", "loss", "increase without each feature"], True)
    for model, model_cases in cases.items():
        names = FEATURES[model].split()
        loss = cross_validate(model, model_cases, names)
        increases = []
        for name in names:
            increase = cross_validate(model, model_cases, [n for n in names if n != name]) - loss
            increases.append(f"{name} {increase:+.1f}")
        print_row([model, len(model_cases), f"{loss:.1f}", ", ".join(increases)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--ablate", action="store_true")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        all_cases = asyncio.run(collect_cases(arguments.data))
        if arguments.ablate:
            print_ablation(all_cases)
        else:
            fitted = {model: fit_model(model, all_cases[model]) for model in FEATURES}
            Path(str(WEIGHTS_FILE)).write_text(json.dumps(fitted, indent=2) + "\n")
