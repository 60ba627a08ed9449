"""Migration of a model checkpoint from each earlier format to the next one."""

import numpy as np

from callrouter.learner.checkpoint import Arrays, CheckpointReader
from callrouter.learner.default.contradictions import ContradictionMonitor
from callrouter.learner.default.embedding import BUCKET_COUNT
from callrouter.learner.default.exact_match import ExactMatchFeedback
from callrouter.learner.drift_detection import CusumDriftDetector
from callrouter.learner.option_threshold import OptionThreshold
from callrouter.learner.ranker import RankerTraits
from callrouter.learner.rate_limiting import FeedbackRateLimiter
from callrouter.learner.spelling import SpellingCorrector


def migrate_checkpoint(
    checkpoint: CheckpointReader, class_count: int, traits: RankerTraits
) -> None:
    """Add or replace the arrays of `checkpoint` so that it reads as the current format."""
    if checkpoint.version < 2:
        checkpoint.update_arrays(_migrate_from_format_1(checkpoint, class_count, traits))
    if checkpoint.version < 3:
        # Format 2 also has per-router scorer weights, disagreement rates and off-topic thresholds,
        # which are not read. Requests and answers are unchanged.
        checkpoint.update_arrays(ContradictionMonitor().save())
    if checkpoint.version == 3 and traits.uses_embeddings:
        checkpoint.update_arrays(_build_empty_text_ngrams(checkpoint, class_count))


def _build_empty_text_ngrams(checkpoint: CheckpointReader, class_count: int) -> Arrays:
    """Return the arrays of text n-grams for a format 3 `checkpoint`. Only that format has none."""
    phone_counts = checkpoint.read_array("recent ngram counts", np.int64, (None,))
    return {
        "spelling": np.zeros((BUCKET_COUNT + 1, class_count), np.uint8),
        "recent ngram counts": np.pad(phone_counts[:, None], ((0, 0), (1, 0))).ravel(),
    }


def _migrate_from_format_1(
    checkpoint: CheckpointReader, class_count: int, traits: RankerTraits
) -> Arrays:
    """Return the arrays to add to or replace in a format 1 `checkpoint`.

    Format 1 has no caller counts, exact-match feedback or sample weights. It stores examples among
    the confirmed calls, where they remain.
    """
    drift_detector = CusumDriftDetector()
    drift_detector.resize(class_count)
    calls = checkpoint.read_array("audit", np.float64, (None, 4))
    arrays = {"audit": np.column_stack([calls, np.ones(len(calls))])}
    for component in FeedbackRateLimiter(), drift_detector, OptionThreshold(), SpellingCorrector():
        arrays |= component.save()
    if not traits.uses_embeddings:
        return arrays

    # In both arrays, the first two columns are the accepted and total calls per topic.
    arrays["declines"][:, :2] = checkpoint.read_array("drift", np.float64, (class_count, 6))[:, :2]
    sizes = checkpoint.read_array("shelves", np.int64, (2 * class_count,)).reshape(-1, 2)
    exemplar_count = len(checkpoint.read_array("points", np.int8, (None, None)))
    return {
        **arrays,
        **ExactMatchFeedback().save(),
        "counts": checkpoint.read_array("counts", np.int64, (class_count,)).astype(np.float64),
        "memory sizes": np.pad(sizes, ((0, 0), (1, 0))).ravel(),
        "point weights": np.ones(exemplar_count, np.float32),
    }
