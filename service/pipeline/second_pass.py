"""Second recognition pass, by a slower recognizer with different errors, for uncertain calls."""

import logging
from statistics import fmean

from callrouter.asr.recognition import SAMPLE_RATE, Recognition, RecognizerFailed, Samples
from callrouter.service import metrics
from callrouter.service.domain.responses import RoutingResponse, SecondPassStatus
from callrouter.service.pipeline.model_bundle import ModelBundle

log = logging.getLogger(__name__)

MIN_MEAN_WORD_CONFIDENCE = 0.89
"""A mean word confidence below this triggers the second pass, whatever the ranking confidence."""
MIN_WORD_CONFIDENCE = 0.8
MIN_RANKING_CONFIDENCE = 0.9
MAX_AUDIO_SECONDS = 20
"""Latency grows with the duration, and long utterances tolerate a few recognition errors."""


def needs_second_pass(response: RoutingResponse, recognition: Recognition) -> bool:
    """Return whether `recognition` is distorted or `response` has low word confidences."""
    if not response.words:
        return False
    return (
        recognition.distorted
        or fmean(word.confidence for word in response.words) < MIN_MEAN_WORD_CONFIDENCE
        or may_be_misrecognized(response)
    )


def may_be_misrecognized(response: RoutingResponse) -> bool:
    """Return whether the ranking of `response` is uncertain, and one of its words is too.

    Low ranking confidence alone is not enough: another decoding would return the same words.
    """
    is_uncertain = response.action == "reject" or response.confidence < MIN_RANKING_CONFIDENCE
    return is_uncertain and any(word.confidence < MIN_WORD_CONFIDENCE for word in response.words)


async def run_call_second_pass(
    models: ModelBundle, samples: Samples, language_model_key: str | None
) -> tuple[Recognition | None, SecondPassStatus | None]:
    """Return the second-pass recognition of `samples` and the outcome for the response.

    The recognition is None if the pass is skipped, as under load, or fails.
    """
    recognizer = models.second_pass_recognizer
    if not recognizer or (skip_reason := recognizer.skip_reason) == "needless":
        return None, None
    if len(samples) > MAX_AUDIO_SECONDS * SAMPLE_RATE:
        return None, None
    recognition = (
        None if skip_reason else await _transcribe_audio(models, samples, language_model_key)
    )
    outcome: SecondPassStatus = skip_reason or ("used" if recognition else "unavailable")
    metrics.SECOND_PASSES.labels(outcome).inc()
    return recognition, outcome


async def run_example_second_pass(models: ModelBundle, samples: Samples) -> Recognition | None:
    """Return the second-pass recognition of `samples`, or None if it is unnecessary or fails.

    An example affects all later calls, so this waits for a busy recognizer.
    """
    recognizer = models.second_pass_recognizer
    return (
        await _transcribe_audio(models, samples, None)
        if recognizer and recognizer.skip_reason != "needless"
        else None
    )


async def _transcribe_audio(
    models: ModelBundle, samples: Samples, language_model_key: str | None
) -> Recognition | None:
    assert models.second_pass_recognizer
    try:
        with metrics.STAGE_SECONDS.labels("recognize_again").time():
            return await models.second_pass_recognizer.transcribe_audio(samples, language_model_key)
    except RecognizerFailed as error:
        if (
            models.second_pass_recognizer.skip_reason != "unavailable"
        ):  # unavailability is logged once
            log.warning("Second recognition pass failed; using the first pass: %s", error)
        return None
