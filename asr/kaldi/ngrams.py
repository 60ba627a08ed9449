"""Back-off n-gram models in sorted arrays.

An n-gram is one integer whose digits, in the model's radix, are its tokens, oldest first.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from callrouter.asr.kaldi.arrays import FloatArray, IntArray, Mask, find_sorted, merge_unique
from callrouter.kneser_ney import count_ngrams, discount_counts

BOUNDARY = 0
"""The token that both opens and closes a sentence."""
DISCOUNT = 0.75


def concatenate_sentences(text: Iterable[Sequence[int]]) -> IntArray:
    """Return the tokens of `text`, with `BOUNDARY` around each sentence."""
    return np.array([BOUNDARY, *(token for sentence in text for token in (*sentence, BOUNDARY))])


class NgramTable(NamedTuple):
    keys: IntArray
    values: FloatArray

    def get(self, keys: IntArray, default: float) -> FloatArray:
        found, index = find_sorted(keys, self.keys)
        values = np.full(len(keys), default)
        values[found] = self.values[index]
        return values


class NgramModel:
    def __init__(self, radix: int, levels: Sequence[NgramTable]) -> None:
        """`levels[n]` gives the probabilities of tokens after histories of length n."""
        self.radix = radix
        self.levels = [NgramTable(levels[0].keys, levels[0].values / levels[0].values.sum())]
        self.backoffs = [NgramTable(np.zeros(1, np.int64), np.zeros(1))]
        for level in levels[1:]:
            self._add_order(level)

    def _add_order(self, level: NgramTable) -> None:
        """Append `level` as the next order and compute its back-off weights."""
        n = len(self.levels)
        histories, history = np.unique(level.keys // self.radix, return_inverse=True)
        lower_order = self.compute_probabilities(level.keys % self.radix**n, n - 1)
        leftover, lower_order_leftover = (
            (1 - np.bincount(history, given)).clip(1e-6) for given in (level.values, lower_order)
        )
        self.levels.append(level)
        self.backoffs.append(NgramTable(histories, leftover / lower_order_leftover))

    def compute_probabilities(self, keys: IntArray, n: int) -> FloatArray:
        """Return the probability of each key's last token given the `n` tokens before it."""
        values = self.levels[n].get(keys, 0.0)
        if n:
            unseen = values == 0
            values[unseen] = self._compute_backoff_probabilities(keys[unseen], n)
        return values

    def _compute_backoff_probabilities(self, keys: IntArray, n: int) -> FloatArray:
        weight = self.backoffs[n].get(keys // self.radix, 1.0)
        return weight * self.compute_probabilities(keys % self.radix**n, n - 1)

    @classmethod
    def estimate(cls, tokens: IntArray, radix: int, order: int) -> "NgramModel":
        """Return a Kneser-Ney model of `order` from `tokens`, sentences delimited by `BOUNDARY`."""
        ngrams, inside, occurrences = tokens, np.ones(len(tokens), bool), [tokens[:0]]
        for n in range(1, order):
            ngrams = ngrams[:-1] * radix + tokens[n:]
            inside = inside[:-1] & ((tokens[n - 1 : -1] != BOUNDARY) | (n == 1))
            # A history is shorter than the order allows only at the start of a sentence.
            occurrences.append(ngrams[inside & ((ngrams < radix**n) | (n == order - 1))])
        (keys, counts), *higher_orders = count_ngrams(occurrences, radix)
        model = cls(radix, [NgramTable(keys, counts.astype(float))])
        for n, (keys, counts) in enumerate(higher_orders, 1):
            history = np.unique(keys // radix, return_inverse=True)[1]
            discounted, backoff_weights = discount_counts(counts, history, DISCOUNT)
            lower_order = model.compute_probabilities(keys % radix**n, n - 1)
            model._add_order(NgramTable(keys, discounted + backoff_weights[history] * lower_order))
        return model

    def interpolate(
        self, other: "NgramModel", weight: float, seen_history_weight: float
    ) -> "NgramModel":
        """Return the linear interpolation with `other`.

        `other` gets `seen_history_weight` after histories that it contains, and `weight` elsewhere.
        """

        def compute_weights(histories: IntArray, n: int) -> FloatArray:
            is_seen = find_sorted(histories, other.backoffs[n].keys)[0] & (n > 0)
            return np.where(is_seen, seen_history_weight, weight)

        return self._mix(other, compute_weights)

    def interpolate_prefixes(
        self, other: "NgramModel", prior: float, start_prior: float, max_weight: float
    ) -> "NgramModel":
        """Return the Bayesian interpolation (Allauzen and Riley, 2011) with `other`.

        The weight of `other` is its posterior given the history, at most `max_weight`. It has
        `start_prior` if the history starts a sentence, and otherwise `prior`. `other` models
        sentence prefixes: where one ends, this model continues.
        """

        def compute_weights(histories: IntArray, n: int) -> FloatArray:
            is_start = (histories < self.radix ** max(n - 1, 0)) & (n > 0)
            likelihoods = np.where(is_start, start_prior, prior)
            own_likelihoods = 1 - likelihoods
            for length in range(n):
                prefixes, is_given = (
                    histories // self.radix ** (n - 1 - length),
                    is_start & (not length),
                )
                for model, product in (self, own_likelihoods), (other, likelihoods):
                    product *= np.where(is_given, 1, model.compute_probabilities(prefixes, length))
            posteriors: FloatArray = likelihoods / (likelihoods + own_likelihoods + 1e-30)
            return posteriors.clip(max=max_weight)

        return self._mix(other, compute_weights, is_prefix_model=True)

    def _mix(
        self,
        other: "NgramModel",
        compute_weights: Callable[[IntArray, int], FloatArray],
        is_prefix_model: bool = False,
    ) -> "NgramModel":
        """Return the mixture in which `other` has `compute_weights(histories, their length)`."""
        levels = []
        for n, (own_level, other_level) in enumerate(zip(self.levels, other.levels, strict=True)):
            keys = merge_unique(own_level.keys, other_level.keys)
            weights = compute_weights(keys // self.radix, n)
            own, others = (model.compute_probabilities(keys, n) for model in (self, other))
            if is_prefix_model:
                end_keys = keys - keys % self.radix + BOUNDARY
                others = (
                    others * (keys != end_keys) + other.compute_probabilities(end_keys, n) * own
                )
            levels.append(NgramTable(keys, (1 - weights) * own + weights * others))
        return NgramModel(self.radix, levels)

    def scale_tokens(self, factors: FloatArray) -> "NgramModel":
        """Return the model with each token's probability scaled by `factors`, and renormalized.

        This is unigram rescaling (Kneser, Peters and Klakow, 1997).
        """
        unigrams = self.levels[0]
        unigram_total = float(unigrams.values @ factors[unigrams.keys])
        levels = [NgramTable(unigrams.keys, unigrams.values * factors[unigrams.keys])]
        totals = NgramTable(np.zeros(1, np.int64), np.array([unigram_total]))
        for n, (keys, values) in enumerate(self.levels[1:], 1):
            histories, history = np.unique(keys // self.radix, return_inverse=True)
            key_factors = factors[keys % self.radix]
            lower_order = self.compute_probabilities(keys % self.radix**n, n - 1)
            lower_total = totals.get(histories % self.radix ** (n - 1), unigram_total)
            unseen = (lower_total - np.bincount(history, lower_order * key_factors)).clip(0)
            total = np.bincount(history, values * key_factors) + self.backoffs[n].values * unseen
            totals = NgramTable(histories, total)
            levels.append(NgramTable(keys, values * key_factors / total[history]))
        return NgramModel(self.radix, levels)

    def boost_runs(self, tokens: IntArray, weights: Sequence[float]) -> "NgramModel":
        """Return a model that, after n `tokens` in a row, spreads `weights[n]` evenly over them."""
        levels, runs = [], tokens
        for n, level in enumerate(self.levels):
            keys = merge_unique(level.keys, runs)
            is_member = [
                np.isin(keys // self.radix**position % self.radix, tokens)
                for position in range(n + 1)
            ]
            weight = np.take(weights, np.cumprod(is_member[1:], axis=0, dtype=int).sum(axis=0))
            values = (1 - weight) * self.compute_probabilities(keys, n) + weight * is_member[
                0
            ] / len(tokens)
            levels.append(NgramTable(keys, values))
            runs = (runs[:, None] * self.radix + tokens).ravel()
        return NgramModel(self.radix, levels)

    def prune(self, size: int, tokens: Mask | None = None) -> "NgramModel":
        """Return an entropy-pruned model with about `size` n-grams above the unigrams.

        If the mask `tokens` is given, n-grams with other tokens are removed.
        """
        allowed, entropy_costs = [], []
        joint = self.backoffs[0]._replace(values=np.ones(1))
        for n, (keys, values) in enumerate(self.levels):
            joint = NgramTable(keys, joint.get(keys // self.radix, 0.0) * values)
            digits = (keys // self.radix**position % self.radix for position in range(n + 1))
            allowed.append(np.all([tokens is None or tokens[digit] for digit in digits], axis=0))
            if n:
                gain = np.log(values / self._compute_backoff_probabilities(keys, n).clip(1e-30))
                entropy_costs.append(joint.values * (gain + np.expm1(-gain)) * allowed[n])
        ranked = np.sort(np.concatenate(entropy_costs))[::-1]
        threshold = ranked[size] if size < len(ranked) else 0
        levels: list[NgramTable] = []
        for n, (keys, values) in reversed(list(enumerate(self.levels))):
            kept = entropy_costs[n - 1] > threshold if n else allowed[0] & (values > 0)
            if levels:  # keep the history of each kept n-gram, or it would be unreachable
                kept[find_sorted(levels[0].keys // self.radix, keys)[1]] = True
            levels.insert(0, NgramTable(keys[kept], values[kept]))
        return NgramModel(self.radix, levels)

    def sample(self, count: int, length: int) -> IntArray:
        """Return `count` rows of `length` tokens, sampled with a fixed seed."""
        random = np.random.default_rng(0)
        sums = [np.append(0, np.cumsum(level.values)) for level in self.levels]
        text = np.full((count, length), BOUNDARY)
        context = np.full(count, BOUNDARY)
        for column in range(1, length):
            pending = np.arange(count)
            for n, (keys, _) in reversed(list(enumerate(self.levels))):
                history = context[pending] % self.radix**n
                first, end = np.searchsorted(
                    keys, [history * self.radix, (history + 1) * self.radix]
                )
                index = np.searchsorted(sums[n], sums[n][first] + random.random(len(first))) - 1
                drawn = index < end
                text[pending[drawn], column] = keys[index[drawn]] % self.radix
                pending = pending[~drawn]
            context = context % self.radix ** (len(self.levels) - 1) * self.radix + text[:, column]
        return text
