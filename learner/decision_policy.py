"""The decision policy, which turns ranker scores into calibrated probabilities and an action."""

import math
from collections.abc import Sequence

import numpy as np

from callrouter.learner.calibration import Calibration
from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.option_threshold import OptionThreshold
from callrouter.learner.options import compute_one_vs_rest_odds, select_top_k
from callrouter.learner.ranker import Float64Array, Scores
from callrouter.learner.trial import Decision, DecisionAction, Option, Policy, Reason

SPOT_CHECK_RATE = 0.1
"""Fraction of calls that are still prompted when the policy would route or reject them."""
MIN_IN_DOMAIN_PROBABILITY = 0.8
"""Above a half, since a list of wrong options costs a caller more than being asked again."""


class DecisionPolicy:
    def __init__(self) -> None:
        self.calibration = Calibration()
        self.option_threshold = OptionThreshold()

    def decide(
        self,
        scores: Scores,
        candidates: dict[str, int],
        policy: Policy,
        random_draw: float,
    ) -> Decision:
        """Return the decision for `scores` under `policy`.

        `candidates` maps each name to its index in `scores`. `random_draw` selects spot checks.
        """
        names, class_indices = list(candidates), np.array(list(candidates.values()))
        values = scores.values[class_indices]
        option_count = policy.k + policy.extra_option_count
        best = select_top_k(values, class_indices, scores.required_classes, option_count)
        required_ranks = [
            n for n, index in enumerate(best, 1) if class_indices[index] in scores.required_classes
        ]
        margin = scores.margin if values[best[0]] >= scores.values[:-1].max(initial=-np.inf) else 0

        # Every class with its own score, then the unseen candidates, which share the last score.
        known_count = len(scores.logits) - 1
        is_unseen = class_indices == known_count
        logits = np.append(scores.logits[:-1], scores.logits[class_indices[is_unseen]])
        class_indices[is_unseen] = np.arange(known_count, len(logits))
        log_odds, shares = compute_one_vs_rest_odds(logits, class_indices[best[0]])
        probabilities = (
            self._calibrate_probabilities(log_odds, shares[class_indices[best[1:]]])
            if len(logits) > 1
            else [1.0]
        )

        # Rejecting the call would prevent a required option from being presented.
        skip_off_topic_check = required_ranks or policy.rejection_rate is not None
        in_domain_probability = 1.0 if skip_off_topic_check else scores.in_domain_probability
        options = tuple(
            Option(names[i], in_domain_probability * p)
            for i, p in zip(best, probabilities, strict=True)
        )
        confidence = options[0].probability
        if in_domain_probability < MIN_IN_DOMAIN_PROBABILITY:
            return Decision("reject", confidence, options, margin=margin, reason="off_topic")

        action, weight = self._select_action(
            policy,
            log_odds,
            math.inf if required_ranks else margin,
            in_domain_probability,
            random_draw,
        )
        plausible_count = max(
            [self.option_threshold.count_options_to_present(probabilities), *required_ranks]
        )
        prompt_option_count = len(best) if policy.fixed_k else plausible_count
        reason: Reason | None = "unsure" if action == "reject" else None
        prompt_option_count = prompt_option_count if action == "offer" else 0
        required = tuple(names[best[n - 1]] for n in required_ranks)
        return Decision(
            action, confidence, options, weight, margin, prompt_option_count, reason, required
        )

    def update_calibration(
        self,
        scores: Scores,
        chosen: int | None,
        offered: Sequence[int],
        weight: float,
        novelty_weight: float,
    ) -> None:
        """Update calibration and thresholds from a call's `scores` and the `chosen` class."""
        values = scores.values[:-1]
        first = offered[0] if values[offered[0]] == values.max() else int(values.argmax())
        if weight > 0 and (chosen is not None or first in offered):
            log_odds, shares = compute_one_vs_rest_odds(scores.logits[:-1], first)
            sampling_weight = min(weight, 1 / SPOT_CHECK_RATE)
            self.calibration.add_outcome(
                log_odds, scores.margin, first == chosen, sampling_weight, novelty_weight
            )
            if novelty_weight == 1:
                self.option_threshold.add_probabilities(
                    self._calibrate_probabilities(log_odds, -np.sort(-shares))
                )

    def save(self) -> Arrays:
        return self.calibration.save() | self.option_threshold.save()

    def load(self, checkpoint: CheckpointReader) -> None:
        for component in self.calibration, self.option_threshold:
            component.load(checkpoint)

    def _calibrate_probabilities(self, log_odds: float, shares: Float64Array) -> list[float]:
        """Return the first option's calibrated probability, then the remainder split by
        `shares`.
        """
        first = self.calibration.predict_probability(log_odds)
        return [first, *np.minimum((1 - first) * shares, first).tolist()]

    def _select_action(
        self,
        policy: Policy,
        log_odds: float,
        margin: float,
        in_domain_probability: float,
        random_draw: float,
    ) -> tuple[DecisionAction, float]:
        """Return the action, and the call's sampling weight if it is answered."""
        rate, precision = policy.rejection_rate, policy.precision
        action: DecisionAction
        # Spot checks are exempt from rejection, so the quantile is raised to compensate.
        if rate is not None and self.calibration.is_margin_below_quantile(
            margin, rate / (1 - SPOT_CHECK_RATE)
        ):
            action = "reject"
        elif (
            precision is not None
            and in_domain_probability >= precision
            and log_odds >= self.calibration.find_precision_threshold(precision)[0]
        ):
            action = "route"
        else:
            return "offer", 1.0
        return ("offer", 1 / SPOT_CHECK_RATE) if random_draw < SPOT_CHECK_RATE else (action, 0.0)
