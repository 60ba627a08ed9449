"""A thread-safe wrapper that trains a router's learner from stored records."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from callrouter.learner.attribution import WordSequence, compute_word_attributions
from callrouter.learner.encoder import Encoder
from callrouter.learner.model import Algorithm, RoutingModel
from callrouter.learner.priors import Priors, ScoreCorrection
from callrouter.learner.reranking import Shortlist
from callrouter.learner.trial import Decision, Policy, Trial, Utterance
from callrouter.service.domain.config import Config
from callrouter.service.domain.records import Record
from callrouter.service.pipeline.preprocessing import Preprocessor


class _LabelCache(NamedTuple):
    config: Config
    preprocessor: Preprocessor
    priors: Priors


class RouterModel:
    def __init__(self, model: RoutingModel) -> None:
        self.algorithm = model.algorithm
        self.traits = model.traits
        self.migrated = model.migrated
        self._model = model
        self._lock = threading.Lock()
        self._label_cache: _LabelCache | None = None

    @classmethod
    def from_bytes(cls, data: bytes | None, algorithm: Algorithm) -> Self:
        """Deserialize `data`, or return an untrained model for `algorithm` if `data` is empty."""
        return cls(RoutingModel.from_bytes(data) if data else RoutingModel(algorithm))

    def to_bytes(self) -> bytes:
        with self._lock:
            return self._model.to_bytes()

    def has_label_embeddings(self, config: Config, preprocessor: Preprocessor) -> bool:
        """Return whether the label embeddings are current for `config` and `preprocessor`."""
        cache = self._label_cache
        return cache is not None and cache.config is config and cache.preprocessor is preprocessor

    def update_label_embeddings(self, config: Config, preprocessor: Preprocessor) -> None:
        """Update the priors from the destination names, prompts and priority flags in `config`.

        New names are encoded with `preprocessor`, which is slow.
        """
        if not self.has_label_embeddings(config, preprocessor):
            destinations = config.destinations.items()
            labels = {
                id: (destination.name, destination.prompt)
                for id, destination in destinations
                if config.settings.use_names
            }
            protected = [id for id, destination in destinations if destination.priority]
            priors = Priors.from_titles(
                labels, preprocessor.encoder, preprocessor.tokenize_text, protected
            )
            self._label_cache = _LabelCache(config, preprocessor, priors)

    def correct_spelling(self, words: Sequence[str], encoder: Encoder) -> Sequence[str]:
        """Return `words` with typos of example words corrected, except those `encoder` knows."""
        with self._lock:
            return self._model.correct_spelling(words, encoder.is_common_word)

    def rank_destinations(
        self,
        utterance: Utterance,
        policy: Policy,
        candidates: Sequence[str],
        random_value: float = 1.0,
        correction: ScoreCorrection | None = None,
    ) -> Decision:
        """Return the learner's ranking of `candidates` for `utterance` under `policy`.

        `random_value` is the uniform sample for its randomized choices, and `correction` comes from
        reranking.
        """
        priors = self._priors
        if priors and correction:
            priors = replace(priors, correction=correction)
        with self._lock:
            return self._model.decide(utterance, policy, candidates, random_value, priors)

    def select_shortlist(self, examples: Mapping[str, Sequence[WordSequence]]) -> Shortlist | None:
        """Return the destinations of `examples` for reranking, or None if it would not help."""
        titles = self._priors.titles if self._priors else {}
        texts = {id: [titles[id], *each] if id in titles else each for id, each in examples.items()}
        with self._lock:
            sample_count = self._model.count_samples(list(examples))
        return Shortlist.select(texts, sample_count + len(examples.keys() & titles.keys()))

    def count_options_to_present(self, probabilities: Sequence[float]) -> int:
        """Return how many of the options with these ranked `probabilities` to present."""
        with self._lock:
            return self._model.count_options_to_present(probabilities)

    def compute_top_words(
        self, utterance: Utterance, destinations: Sequence[str]
    ) -> list[list[str]]:
        """Return the most influential words of `utterance` for each of `destinations`, in order.

        `update_label_embeddings` must have been called.
        """
        assert self._label_cache
        preprocessor = self._label_cache.preprocessor

        def compute_logits(words: WordSequence) -> dict[str, float]:
            partial_utterance = Utterance(words, vector=preprocessor.encode_words(words))
            with self._lock:
                return self._model.compute_centered_logits(partial_utterance, self._priors)

        return compute_word_attributions(utterance.words, destinations, compute_logits)

    def compute_coverage(self, precisions: Sequence[float]) -> list[float]:
        """Return the fraction of calls that can be routed at each of `precisions`."""
        with self._lock:
            return self._model.compute_coverage(precisions)

    def get_decline_alerts(self) -> dict[str, float]:
        """Return the destinations whose decline rate has risen, by id."""
        with self._lock:
            return self._model.get_decline_alerts()

    def get_held_call_ids(self) -> dict[str, list[str]]:
        """Return the calls whose answers are held for review, by the contradicted destination."""
        with self._lock:
            return self._model.get_held_trial_ids()

    def learn_records(self, records: Iterable[Record], config: Config) -> None:
        """Train on `records`, resolving their destination ids through `config`."""
        with self._lock:
            for record in records:
                if trial := self._build_trial(record, config):
                    self._model.learn(trial, record.k)

    def apply_id_redirects(self, config: Config) -> None:
        """Apply the destination merges and deletions in `config` to the model."""
        with self._lock:
            for old_id, merge_target in config.id_redirects.items():
                if merge_target:
                    self._model.merge_destinations(old_id, merge_target)
                else:
                    self._model.remove_destination(old_id)

    @property
    def _priors(self) -> Priors | None:
        return self._label_cache.priors if self._label_cache else None

    def _build_trial(self, record: Record, config: Config) -> Trial | None:
        if record.frozen_choice is not None:
            record = record.copy_with(chosen=record.training_label)
        chosen = config.resolve_id(record.chosen)
        if record.is_excluded_from_training or (record.chosen and not chosen):
            return None
        utterance = record.utterance
        if record.is_example:
            return Trial(utterance, chosen)
        offered = tuple(
            dict.fromkeys(filter(None, map(config.resolve_id, record.presented_options)))
        )
        if record.algorithm != self.algorithm and config.destinations:
            # Another algorithm produced the stored offer, so rank the utterance again.
            new_decision = self._model.decide(
                utterance, Policy(record.k), list(config.destinations)
            )
            ranked = [option.destination for option in new_decision.options]
            if chosen:
                offered = tuple(ranked)
            else:  # only the presented options are known to be wrong
                offered = (
                    tuple(id for id in ranked if id in offered) if ranked[0] in offered else ()
                )
        is_by_staff = record.chosen != record.caller_choice and not record.shadow
        if chosen and chosen not in offered:
            if is_by_staff:
                return Trial(utterance, chosen, correction=True)
            offered += (chosen,)
        if not offered:
            return None
        is_trusted = is_by_staff or record.feedback_verdict == "accepted"
        return Trial(
            utterance, chosen, offered, record.weight, record.caller, is_trusted, record.id
        )
