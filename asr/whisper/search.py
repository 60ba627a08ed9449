"""Beam search over Whisper's tokens, with cross-attention penalties against hallucination."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from callrouter.asr.whisper.bias import BiasingModel
from callrouter.asr.whisper.network import FRAME_SECONDS, DecoderState, Matrix
from callrouter.asr.whisper.tokens import PUNCTUATION_ID, WhisperTokenizer

_BEAM_SIZE = 3
_NO_SPEECH_THRESHOLD = 0.6
_MIN_CONFIDENT_TOKENS, _MIN_CONFIDENT_POSTERIOR = 3, 0.5
_MAX_TOKENS_PER_SECOND = 15

# Scores and costs are natural logarithms of probabilities.
_BEAM_WIDTH = 3.5
_TOKEN_PRUNING_MARGIN = 10.0
"""Tokens this far below the best are pruned: no biasing bonus is that large."""
_SKIP_COST_PER_SECOND = 3.0
_MAX_SKIP_COST = 10.0
_FREE_SKIP_SECONDS = 0.9
_STALL_COST = 8.0
_STALL_OVERLAP = 0.7
_REPETITION_COST = 20.0
_REPETITION_OVERLAP = 0.85
_ADJACENT_REPETITION_OVERLAP = 0.93
"""Higher, because attention blurs over a word that is truly said twice in a row."""


@dataclass(frozen=True)
class Emission:
    token: int
    normalized_token: int
    """The lower-case token id, or `PUNCTUATION_ID`."""
    posterior: float
    attention: Matrix
    """The attention distribution over frames when the token was emitted."""


@dataclass(frozen=True)
class _Hypothesis:
    score: float = 0
    steps: tuple[Emission, ...] = ()
    normalized_tokens: tuple[int, ...] = ()
    """Without punctuation."""
    last_frame: int = 0
    """The furthest frame that it has attended to."""
    path: tuple[int, ...] = ()
    """The `DecoderState` indices of its tokens, except the last."""


class BeamSearch:
    def __init__(self, tokens: WhisperTokenizer, prompt: list[int], suppressed: list[int]) -> None:
        self._end = tokens.end
        self._normalized_ids = tokens.normalized_ids
        self._starts_word = tokens.starts_word
        self._no_speech = tokens.no_speech
        self._prompt = prompt
        self._suppressed = np.array([token for token in suppressed if token < tokens.end])

    def decode_window(
        self, decoder: DecoderState, frames: int, bias: BiasingModel | None
    ) -> tuple[Emission, ...]:
        """Return the best emissions for the first `frames`, including the end token, or ()."""
        paths = [tuple(range(count + 1)) for count in range(len(self._prompt))]
        scores, attention = decoder.add_tokens(self._prompt, paths)
        is_no_speech = np.exp(scores[0, self._no_speech]) > _NO_SPEECH_THRESHOLD
        scores, attention = scores[-1:], attention[-1:]
        active, paths = [_Hypothesis()], paths[-1:]
        best = _Hypothesis(-np.inf)
        for remaining in reversed(range(int(frames * FRAME_SECONDS * _MAX_TOKENS_PER_SECOND) + 4)):
            scores[:, self._suppressed if remaining else slice(self._end)] = -np.inf
            attention_weights = attention[:, :frames] / attention[:, :frames].sum(
                axis=1, keepdims=True
            )
            candidates = [
                child
                for parts in zip(
                    active, paths, scores[:, : self._end + 1], attention_weights, strict=True
                )
                for child in self._expand_hypothesis(*parts, bias)
            ]
            # Finished hypotheses compete for beam slots, or a prefix would beat a long utterance.
            kept = _prune_hypotheses(candidates)
            ended = [hypothesis for hypothesis in kept if hypothesis.steps[-1].token == self._end]
            best = max([best, *ended], key=lambda hypothesis: hypothesis.score)
            active = [
                hypothesis for hypothesis in kept if hypothesis.score > best.score
            ]  # scores only fall
            if not active:
                break
            paths = [
                (*hypothesis.path, number) for number, hypothesis in enumerate(active, decoder.size)
            ]
            scores, attention = decoder.add_tokens(
                [hypothesis.steps[-1].token for hypothesis in active], paths
            )
        return () if is_no_speech and not _is_confident(best) else best.steps

    def _expand_hypothesis(
        self,
        parent: _Hypothesis,
        path: tuple[int, ...],
        scores: Matrix,
        attention: Matrix,
        bias: BiasingModel | None,
    ) -> Iterator[_Hypothesis]:
        tokens = np.flatnonzero(scores >= scores.max() - _TOKEN_PRUNING_MARGIN)
        normalized_tokens = self._normalized_ids[tokens]
        biased_scores = scores[tokens].astype(np.float64)
        if bias:
            biased_scores += np.where(
                normalized_tokens == PUNCTUATION_ID,
                0,
                bias.compute_bonus(parent.normalized_tokens, normalized_tokens),
            )
        probabilities = np.exp(biased_scores - biased_scores.max())
        probabilities /= probabilities.sum()
        peak = int(attention.argmax())
        for index in np.argsort(-probabilities)[: _BEAM_SIZE + 1]:
            normalized_token = int(normalized_tokens[index])
            step = Emission(
                int(tokens[index]),
                normalized_token,
                float(probabilities[normalized_tokens == normalized_token].sum()),
                attention,
            )
            steps, score = (*parent.steps, step), parent.score + np.log(probabilities[index])
            if normalized_token == PUNCTUATION_ID:
                yield _Hypothesis(score, steps, parent.normalized_tokens, parent.last_frame, path)
            else:
                last_frame = (
                    len(attention)
                    if normalized_token == self._end
                    else max(parent.last_frame, peak)
                )
                score -= _compute_skip_cost(
                    last_frame - parent.last_frame
                ) + _REPETITION_COST * _is_repetition(parent, step)
                if self._starts_word[step.token]:
                    score -= _compute_stall_cost(parent, step)
                yield _Hypothesis(
                    score, steps, (*parent.normalized_tokens, normalized_token), last_frame, path
                )


def _is_confident(hypothesis: _Hypothesis) -> bool:
    """Return whether `hypothesis` is long and confident enough to override no-speech.

    Whisper scores slow Spanish digits as no speech but decodes them confidently, whereas on silence
    it hallucinates short text such as "you".
    """
    probabilities = [
        step.posterior for step in hypothesis.steps[:-1] if step.normalized_token != PUNCTUATION_ID
    ]
    is_long = len(probabilities) >= _MIN_CONFIDENT_TOKENS
    return is_long and bool(np.log(probabilities).mean() > np.log(_MIN_CONFIDENT_POSTERIOR))


def _compute_skip_cost(frames: int) -> float:
    """Return the penalty for advancing by `frames`, which deters omissions and early endings."""
    skipped = max(0, frames * FRAME_SECONDS - _FREE_SKIP_SECONDS)
    return min(_MAX_SKIP_COST, skipped * _SKIP_COST_PER_SECOND)


def _compute_overlap(first: Emission, second: Emission) -> float:
    """Return the Bhattacharyya coefficient (0 to 1) of two emissions' attention."""
    return float(np.sqrt(first.attention * second.attention).sum())


def _compute_stall_cost(parent: _Hypothesis, step: Emission) -> float:
    """Return the penalty for attention that does not advance, a sign of a hallucinated word."""
    recent = [
        earlier for earlier in parent.steps[-3:] if earlier.normalized_token != PUNCTUATION_ID
    ]
    overlap = max((_compute_overlap(earlier, step) for earlier in recent), default=0)
    return _STALL_COST * max(0, overlap - _STALL_OVERLAP)


def _is_repetition(parent: _Hypothesis, step: Emission) -> bool:
    """Return whether `parent` already emitted this token from the same audio, as in a loop."""
    adjacent = parent.normalized_tokens[-1:] == (step.normalized_token,)
    limit = _ADJACENT_REPETITION_OVERLAP if adjacent else _REPETITION_OVERLAP
    return any(
        earlier.normalized_token == step.normalized_token
        and _compute_overlap(earlier, step) > limit
        for earlier in parent.steps
    )


def _prune_hypotheses(hypotheses: list[_Hypothesis]) -> list[_Hypothesis]:
    """Return the best `hypotheses`, deduplicated ignoring case and punctuation."""
    ranked = sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)
    best: dict[tuple[int, ...], _Hypothesis] = {}
    for hypothesis in ranked:
        if hypothesis.score >= ranked[0].score - _BEAM_WIDTH:
            best.setdefault(hypothesis.normalized_tokens, hypothesis)
    return list(best.values())[:_BEAM_SIZE]
